//! The settings and the errors of the pod's first process.

use std::net::{IpAddr, SocketAddr};

pub struct Settings {
    pub node_name: String,
    pub namespace: String,
    pub probe_address: Option<SocketAddr>,
    pub scrape_ip: Option<IpAddr>,
    pub json_logs: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("can't start: {0}")]
    Start(#[from] std::io::Error),
    #[error("can't make a Kubernetes client: {0}")]
    Client(#[from] kube::Error),
    #[error("the engine has ended")]
    EngineEnded,
}
