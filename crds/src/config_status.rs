//! What the controller reports about a HostConfig. Its size does not grow with the fleet.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use crate::fleet_reason::FleetReason;
use crate::is_default;

/// How far the config has come on its nodes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("default" = {"observedGeneration": -1}))]
pub struct HostConfigStatus {
    /// The generation that this status describes; -1 until the controller has seen the config.
    #[serde(default)]
    pub observed_generation: i64,
    /// The versions of the ConfigMaps and Secrets that this status describes.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub observed_sources: Vec<ObservedSource>,
    /// `Ready`, `Reconciling`, `Stalled` and `Drifted`. During an undo, `Undone` is true once the nodes have the earlier revision.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
    /// The last revision that finished rolling out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub current_revision: Option<String>,
    /// The revision being rolled out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub update_revision: Option<String>,
    /// Ready and selected nodes, such as `2/3`. Where none is selected any more, those left, such as `3 to revert`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub summary: Option<String>,
    /// How many nodes are in each state.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub nodes: Option<NodeCounts>,
    /// The first few nodes that fail or have a conflict. Each node's HostState has the detail.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub failures: Vec<NodeNote>,
    /// The first few other nodes that are not Ready, and what each waits for.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub waits: Vec<NodeNote>,
    /// The last `revisionHistoryLimit` revisions that the spec and its sources have made, oldest first. The last proven revision and the target of an undo are always kept.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub history: Vec<PastRevision>,
    /// The last revision that got through `rollout.canarySoak`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub soaked_revision: Option<String>,
    /// Set where the config has `updates`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub updates: Option<UpdatesStatus>,
}

/// A ConfigMap or Secret that the spec uses, as the controller last saw it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct ObservedSource {
    /// `ConfigMap` or `Secret`.
    pub kind: String,
    /// The operator's namespace.
    pub namespace: String,
    /// The object's name.
    pub name: String,
    /// The object's `metadata.resourceVersion`. Left out if the object does not exist.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resource_version: Option<String>,
}

/// The rounds of patching, and what the nodes still lack.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct UpdatesStatus {
    /// When the nodes were last asked to refresh their index.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scanned_at: Option<Time>,
    /// A round waits for their answers.
    #[serde(skip_serializing_if = "is_default")]
    pub collecting: bool,
    /// When the next round is due. A time that has passed waits for a rollout, a pause or an undo to end.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next_round: Option<Time>,
    /// The schedule and zone that `nextRound` is by.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub schedule: Option<String>,
    /// The last request of `kubectl hostconfig patch` that has had its round.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub request: Option<String>,
    /// The ControllerRevision that holds the sets which were frozen last.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub frozen_in: Option<String>,
    /// Pending updates, summed over the nodes. Those that are passed over don't count.
    pub pending: u32,
    /// Nodes that have any.
    pub nodes_pending: u32,
    /// Nodes whose host needs a reboot.
    pub nodes_to_reboot: u32,
    /// Nodes that have not answered the last scan, or whose list may be short.
    pub nodes_unknown: u32,
}

/// A revision that is kept.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PastRevision {
    /// Counts the config's revisions, from 1. One that comes back gets a new number.
    pub number: u64,
    /// A ControllerRevision in the operator's namespace.
    pub revision: String,
    /// When it became the latest.
    pub time: Time,
    /// The field manager that had last changed the spec or a source.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub manager: Option<String>,
    /// That object's `kubernetes.io/change-cause` annotation.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub change_cause: Option<String>,
    /// True if the revision has not finished rolling out, was undone, or took a node down. A plain `undo` skips it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub unproven: bool,
}

/// A node is in one of `ready`, `progressing`, `pending`, `failed`, `conflicted`, `paused`, `unreachable` and `unknown`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct NodeCounts {
    /// Nodes that the config selects.
    pub selected: u32,
    /// Selected nodes that have been given `updateRevision`.
    pub updated: u32,
    /// Nodes that are Ready at `updateRevision`.
    pub ready: u32,
    /// Nodes that have been admitted and are not done.
    pub progressing: u32,
    /// Nodes that wait to be admitted.
    pub pending: u32,
    /// Nodes that failed three times in a row, passed `progressDeadline`, or went down just after a change.
    pub failed: u32,
    /// Nodes where another config keeps a resource that this config wants otherwise.
    pub conflicted: u32,
    /// Nodes that are paused or suspended.
    pub paused: u32,
    /// Nodes that are skipped because they are down.
    pub unreachable: u32,
    /// Nodes whose agent has been gone for 60 s. Left out where there is none.
    #[serde(skip_serializing_if = "is_default")]
    pub unknown: u32,
    /// Nodes where Audit found something to change, or an assertion fails.
    pub drifted: u32,
    /// Nodes that the config has yet to come off.
    pub removing: u32,
}

impl NodeCounts {
    /// For [`HostConfigStatus::summary`].
    pub fn summary(&self) -> String {
        match (self.selected, self.removing) {
            (0, left @ 1..) => format!("{left} to revert"),
            (selected, _) => format!("{}/{selected}", self.ready),
        }
    }
}

/// Why one node is not Ready.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct NodeNote {
    /// The Node's name.
    pub node: String,
    /// The first resource at fault, such as `service:haproxy`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resource: Option<String>,
    /// A fixed word: the agent's, or else the controller's.
    pub reason: String,
    /// What is wrong, and what to do.
    pub message: String,
    /// The configs that changed the node just before it went down or turned unhealthy.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub suspects: Vec<String>,
}
