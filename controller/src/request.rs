//! Sends one request to the API server with a timeout, and tells whether a failure may have had an effect.

use std::time::Duration;

use hostconfig_crds::host_config::HostConfig;
use hostconfig_text as text;
use kube::{
    Api, Client,
    api::{ApiResource, DynamicObject},
    core::Status,
};

const TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    /// The API server refused the request, so it had no effect.
    #[error("{}", text::head(&text::printable(&.0.message), 512))]
    Refused(Box<Status>),
    /// No clear answer came, so the request may have had its effect, or may still have it.
    #[error("{0}")]
    Unanswered(String),
}

impl Failure {
    pub fn has_code(&self, code: u16) -> bool {
        matches!(self, Self::Refused(status) if status.code == code)
    }
}

pub async fn send<T>(request: impl Future<Output = kube::Result<T>>) -> Result<T, Failure> {
    match tokio::time::timeout(TIMEOUT, request).await {
        Ok(Ok(answer)) => Ok(answer),
        Ok(Err(kube::Error::Api(status))) if status.code < 500 => Err(Failure::Refused(status)),
        Ok(Err(error)) => Err(Failure::Unanswered(describe(&error))),
        Err(_) => Err(Failure::Unanswered(format!("the API server did not answer in {TIMEOUT:?}"))),
    }
}

pub fn describe(error: &kube::Error) -> String {
    let words = match error {
        kube::Error::Api(status) => status.message.clone(),
        // A parser's message may quote the object, which may be a Secret.
        kube::Error::SerdeError(_) => "the API server's answer could not be read".to_owned(),
        other => other.to_string(),
    };
    text::head(&text::printable(&words), 512)
}

/// The HostConfig API is untyped, so that a config with an unreadable spec is still listed.
pub fn configs(client: Client) -> Api<DynamicObject> {
    Api::all_with(client, &ApiResource::erase::<HostConfig>(&()))
}
