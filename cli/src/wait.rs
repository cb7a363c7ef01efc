//! Waits for the controller to act on a change that a command has made to a config or a Node.

use std::{collections::BTreeSet, time::Duration};

use hostconfig_crds::{host_config::HostConfig, host_state::HostState};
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
    let read = async || cluster.get::<HostConfig>(name).await.map(Config::from);
    poll(timeout, read, is_answered).await
}

/// Returns whether the node's HostState lists exactly these pauses before `timeout` has passed.
pub async fn for_pauses(
    cluster: &Cluster,
    node: &str,
    timeout: Duration,
    pauses: &BTreeSet<&str>,
) -> Result<bool, Error> {
    let read = async || {
        let state = cluster.get::<HostState>(node).await?;
        let listed = state.data["spec"]["paused"].as_array().into_iter().flatten();
        Ok(BTreeSet::from_iter(listed.filter_map(|name| name.as_str())) == *pauses)
    };
    poll(timeout, read, |it| *it).await
}

async fn poll<T>(
    timeout: Duration,
    read: impl AsyncFn() -> Result<T, Error>,
    is_answered: impl Fn(&T) -> bool,
) -> Result<T, Error> {
    let started = Instant::now();
    loop {
        let found = read().await?;
        if is_answered(&found) || started.elapsed() >= timeout {
            return Ok(found);
        }
        sleep(POLL).await;
    }
}
