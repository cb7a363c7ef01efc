//! Waiting for the controller to answer a change that a command has made to a config or a Node.

use std::{collections::BTreeSet, time::Duration};

use hostconfig_crds::host_state::HostState;
use kube::{Api, api::DynamicObject};
use tokio::time::{Instant, sleep};

use crate::{
    cluster::{Cluster, Error},
    snapshot::Config,
};

const POLL: Duration = Duration::from_millis(100);

/// Returns the config once `is_answered` holds, or as it is after `patience`.
pub async fn wait(
    cluster: &Cluster,
    name: &str,
    patience: Duration,
    is_answered: impl Fn(&Config) -> bool,
) -> Result<Config, Error> {
    poll(cluster, "HostConfig", cluster.configs(), name, patience, Config::from, is_answered).await
}

/// Whether the node's HostState comes to have exactly these pauses within `patience`.
pub async fn has_pauses(
    cluster: &Cluster,
    node: &str,
    patience: Duration,
    pauses: &BTreeSet<&str>,
) -> Result<bool, Error> {
    let read = |state: DynamicObject| {
        let listed = state.data["spec"]["paused"].as_array().into_iter().flatten();
        BTreeSet::from_iter(listed.filter_map(|name| name.as_str())) == *pauses
    };
    poll(cluster, "HostState", cluster.all::<HostState>(), node, patience, read, |it| *it).await
}

async fn poll<T>(
    cluster: &Cluster,
    kind: &'static str,
    api: Api<DynamicObject>,
    name: &str,
    patience: Duration,
    read: impl Fn(DynamicObject) -> T,
    is_answered: impl Fn(&T) -> bool,
) -> Result<T, Error> {
    let started = Instant::now();
    loop {
        let found = read(cluster.get(kind, api.clone(), name).await?);
        if is_answered(&found) || started.elapsed() >= patience {
            return Ok(found);
        }
        sleep(POLL).await;
    }
}
