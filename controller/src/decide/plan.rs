//! The writes that a pass asks for.

use hostconfig_crds::{
    config_status::HostConfigStatus, host_state::HostStateSpec, updates::PackageSets,
};
use jiff::Timestamp;

use crate::fleet::NodePatch;

#[derive(Debug, Default, PartialEq)]
pub struct Plan {
    /// The configs whose revision is to be stored.
    pub store: Vec<String>,
    /// The revisions that nothing uses.
    pub prune: Vec<String>,
    /// The writes for each node, sorted by node name.
    pub hosts: Vec<HostWrite>,
    /// The cordoned nodes whose pods are to be evicted.
    pub evict: Vec<String>,
    /// The nodes with a running hook that is a Job.
    pub hook_jobs: Vec<String>,
    pub configs: Vec<ConfigWrite>,
    /// The configs whose gates are to be read.
    pub gates: Vec<String>,
    /// The temporary configs that have outlived their time, and are to be deleted.
    pub expired: Vec<String>,
    /// The next time at which a decision can change although no object has changed.
    pub wake: Option<Timestamp>,
}

/// The writes for one node. `node` may be written only after `state` has been written.
#[derive(Clone, Debug, PartialEq)]
pub struct HostWrite {
    pub name: String,
    pub state: Option<StateWrite>,
    pub node: Option<NodePatch>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum StateWrite {
    /// Creates the HostState, or updates it if its spec is still the one in the snapshot.
    Put(Box<HostStateSpec>),
    /// Deletes a HostState that belongs to an earlier Node of the same name.
    Delete,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ConfigWrite {
    pub name: String,
    pub finalizer: Option<bool>,
    pub status: Option<HostConfigStatus>,
    /// Whether to remove the annotation of an ended undo, so that changing the spec back can't restart it.
    pub ends_undo: bool,
    /// New package sets. The writer stores them in a revision, and then names that revision in `status`.
    pub freeze: Option<PackageSets>,
}

impl ConfigWrite {
    pub fn changes_metadata(&self) -> bool {
        self.finalizer.is_some() || self.ends_undo
    }
}
