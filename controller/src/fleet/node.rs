//! The fields of a Node that the controller uses.

use std::{collections::BTreeMap, sync::Arc};

use hostconfig_crds::{PAUSED_ANNOTATION, eviction::CORDON_TAINT, host_config::VarSource};
use jiff::Timestamp;
use k8s_openapi::api::core::v1 as core;

use super::{meta::Meta, store::Cached};

pub const STARTUP_TAINT: &str = "hostconfig.dev/not-ready";
/// This annotation on a drained Node lists the marks that we set: the cordon, a label, and the autoscaler annotations.
pub const DRAIN_ANNOTATION: &str = "hostconfig.dev/drain";
/// This annotation on a Node lists the ready labels that we set, as `config=key` pairs.
pub const LABELS_ANNOTATION: &str = "hostconfig.dev/ready-labels";

/// Cloud controllers and MetalLB send no traffic to a Node with this label.
pub const NO_LOAD_BALANCERS: &str = "node.kubernetes.io/exclude-from-external-load-balancers";

/// Karpenter and the cluster autoscaler put these taints on a Node that they are about to delete.
const REMOVAL_TAINTS: [&str; 2] = ["karpenter.sh/disrupted", "ToBeDeletedByClusterAutoscaler"];
const CONTROL_PLANE_LABELS: [&str; 3] = [
    "node-role.kubernetes.io/control-plane",
    "node-role.kubernetes.io/master",
    "node-role.kubernetes.io/etcd",
];

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Node {
    pub meta: Meta,
    pub labels: BTreeMap<String, String>,
    pub annotations: BTreeMap<String, String>,
    /// Each address's type and value.
    pub addresses: Vec<(String, String)>,
    pub taints: Vec<core::Taint>,
    /// The key of a second taint that is treated like [`STARTUP_TAINT`].
    pub other_startup_taint: Option<Arc<str>>,
    pub cordoned: bool,
    /// Whether the Node has a provider ID.
    pub is_in_cloud: bool,
    pub ready: bool,
    /// When `ready` last changed.
    pub ready_changed: Timestamp,
    /// When the controller last saw the labels change.
    pub relabelled: Timestamp,
}

/// A patch that is valid only for the Node's version in the snapshot. A `None` value removes its key.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct NodePatch {
    pub labels: BTreeMap<String, Option<String>>,
    pub annotations: BTreeMap<String, Option<String>>,
    pub cordon: Option<bool>,
    pub lift_taint: bool,
}

impl Node {
    pub fn summarize(node: core::Node, now: Timestamp) -> Self {
        let meta = Meta::of(&node.metadata);
        let (spec, status) = (node.spec.unwrap_or_default(), node.status.unwrap_or_default());
        let ready = status.conditions.iter().flatten().find(|found| found.type_ == "Ready");
        let changed = ready.and_then(|ready| ready.last_transition_time.as_ref());
        let addresses = status.addresses.into_iter().flatten();
        Self {
            labels: node.metadata.labels.unwrap_or_default(),
            annotations: node.metadata.annotations.unwrap_or_default(),
            addresses: addresses.map(|address| (address.type_, address.address)).collect(),
            taints: spec.taints.unwrap_or_default(),
            other_startup_taint: None,
            cordoned: spec.unschedulable.unwrap_or_default(),
            is_in_cloud: spec.provider_id.is_some(),
            ready: ready.is_some_and(|ready| ready.status == "True"),
            ready_changed: changed.map_or(meta.created, |time| time.0),
            relabelled: now,
            meta,
        }
    }

    /// Summarises a Node that a watch or a write has just returned.
    pub(crate) fn seen(node: core::Node, other_startup_taint: Option<Arc<str>>) -> Self {
        Self { other_startup_taint, ..Self::summarize(node, Timestamp::now()) }
    }

    pub fn is_starting(&self) -> bool {
        self.taints.iter().any(|taint| self.is_startup_taint(taint))
    }

    pub(crate) fn is_startup_taint(&self, taint: &core::Taint) -> bool {
        taint.key == STARTUP_TAINT || self.other_startup_taint.as_deref() == Some(&taint.key)
    }

    /// When someone other than this controller cordoned the Node.
    pub(crate) fn cordoned_at(&self) -> Option<Timestamp> {
        let taint = self.taints.iter().find(|taint| taint.key == CORDON_TAINT)?;
        if self.is_marked_for_drain() { None } else { Some(taint.time_added.as_ref()?.0) }
    }

    pub(crate) fn is_being_removed(&self) -> bool {
        self.taints.iter().any(|taint| REMOVAL_TAINTS.contains(&taint.key.as_str()))
    }

    /// Whether a drain has just told a cloud to take the Node out of its load balancers.
    pub(crate) fn is_leaving_load_balancers(&self) -> bool {
        let is_ours = self.list(DRAIN_ANNOTATION).any(|mark| mark == NO_LOAD_BALANCERS);
        self.is_in_cloud && is_ours && !self.is_starting()
    }

    pub fn is_control_plane(&self) -> bool {
        CONTROL_PLANE_LABELS.iter().any(|label| self.labels.contains_key(*label))
    }

    pub fn is_marked_for_drain(&self) -> bool {
        self.annotations.contains_key(DRAIN_ANNOTATION)
    }

    /// The labels without the one that each drain adds and removes.
    fn own_labels(&self) -> impl Iterator<Item = (&String, &String)> {
        self.labels.iter().filter(|(key, _)| *key != NO_LOAD_BALANCERS)
    }

    pub fn paused(&self) -> impl Iterator<Item = &str> {
        self.list(PAUSED_ANNOTATION)
    }

    /// The items of a comma-separated annotation.
    pub fn list(&self, annotation: &str) -> impl Iterator<Item = &str> {
        let items = self.annotations.get(annotation).into_iter().flat_map(|list| list.split(','));
        items.map(str::trim).filter(|item| !item.is_empty())
    }

    pub fn value(&self, source: &VarSource) -> Option<&String> {
        if let Some(key) = &source.node_label {
            self.labels.get(key)
        } else if let Some(key) = &source.node_annotation {
            self.annotations.get(key)
        } else {
            let wanted = format!("{:?}", source.node_address?);
            self.addresses.iter().find(|(kind, _)| *kind == wanted).map(|(_, address)| address)
        }
    }
}

impl Cached for Node {
    fn meta(&self) -> &Meta {
        &self.meta
    }

    fn inherit(&mut self, previous: &Self, _: Timestamp) -> bool {
        if self.own_labels().eq(previous.own_labels()) {
            self.relabelled = previous.relabelled;
        }
        // A change of the Ready condition from False to Unknown is still the same outage.
        if !self.ready && !previous.ready {
            self.ready_changed = previous.ready_changed;
        }
        // Ignore the version in the comparison, because every heartbeat changes it.
        let version = std::mem::replace(&mut self.meta.version, previous.meta.version);
        let changed = self != previous;
        self.meta.version = version;
        changed
    }
}
