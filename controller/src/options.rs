//! The command line.

use std::{net::SocketAddr, num::NonZeroUsize};

use clap::{Parser, Subcommand, ValueEnum};
use hostconfig_crds::{eviction::Policy, values::Duration};
use tracing::Level;
use tracing_subscriber::{filter::Targets, fmt, prelude::*};

use crate::decide::DrainLimits;

/// Rolls HostConfigs out to nodes.
#[derive(Parser)]
#[command(version)]
pub struct Options {
    #[command(subcommand)]
    pub(crate) command: Option<Command>,
    /// The namespace of the Lease, the revisions and the sources [default: the client's own]
    #[arg(long, env = "POD_NAMESPACE")]
    pub(crate) namespace: Option<String>,
    /// This replica's name in the Lease; no two may share one [default: unique to the process]
    #[arg(long, env = "POD_NAME")]
    identity: Option<String>,
    /// Where to serve /healthz, /readyz and /metrics [default: nowhere]
    #[arg(long, value_name = "ADDR")]
    pub(crate) probe_address: Option<SocketAddr>,
    /// A label selector for the agents' pods in that namespace [default: dead agents go unseen]
    #[arg(long, env = "HOSTCONFIG_AGENT_PODS", value_name = "SELECTOR")]
    pub(crate) agent_pods: Option<String>,
    /// The key of a taint to lift once a new node's configs are Ready, beside hostconfig.dev/not-ready
    #[arg(long, value_name = "KEY")]
    pub(crate) startup_taint: Option<String>,
    /// How log lines are written
    #[arg(long, value_enum, default_value = "text")]
    log_format: LogFormat,
    /// How many nodes may be drained at once, over all configs
    #[arg(long, value_name = "NODES", default_value = "1")]
    drain_max_concurrent: NonZeroUsize,
    /// How long a drain may take to evict the pods before it is given up
    #[arg(long, value_name = "DURATION", default_value = "15m")]
    drain_timeout: Duration,
    /// How long after a timeout a drain is tried again
    #[arg(long, value_name = "DURATION", default_value = "5m")]
    drain_retry_after: Duration,
    /// Evict pods that use an emptyDir, whose data is then lost
    #[arg(long)]
    drain_delete_emptydir_data: bool,
    /// Evict pods that have no controller to replace them
    #[arg(long)]
    drain_evict_unmanaged: bool,
    /// A label selector for pods that stay on a drained node; may be repeated
    #[arg(long, value_name = "SELECTOR", value_parser = selector)]
    drain_skip_pods: Vec<String>,
    /// A label selector for pods that a drain waits for, and never evicts; may be repeated
    #[arg(long, value_name = "SELECTOR", value_parser = selector)]
    drain_wait_for_pods: Vec<String>,
    /// The address of a Prometheus that gates may ask; may be repeated
    #[arg(long = "gate-prometheus-url", value_name = "URL")]
    pub(crate) prometheus_urls: Vec<String>,
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Removes our finalizer from every HostConfig, so that none waits for an uninstalled controller
    ReleaseFinalizers,
}

#[derive(Clone, Copy, ValueEnum)]
enum LogFormat {
    Text,
    Json,
}

fn selector(text: &str) -> Result<String, &'static str> {
    let is_given = !text.trim().is_empty();
    is_given.then(|| text.into()).ok_or("an empty selector would match every pod")
}

impl Options {
    pub fn start_logging(&self) {
        // Only this crate's logs are shown, since they already describe the errors of the libraries.
        let ours = Targets::new().with_target("hostconfig_controller", Level::INFO);
        let lines = fmt::layer().with_target(false).with_writer(std::io::stderr);
        let registry = tracing_subscriber::registry().with(ours);
        match self.log_format {
            LogFormat::Text => registry.with(lines).init(),
            LogFormat::Json => registry.with(lines.json().flatten_event(true)).init(),
        }
    }

    pub(crate) fn identity(&self) -> String {
        let unique =
            || format!("{}-{}", std::process::id(), jiff::Timestamp::now().as_nanosecond());
        self.identity.clone().unwrap_or_else(unique)
    }

    pub(crate) fn eviction_policy(&self) -> Policy {
        Policy {
            delete_empty_dir_data: self.drain_delete_emptydir_data,
            evict_unmanaged: self.drain_evict_unmanaged,
            skip: self.drain_skip_pods.clone(),
            wait_for: self.drain_wait_for_pods.clone(),
        }
    }

    pub(crate) fn drain_limits(&self) -> DrainLimits {
        DrainLimits {
            concurrent: self.drain_max_concurrent.get(),
            timeout: self.drain_timeout.0,
            retry_after: self.drain_retry_after.0,
        }
    }
}
