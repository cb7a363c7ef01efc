//! The three ways in which the engine runs.

use std::collections::BTreeMap;

use crate::model::Moment;

pub enum Mode {
    /// The engine runs in the DaemonSet's pod, and follows the node's HostState.
    Agent,
    /// The engine runs as `hostconfig-agent apply`. There is no cluster, so nothing is drained or rebooted.
    Standalone {
        /// The engine keeps repairing drift and retrying failures, instead of converging once.
        watch: bool,
        /// The state directory is only read, so any job that it lists belongs to another process.
        read_only: bool,
        /// The `dependsOn` of each config, which the controller would honour in a cluster.
        depends_on: BTreeMap<String, Vec<String>>,
    },
    /// The engine runs as the guard on the host, and only rolls back.
    Guard { started: Moment },
}

impl Mode {
    pub fn in_cluster(&self) -> bool {
        !matches!(self, Self::Standalone { .. })
    }

    /// Whether the engine watches for drift and retries failures.
    pub fn watches(&self) -> bool {
        !matches!(self, Self::Standalone { watch: false, .. })
    }

    pub fn is_read_only(&self) -> bool {
        matches!(self, Self::Standalone { read_only: true, .. })
    }

    pub fn is_guard(&self) -> bool {
        matches!(self, Self::Guard { .. })
    }
}
