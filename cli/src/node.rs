//! What the cluster says of one node.

use std::collections::BTreeMap;

use hostconfig_crds::{
    conditions::READY,
    host_state::{Assignment, ConfigReport, HostStateSpec, HostStateStatus, pauses},
    reason::Reason,
};
use jiff::Timestamp;
use k8s_openapi::api::core::v1 as core;

/// A Node and its HostState.
#[derive(Default)]
pub struct Node {
    pub name: String,
    pub created: Timestamp,
    pub labels: BTreeMap<String, String>,
    pub ready: bool,
    pub cordoned: bool,
    pub orders: HostStateSpec,
    pub unreadable: bool,
    pub status: HostStateStatus,
    /// By config: how many updates it lacks, as `status` is without them.
    pub pending_updates: BTreeMap<String, usize>,
}

impl From<core::Node> for Node {
    fn from(node: core::Node) -> Self {
        let conditions = node.status.and_then(|status| status.conditions).unwrap_or_default();
        Self {
            name: node.metadata.name.unwrap_or_default(),
            created: node.metadata.creation_timestamp.map(|time| time.0).unwrap_or_default(),
            labels: node.metadata.labels.unwrap_or_default(),
            ready: conditions.iter().any(|it| it.type_ == READY && it.status == "True"),
            cordoned: node.spec.and_then(|spec| spec.unschedulable).unwrap_or_default(),
            ..Self::default()
        }
    }
}

impl Node {
    pub fn assignment(&self, config: &str) -> Option<&Assignment> {
        self.orders.assignment(config)
    }

    /// Of the config's assignment or removal.
    pub fn entry_id(&self, config: &str) -> Option<&String> {
        self.orders.entries().find(|(_, of)| *of == config).map(|(id, _)| id)
    }

    /// The agent's answer to the config's present entry.
    pub fn report(&self, config: &str) -> Option<&ConfigReport> {
        let id = self.entry_id(config)?;
        self.status.configs.iter().find(|report| report.name == config && report.id == *id)
    }

    /// For one of our configs, in a drain.
    pub fn is_rebooting(&self) -> bool {
        self.status.configs.iter().any(|report| {
            let says = report.condition(READY).map(|it| it.reason.as_str());
            says == Some(Reason::Rebooting.as_str()) && self.orders.is_granted(&report.id)
        })
    }

    pub fn is_paused(&self, config: &str) -> bool {
        pauses(&self.orders.paused, config)
    }
}
