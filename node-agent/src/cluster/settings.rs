//! The settings and the errors of the pod's first process.

use std::net::{IpAddr, SocketAddr};

#[derive(clap::Args)]
pub struct Settings {
    /// The Node that this pod runs on
    #[arg(long, env = "NODE_NAME")]
    pub node_name: String,
    /// The operator's namespace
    #[arg(long, env = "POD_NAMESPACE")]
    pub namespace: String,
    /// The name of this pod; without it, kubelet's port is not probed after a change
    #[arg(long, env = "POD_NAME")]
    pub pod_name: Option<String>,
    /// Where to serve /healthz, /readyz and /metrics; nowhere if left out
    #[arg(long)]
    pub probe_address: Option<SocketAddr>,
    /// Another address of this node to serve them on, at the same port
    #[arg(long, requires = "probe_address")]
    pub scrape_ip: Option<IpAddr>,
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
