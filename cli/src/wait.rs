//! Waits for the controller to act on a change that a command has made to a config or a Node.

use std::{collections::BTreeSet, time::Duration};

use hostconfig_crds::host_state::HostState;
use kube::{Api, api::DynamicObject};
use tokio::time::{Instant, sleep};

use crate::{
    cluster::{Cluster, Error},
    snapshot::Config,
};

const POLL: Duration = Duration::from_millis(100);

/// Returns the config as soon as `is_answered` is true for it, or as it is after `timeout`.
pub async fn for_config(
    cluster: &Cluster,
    name: &str,
    timeout: Duration,
    is_answered: impl Fn(&Config) -> bool,
) -> Result<Config, Error> {
    poll(cluster, "HostConfig", cluster.configs(), name, timeout, Config::from, is_answered).await
}

/// Returns whether the node's HostState lists exactly these pauses before `timeout` has passed.
pub async fn for_pauses(
    cluster: &Cluster,
    node: &str,
    timeout: Duration,
    pauses: &BTreeSet<&str>,
) -> Result<bool, Error> {
    let read = |state: DynamicObject| {
        let listed = state.data["spec"]["paused"].as_array().into_iter().flatten();
        BTreeSet::from_iter(listed.filter_map(|name| name.as_str())) == *pauses
    };
    poll(cluster, "HostState", cluster.all::<HostState>(), node, timeout, read, |it| *it).await
}

async fn poll<T>(
    cluster: &Cluster,
    kind: &'static str,
    api: Api<DynamicObject>,
    name: &str,
    timeout: Duration,
    read: impl Fn(DynamicObject) -> T,
    is_answered: impl Fn(&T) -> bool,
) -> Result<T, Error> {
    let started = Instant::now();
    loop {
        let found = read(cluster.get(kind, api.clone(), name).await?);
        if is_answered(&found) || started.elapsed() >= timeout {
            return Ok(found);
        }
        sleep(POLL).await;
    }
}
