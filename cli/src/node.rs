//! The plugin's summary of a Node and its HostState.

use std::collections::BTreeMap;

use hostconfig_crds::{
    conditions::READY,
    host_state::{Assignment, ConfigReport, HostStateSpec, HostStateStatus, pauses},
    node_state::NodeState,
};
use jiff::Timestamp;
use k8s_openapi::api::core::v1 as core;

#[derive(Default)]
pub struct Node {
    pub name: String,
    pub created: Timestamp,
    pub labels: BTreeMap<String, String>,
    pub ready: bool,
    /// When `ready` last changed.
    pub ready_changed: Timestamp,
    pub cordoned: bool,
    pub spec: HostStateSpec,
    /// The generation of the HostState.
    pub generation: i64,
    pub unreadable: bool,
    pub status: HostStateStatus,
    /// The number of pending updates for each config. The lists themselves are removed from `status`.
    pub pending_updates: BTreeMap<String, usize>,
}

impl From<core::Node> for Node {
    fn from(node: core::Node) -> Self {
        let conditions = node.status.and_then(|status| status.conditions).unwrap_or_default();
        let ready = conditions.iter().find(|it| it.type_ == READY);
        let changed = ready.and_then(|it| it.last_transition_time.as_ref());
        Self {
            name: node.metadata.name.unwrap_or_default(),
            created: node.metadata.creation_timestamp.map(|time| time.0).unwrap_or_default(),
            labels: node.metadata.labels.unwrap_or_default(),
            ready: ready.is_some_and(|it| it.status == "True"),
            ready_changed: changed.map(|time| time.0).unwrap_or_default(),
            cordoned: node.spec.and_then(|spec| spec.unschedulable).unwrap_or_default(),
            ..Self::default()
        }
    }
}

impl Node {
    pub fn assignment(&self, config: &str) -> Option<&Assignment> {
        self.spec.assignment(config)
    }

    /// The id of the config's assignment or removal.
    pub fn entry_id(&self, config: &str) -> Option<&String> {
        self.spec.entries().find(|(_, of)| *of == config).map(|(id, _)| id)
    }

    /// The view of the node that the controller shares.
    pub fn view(&self) -> NodeState<'_, '_, ConfigReport> {
        NodeState { spec: &self.spec, reports: &self.status.configs }
    }

    pub fn report(&self, config: &str) -> Option<&ConfigReport> {
        self.view().report(config)
    }

    pub fn is_paused(&self, config: &str) -> bool {
        pauses(&self.spec.paused, config)
    }
}
