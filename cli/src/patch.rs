//! The `patch` command. It annotates the config, and the controller then starts a round of patching.

use std::{process::ExitCode, time::Duration};

use hostconfig_crds::{
    config_status::FleetReason,
    host_config::{HostConfig, Mode},
    updates::REQUEST_ANNOTATION,
};
use jiff::Timestamp;
use kube::ResourceExt;
use serde_json::json;

use crate::{
    cluster::{Cluster, Error},
    done::{Done, report},
    page::Format,
    snapshot::Config,
    wait,
};

const TIMEOUT: Duration = Duration::from_secs(3);

pub async fn run(cluster: &Cluster, name: &str, format: Format) -> Result<ExitCode, Error> {
    let object = cluster.get::<HostConfig>(name).await?;
    let request = format!("{} {}", object.uid().unwrap_or_default(), Timestamp::now());
    let config = Config::from(object);
    if config.spec.updates.is_none() && !config.unreadable {
        return Err(Error::Other(format!(
            "{name} patches nothing; give it spec.updates, such as {{scope: Security}}"
        )));
    }
    let merge = json!({"metadata": {"annotations": {REQUEST_ANNOTATION: request}}});
    cluster.patch::<HostConfig>(name, merge).await?;
    let has_begun = |config: &Config| {
        config.status.updates.as_ref().is_some_and(|it| it.request.as_ref() == Some(&request))
    };
    let config = wait::for_config(cluster, name, TIMEOUT, has_begun).await?;
    let result = match (has_begun(&config), config.spec.mode) {
        (true, Mode::Audit) => "is asking its nodes; see: kubectl hostconfig updates".to_owned(),
        (true, Mode::Enforce) => {
            format!("has started a round; follow it with: kubectl hostconfig status {name} --watch")
        }
        (false, _) => format!("starts a round once {}", obstacle(&config)),
    };
    Ok(report(vec![Done::to_config(name, result)], format))
}

fn obstacle(config: &Config) -> String {
    use FleetReason::{
        DependencyCycle, InvalidSpec, MissingSource, Suspended, Undone, WaitingForWindow,
    };
    let Some(condition) = config.main_condition() else {
        return "the controller sees this".to_owned();
    };
    match FleetReason::named(&condition.reason) {
        Some(Suspended) => "it is resumed".to_owned(),
        Some(WaitingForWindow) => format!("a window is open: {}", condition.message),
        Some(Undone) => "its undo has ended".to_owned(),
        Some(InvalidSpec | MissingSource | DependencyCycle) => {
            format!("this is mended: {}", condition.message)
        }
        _ => format!("the work under way has ended: {}", condition.message),
    }
}
