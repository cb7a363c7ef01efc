//! Builds the temporary HostConfig for `run` or `reboot`.

use std::hash::{BuildHasher, RandomState};

use hostconfig_crds::{
    host_config::{HostConfig, HostConfigSpec, Rollout},
    one_off::{self, OneOff},
    resources::{Disruption, Script},
    seal::Key,
    validate,
    values::Duration,
};
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::api::{ApiResource, DynamicObject};
use serde_json::json;

use crate::cluster::Error;

/// The most bytes of node names. This is below the API server's limit on an object's annotations.
const MAX_NAME_BYTES: usize = 240 << 10;

pub enum Work<'a> {
    Run { command: &'a [String], timeout: Duration },
    Reboot,
}

impl Work<'_> {
    pub fn verb(&self) -> &'static str {
        if matches!(self, Self::Reboot) { "rebooting" } else { "running on" }
    }
}

pub fn make(
    work: &Work<'_>,
    mark: &OneOff,
    caller: &Key,
    max_unavailable: Option<IntOrString>,
    now: Timestamp,
) -> Result<DynamicObject, Error> {
    let (verb, run, timeout, disruption) = match work {
        Work::Run { command, timeout } => ("run", script(command), Some(*timeout), None),
        Work::Reboot => ("reboot", "true".to_owned(), None, Some(Disruption::Reboot)),
    };
    // Agents sort their records of one-offs by the time in this name.
    let (time, random) = (now.strftime("%Y%m%d-%H%M%S"), RandomState::new().hash_one(now) >> 40);
    let name = format!("{verb}-{time}-{random:06x}");
    let progress_deadline =
        timeout.map(|it| Duration(it.0.saturating_add(Rollout::DEFAULT_PROGRESS_DEADLINE.0)));
    let spec = HostConfigSpec {
        node_selector: Some(OneOff::selector()),
        scripts: vec![Script {
            name: name.clone(),
            run: Some(run),
            env: vec![one_off::caller_entry(caller)],
            timeout,
            disruption,
            ..Script::default()
        }],
        rollout: Rollout { max_unavailable, progress_deadline, ..Rollout::default() },
        ..HostConfigSpec::default()
    };
    if let Some(issue) = validate::spec(&spec).first() {
        return Err(Error::Other(format!("the command can't be sent: {issue}")));
    } else if json!(mark).to_string().len() > MAX_NAME_BYTES {
        return Err(Error::other("that is too many nodes to name; select fewer, or give --all"));
    }
    let mut object = DynamicObject::new(&name, &ApiResource::erase::<HostConfig>(&()))
        .data(json!({"spec": spec}));
    mark.write(&mut object.metadata);
    Ok(object)
}

/// Quotes the command as a shell script. A script may not hold a CRLF, so `printf` makes each carriage return.
fn script(command: &[String]) -> String {
    let quoted = |word: &String| {
        format!("'{}'", word.replace('\'', r"'\''").replace('\r', r#"'"$(printf '\r')"'"#))
    };
    format!("exec {}\n", Vec::from_iter(command.iter().map(quoted)).join(" "))
}
