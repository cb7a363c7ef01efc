//! Waiting for the controller to answer a change that a command has made to a config.

use std::time::Duration;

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
    let started = Instant::now();
    loop {
        let config = Config::from(cluster.get("HostConfig", cluster.configs(), name).await?);
        if is_answered(&config) || started.elapsed() >= patience {
            return Ok(config);
        }
        sleep(POLL).await;
    }
}
