//! The writes that a pass calls for.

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
    /// In name order.
    pub hosts: Vec<HostWrite>,
    /// The cordoned nodes whose pods are to be evicted.
    pub evict: Vec<String>,
    pub configs: Vec<ConfigWrite>,
    /// The configs whose gates are to be read.
    pub gates: Vec<String>,
    /// The temporary configs that have outlived their time, and are to be deleted.
    pub expired: Vec<String>,
    /// When the time alone may next change a decision.
    pub wake: Option<Timestamp>,
}

/// `node` may be written only once `state` has been.
#[derive(Clone, Debug, PartialEq)]
pub struct HostWrite {
    pub name: String,
    pub state: Option<StateWrite>,
    pub node: Option<NodePatch>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum StateWrite {
    /// Creates it, or updates it if its spec is still the one in the snapshot.
    Put(Box<HostStateSpec>),
    /// It belongs to an earlier Node of the same name.
    Delete,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ConfigWrite {
    pub name: String,
    pub finalizer: Option<bool>,
    pub status: Option<HostConfigStatus>,
    /// Its undo holds no more, and must not come to hold again if the spec returns to what it was.
    pub ends_undo: bool,
    /// To be stored in a revision first, which `status` is then to name.
    pub freeze: Option<PackageSets>,
}
