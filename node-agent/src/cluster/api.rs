//! Helpers for requests to the API server.

use std::time::Duration;

use kube::Client;

/// The client has no read timeout of its own.
pub const REQUEST_TIMEOUT: Duration = Duration::from_secs(20);

pub fn connect(mut config: kube::Config) -> kube::Result<Client> {
    // The client's own retries are quick, and a fleet of them would swamp a busy API server.
    config.default_retry = false;
    Client::try_from(config)
}

pub async fn request<T>(call: impl Future<Output = kube::Result<T>>) -> Result<T, String> {
    tokio::time::timeout(REQUEST_TIMEOUT, call)
        .await
        .map_err(|_| "the request timed out".to_owned())?
        .map_err(|error| error.to_string())
}

/// The delay is random, so that a fleet doesn't come back to a restarted API server all at once.
pub fn backoff(failures: u32) -> Duration {
    let ceiling = Duration::from_secs(1 << failures.min(5)).min(Duration::from_secs(20));
    ceiling.mul_f64(0.25 + 0.75 * fastrand::f64())
}
