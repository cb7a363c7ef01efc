//! `undo`. It annotates the config, and the controller does the rest.

use std::{process::ExitCode, time::Duration};

use clap::Args;
use hostconfig_crds::{
    config_status::{FleetReason, PastRevision},
    undo::{self, Undo},
};
use kube::api::{DynamicObject, Patch, PatchParams};
use serde_json::json;

use crate::{
    cluster::{self, Cluster, Error},
    done::{Done, report},
    history,
    page::Format,
    snapshot::Config,
};

/// Flux takes over, and then drops, whatever belongs to a manager whose name starts with `kubectl`.
const MANAGER: &str = "hostconfig-undo";
const POLL: Duration = Duration::from_millis(100);
const POLLS: u32 = 100;

#[derive(Args)]
pub struct Arguments {
    /// The config to undo
    #[arg(value_parser = cluster::config_name)]
    config: String,
    /// A number from `history`; by default the revision before the latest
    #[arg(long, value_name = "N")]
    to_revision: Option<u64>,
    /// End the undo, so that the nodes follow the spec again
    #[arg(long, conflicts_with = "to_revision")]
    cancel: bool,
}

pub async fn run(
    cluster: &Cluster,
    arguments: &Arguments,
    format: Format,
) -> Result<ExitCode, Error> {
    let name = &arguments.config;
    let mut conflicts = 0;
    let result = loop {
        let object = cluster.get("HostConfig", cluster.configs(), name).await?;
        // The controller's writes of status move its version on too.
        match act(cluster, arguments, object).await {
            Err(error) if error.has_code(409) && conflicts < 5 => conflicts += 1,
            other => break other?,
        }
    };
    report(vec![Done::to_config(name, result)], format);
    Ok(ExitCode::SUCCESS)
}

async fn act(
    cluster: &Cluster,
    arguments: &Arguments,
    object: DynamicObject,
) -> Result<String, Error> {
    let (name, config) = (&arguments.config, Config::from(object.clone()));
    let standing = Undo::read(&object.metadata);
    if arguments.cancel {
        if standing.is_none() {
            return Ok("is not undone".to_owned());
        }
        annotate(cluster, name, &object, None).await?;
        return Ok("follows its spec again".to_owned());
    }
    let (to, latest) = choose(name, &config, arguments.to_revision, standing.as_ref())?;
    let (from, spec) = (latest.revision.clone(), undo::spec_digest(&object.data["spec"]));
    let undo = Undo { to: to.revision.clone(), from, spec };
    let target = format!("revision {} ({})", to.number, to.revision);
    if standing.as_ref() == Some(&undo) {
        return Ok(format!("is already undone to {target}; for another, give --to-revision"));
    }
    annotate(cluster, name, &object, Some(&undo)).await?;
    Ok(match (is_taken_up(cluster, name, &undo).await?, config.spec.suspend) {
        (_, true) => format!("is paused, and goes back to {target} once it is resumed"),
        (true, false) => format!("undone to {target}"),
        (false, false) => format!("goes back to {target} once the controller sees this"),
    })
}

/// The revision to go to, and the latest.
fn choose<'a>(
    name: &str,
    config: &'a Config,
    number: Option<u64>,
    standing: Option<&Undo>,
) -> Result<(&'a PastRevision, &'a PastRevision), Error> {
    let refuse = |why: &str| Err(Error::Other(format!("can't undo {name}: {why}")));
    let broken = [FleetReason::InvalidSpec, FleetReason::DependencyCycle].map(FleetReason::as_str);
    let history = &config.status.history[..];
    match config.verdict() {
        _ if config.deleting => return refuse("it is being deleted"),
        None => {
            return refuse("the controller has not seen its latest spec; try again in a moment");
        }
        Some(verdict) if broken.contains(&verdict.reason.as_str()) => {
            return refuse(&format!("its spec must be fixed first: {}", verdict.message));
        }
        Some(_) => {}
    }
    let [.., before, latest] = history else { return refuse("it has no earlier revision") };
    let to = match number {
        Some(number) => &history[history::numbered(name, &config.status, number)?],
        // Two people who undo at once must not go two steps back.
        None => standing
            .and_then(|it| history.iter().find(|past| past.revision == it.to))
            .unwrap_or(before),
    };
    if to == latest {
        return refuse(&format!(
            "revision {} is what its spec says; to end an undo, give --cancel",
            to.number
        ));
    }
    Ok((to, latest))
}

async fn annotate(
    cluster: &Cluster,
    name: &str,
    seen: &DynamicObject,
    undo: Option<&Undo>,
) -> Result<(), Error> {
    let merge = Patch::Merge(json!({"metadata": {
        "resourceVersion": seen.metadata.resource_version,
        "annotations": {undo::ANNOTATION: undo.map(|undo| json!(undo).to_string())},
    }}));
    let params = PatchParams { field_manager: Some(MANAGER.into()), ..PatchParams::default() };
    let configs = cluster.configs();
    cluster.send(&format!("change {name}"), configs.patch(name, &params, &merge)).await.map(drop)
}

async fn is_taken_up(cluster: &Cluster, name: &str, undo: &Undo) -> Result<bool, Error> {
    for _ in 0..POLLS {
        let object = cluster.get("HostConfig", cluster.configs(), name).await?;
        if Undo::read(&object.metadata).as_ref() != Some(undo) {
            return Err(Error::Other(format!(
                "{name} was not undone: its spec or a source has just changed, or that revision is gone. See: kubectl hostconfig history {name}"
            )));
        }
        if Config::from(object).status.update_revision.as_ref() == Some(&undo.to) {
            return Ok(true);
        }
        tokio::time::sleep(POLL).await;
    }
    Ok(false)
}
