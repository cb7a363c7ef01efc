//! The snapshot that decisions are made from: a compact summary of each object that matters.

mod agents;
mod author;
mod config;
mod elements;
mod listing;
mod meta;
mod node;
mod node_lists;
mod pending;
mod problem;
mod revision;
mod state;
mod store;

use std::collections::{BTreeMap, BTreeSet};

use hostconfig_crds::{
    config_status::PastRevision,
    host_state::{HookReport, HostStateSpec},
};
use jiff::Timestamp;

pub(crate) use self::agents::STABLE_AFTER;
pub use self::{
    agents::{Absence, AgentPod, Agents},
    author::Author,
    config::{Config, FINALIZER, Resolution},
    elements::Elements,
    listing::{ListedRevision, Listing},
    meta::Meta,
    node::{
        DRAIN_ANNOTATION, LABELS_ANNOTATION, NO_LOAD_BALANCERS, Node, NodePatch, STARTUP_TAINT,
    },
    node_lists::{ListVar, NodeLists, base_name, have_same_base, listed_name},
    pending::Pending,
    problem::Problem,
    revision::{CONFIG_ANNOTATION, Resources, StoredRevision},
    state::{AgentInfo, Cause, Report, State},
    store::{Cached, Change, Store},
};

#[derive(Default)]
pub struct Fleet {
    pub configs: Store<Config>,
    /// The resolution of each config. A pass ignores a config that has none yet.
    pub resolutions: BTreeMap<String, Resolution>,
    /// The lists of nodes of each config that has `valueFrom.nodes`.
    pub listings: BTreeMap<String, Listing>,
    pub revisions: Store<StoredRevision>,
    pub nodes: Store<Node>,
    /// How often the Nodes have changed. A heartbeat is no change.
    pub node_changes: u64,
    pub states: Store<State>,
    pub agents: Agents,
    /// The nodes whose Node or HostState has changed since the last pass.
    pub changed_nodes: BTreeSet<String>,
    /// The HostStates that were deleted while their Node exists. They are created again with the same spec.
    pub lost: BTreeMap<String, State>,
    /// The HostState writes that got no answer. A pass assumes that they succeeded, and sends them again.
    pub unconfirmed_states: BTreeMap<String, HostStateSpec>,
    /// The Node patches that got no answer, which are handled like `unconfirmed_states`.
    pub unconfirmed_nodes: BTreeMap<String, NodePatch>,
    /// Why the last write for a node failed.
    pub refused_hosts: BTreeMap<String, String>,
    /// Why a config's revision could not be stored.
    pub refused_revisions: BTreeMap<String, String>,
    /// The last round of evictions on each node that is being drained.
    pub evictions: BTreeMap<String, Eviction>,
    /// For each node that is being drained, when it was last seen with a pod that the drain waits for.
    pub waited_until: BTreeMap<String, Timestamp>,
    /// When this replica began to lead. Any drain may have been waiting for a pod until then.
    pub waits_known_from: Timestamp,
    /// For each node with a hook that is a Job, the result of that Job.
    pub hook_jobs: BTreeMap<String, HookReport>,
    /// The latest reading of each config's gates.
    pub gates: BTreeMap<String, GateReading>,
    pub deletion: Deletion,
}

#[derive(Clone, Debug)]
pub struct GateReading {
    /// The generation of the config whose gates were read.
    pub generation: i64,
    /// The first gate that is closed, and why.
    pub closed: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Eviction {
    Starting,
    Done,
    /// The message names a pod that is terminating.
    Terminating(String),
    /// The message names a pod that can't be evicted, and says why.
    Blocked(String),
    /// The message names a pod that the drain waits for.
    Awaiting(String),
    /// The pods are gone, and this volume of theirs has been waited for since this time.
    Detaching {
        volume: String,
        since: Timestamp,
    },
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
        // Once a write's precondition has changed, the write has either succeeded or can never succeed.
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
        self.node_changes += u64::from(!changed.is_empty());
        let mut before = preconditions.into_iter();
        self.unconfirmed_nodes
            .retain(|name, _| before.next() == Some(precondition(&self.nodes, name)));
        self.forget_deleted_nodes();
        self.record_changed(changed)
    }

    /// Brings `listings` up to date with the resolutions, the Nodes and the progress of each rollout.
    pub fn refresh_listings(&mut self) {
        let listings = self.configs.items().iter().filter_map(|(name, config)| {
            let resolution = self.resolutions.get(name)?;
            let inputs = listing::Inputs {
                name,
                config,
                resolved: resolution.revision.as_ref().ok(),
                undone_to: self.undone_to(config, resolution),
                revisions: &self.revisions,
                nodes: &self.nodes,
                node_changes: self.node_changes,
                states: &self.states,
            };
            Some((name.clone(), Listing::next(self.listings.get(name), &inputs)?))
        });
        self.listings = listings.collect();
    }

    /// The revision that the config's spec, its sources and its lists of nodes make.
    pub fn latest_revision(&self, config: &str) -> Option<&String> {
        match self.listings.get(config).filter(|it| it.copy_of.is_none()) {
            Some(listing) => listing.revision().ok(),
            None => self.resolutions.get(config)?.revision.as_ref().ok(),
        }
    }

    /// The history entry that the config is undone to. The undo ends when the spec and sources make a new
    /// revision. An invalid spec, a missing source or a change to a list of nodes does not end the undo.
    pub fn undone_to<'a>(
        &self,
        config: &'a Config,
        resolution: &Resolution,
    ) -> Option<&'a PastRevision> {
        let undo = config.undo.as_ref()?;
        let is_replaced =
            resolution.revision.as_ref().is_ok_and(|it| !have_same_base(it, &undo.from));
        let is_usable = self.revisions.get(&undo.to).is_some_and(|stored| !stored.unusable);
        config.status.history.iter().find(|it| it.revision == undo.to && !is_replaced && is_usable)
    }

    /// Drops the readings that a pass has used. An open reading is valid for one pass only, so that no node is
    /// admitted on a reading from before the previous node was admitted.
    pub fn expire_gates(&mut self, still_wanted: &[String]) {
        self.gates
            .retain(|config, reading| reading.closed.is_some() && still_wanted.contains(config));
    }

    pub fn is_settled(&self) -> bool {
        self.unconfirmed_states.is_empty() && self.unconfirmed_nodes.is_empty()
    }

    /// The nodes that have an unconfirmed or refused write, or no agent.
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
