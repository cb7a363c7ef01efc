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
    /// When `ready` last changed.
    pub ready_changed: Timestamp,
    pub cordoned: bool,
    pub orders: HostStateSpec,
    /// The generation of `orders`.
    pub generation: i64,
    pub unreadable: bool,
    pub status: HostStateStatus,
    /// By config: how many updates it lacks, as `status` is without them.
    pub pending_updates: BTreeMap<String, usize>,
}

impl From<core::Node> for Node {
    fn from(node: core::Node) -> Self {
        let conditions = node.status.and_then(|status| status.conditions).unwrap_or_default();
        let ready = conditions.iter().find(|it| it.type_ == READY);
        Self {
            name: node.metadata.name.unwrap_or_default(),
            created: node.metadata.creation_timestamp.map(|time| time.0).unwrap_or_default(),
            labels: node.metadata.labels.unwrap_or_default(),
            ready: ready.is_some_and(|it| it.status == "True"),
            ready_changed: ready
                .and_then(|it| it.last_transition_time.as_ref())
                .map(|time| time.0)
                .unwrap_or_default(),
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

    /// The request to retry that the config's assignment or removal carries.
    pub fn retry(&self, config: &str) -> Option<&String> {
        match self.assignment(config) {
            Some(assignment) => assignment.retry.as_ref(),
            None => self.orders.removal(config)?.retry.as_ref(),
        }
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
