//! The snapshot that decisions are made from: a compact summary of each object that matters.

mod agents;
mod author;
mod config;
mod meta;
mod node;
mod pending;
mod revision;
mod state;
mod store;

use std::collections::{BTreeMap, BTreeSet};

use hostconfig_crds::host_state::HostStateSpec;
use jiff::Timestamp;

pub(crate) use self::agents::STABLE_AFTER;
pub use self::{
    agents::{Absence, AgentPod, Agents},
    author::Author,
    config::{Config, FINALIZER, Problem, Resolution},
    meta::Meta,
    node::{DRAIN_ANNOTATION, LABELS_ANNOTATION, Node, NodePatch, STARTUP_TAINT},
    pending::Pending,
    revision::{CONFIG_ANNOTATION, Resources, StoredRevision},
    state::{AgentInfo, Cause, Report, State},
    store::{Cached, Change, Store},
};

#[derive(Default)]
pub struct Fleet {
    pub configs: Store<Config>,
    /// By config. One that has none yet is left alone.
    pub resolutions: BTreeMap<String, Resolution>,
    pub revisions: Store<StoredRevision>,
    pub nodes: Store<Node>,
    pub states: Store<State>,
    pub agents: Agents,
    /// Those whose Node or HostState has changed since the last pass.
    pub changed_nodes: BTreeSet<String>,
    /// HostStates that were deleted under a living Node. They are put back as they were.
    pub lost: BTreeMap<String, State>,
    /// HostState writes that got no answer. They count as made, and are sent again until they do.
    pub unconfirmed_states: BTreeMap<String, HostStateSpec>,
    /// The same for Nodes.
    pub unconfirmed_nodes: BTreeMap<String, NodePatch>,
    /// Why the last write for a node failed.
    pub refused_hosts: BTreeMap<String, String>,
    /// Why a config's revision could not be stored.
    pub refused_revisions: BTreeMap<String, String>,
    /// The last round of evictions on each node that is being drained.
    pub evictions: BTreeMap<String, Eviction>,
    /// When each of those was last seen to have a pod that is waited for.
    pub waited_until: BTreeMap<String, Timestamp>,
    /// Where pods are waited for, when we began to lead. Until then any drain may have been waiting.
    pub waits_known_from: Timestamp,
    /// By config.
    pub gates: BTreeMap<String, GateReading>,
    pub deletion: Deletion,
}

#[derive(Clone, Debug)]
pub struct GateReading {
    /// Of the config.
    pub generation: i64,
    /// The first gate that is closed, and why.
    pub closed: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Eviction {
    Starting,
    Done,
    /// Names a pod that is on its way out.
    Terminating(String),
    /// Names a pod that can't be evicted, and why.
    Blocked(String),
    /// Names a pod that is left to finish.
    Awaiting(String),
}

/// Why configs are being deleted. Deleting their CRD deletes them all, and must revert nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Deletion {
    #[default]
    Unknown,
    ByUser,
    WithCrd,
}

impl Fleet {
    /// Returns whether anything that decisions depend on has changed.
    pub fn update_states(&mut self, change: Change<State>, now: Timestamp) -> bool {
        let precondition =
            |states: &Store<State>, name: &str| states.get(name).map(State::precondition);
        let preconditions: Vec<_> =
            self.unconfirmed_states.keys().map(|name| precondition(&self.states, name)).collect();
        let outcome = self.states.update(change, now);
        // Once its guard has moved, a write has landed or never will.
        let mut before = preconditions.into_iter();
        self.unconfirmed_states
            .retain(|name, _| before.next() == Some(precondition(&self.states, name)));
        self.lost.extend(outcome.removed);
        self.forget_deleted_nodes();
        self.record_changed(outcome.changed)
    }

    /// Returns whether anything that decisions depend on has changed.
    pub fn update_nodes(&mut self, change: Change<Node>, now: Timestamp) -> bool {
        let precondition =
            |nodes: &Store<Node>, name: &str| nodes.get(name).map(|it| it.meta.version);
        let preconditions: Vec<_> =
            self.unconfirmed_nodes.keys().map(|name| precondition(&self.nodes, name)).collect();
        let changed = self.nodes.update(change, now).changed;
        let mut before = preconditions.into_iter();
        self.unconfirmed_nodes
            .retain(|name, _| before.next() == Some(precondition(&self.nodes, name)));
        self.forget_deleted_nodes();
        self.record_changed(changed)
    }

    /// After a pass. An open reading serves only one, so that no node goes on what held before the last went.
    pub fn expire_gates(&mut self, still_wanted: &[String]) {
        self.gates
            .retain(|config, reading| reading.closed.is_some() && still_wanted.contains(config));
    }

    pub fn is_settled(&self) -> bool {
        self.unconfirmed_states.is_empty() && self.unconfirmed_nodes.is_empty()
    }

    /// Those of which something is known beside their Node and HostState.
    pub(crate) fn irregular_nodes(&self) -> impl Iterator<Item = &String> {
        let unconfirmed = self.unconfirmed_states.keys().chain(self.unconfirmed_nodes.keys());
        unconfirmed.chain(self.refused_hosts.keys()).chain(self.agents.absent_from())
    }

    fn record_changed(&mut self, changed: Vec<String>) -> bool {
        let any = !changed.is_empty();
        self.changed_nodes.extend(changed);
        any
    }

    fn forget_deleted_nodes(&mut self) {
        self.lost.retain(|name, state| {
            let owned = self.nodes.get(name).is_some_and(|node| node.meta.uid == state.owner);
            owned && !state.unreadable && self.states.get(name).is_none()
        });
        self.unconfirmed_states.retain(|name, _| self.nodes.get(name).is_some());
    }
}
