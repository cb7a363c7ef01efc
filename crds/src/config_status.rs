//! What the controller reports about a HostConfig. Its size does not grow with the fleet.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use crate::fleet_reason::FleetReason;
use crate::is_default;

/// The progress of the config on its nodes.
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
    /// The conditions `Ready`, `Reconciling`, `Stalled` and `Drifted`. During an undo, `Undone` is true once
    /// the nodes have the earlier revision.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
    /// The last revision that finished rolling out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub current_revision: Option<String>,
    /// The revision being rolled out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub update_revision: Option<String>,
    /// The numbers of Ready and selected nodes, such as `2/3`. If no node is selected any more, the number that
    /// still have the config, such as `3 to revert`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub summary: Option<String>,
    /// A short form of the true condition's message, without the note that it quotes from `failures` or `waits`.
    /// Left out if the message has no short form.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub headline: Option<String>,
    /// How many nodes are in each state.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub nodes: Option<NodeCounts>,
    /// The first few nodes that fail or have a conflict. Each node's HostState has the detail.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub failures: Vec<NodeNote>,
    /// The first few other nodes that are not Ready, and what each waits for.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub waits: Vec<NodeNote>,
    /// The last `revisionHistoryLimit` revisions, oldest first. The last revision that is not `unproven` and
    /// the target of an undo are always kept.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub history: Vec<PastRevision>,
    /// The last revision that passed `rollout.canarySoak`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub soaked_revision: Option<String>,
    /// The state of patching, if the config has `updates`.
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

/// The rounds of patching, and the updates that are pending on the nodes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct UpdatesStatus {
    /// When the nodes were last asked to refresh their package index.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scanned_at: Option<Time>,
    /// When the last round began.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_round: Option<Time>,
    /// True while a round waits for the nodes to report their pending updates.
    #[serde(skip_serializing_if = "is_default")]
    pub collecting: bool,
    /// When the next round is due. An overdue round waits for a rollout, a pause or an undo to end.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next_round: Option<Time>,
    /// The schedule and time zone from which `nextRound` was calculated.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub schedule: Option<String>,
    /// The last request from `kubectl hostconfig patch` that has started a round.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub request: Option<String>,
    /// The ControllerRevision that holds the latest frozen sets of package versions.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub frozen_in: Option<String>,
    /// Pending updates, summed over the nodes. Updates that patching skips are not counted.
    pub pending: u32,
    /// Nodes that have pending updates.
    pub nodes_pending: u32,
    /// Nodes whose host needs a reboot.
    pub nodes_to_reboot: u32,
    /// Nodes that have not answered the last scan, or whose list of updates may be incomplete.
    pub nodes_unknown: u32,
}

/// A revision in the config's history.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PastRevision {
    /// The revision's number, from 1. A revision that is used again gets a new number.
    pub number: u64,
    /// A ControllerRevision in the operator's namespace.
    pub revision: String,
    /// When the revision became the latest.
    pub time: Time,
    /// The field manager that made the last change to the spec or to a source.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub manager: Option<String>,
    /// The `kubernetes.io/change-cause` annotation of the object that changed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub change_cause: Option<String>,
    /// True if the revision has not finished rolling out, was undone, or harmed a node. A plain `undo` skips it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub unproven: bool,
}

/// Counts of nodes. Each selected node is in exactly one of `ready`, `progressing`, `pending`, `failed`,
/// `conflicted`, `paused`, `unreachable` and `unknown`.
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
    /// Nodes where another config owns a resource that this config declares differently.
    pub conflicted: u32,
    /// Nodes that are paused or suspended.
    pub paused: u32,
    /// Nodes that are skipped because they are down.
    pub unreachable: u32,
    /// Nodes whose agent has been gone for 60 s. Left out if it is 0.
    #[serde(skip_serializing_if = "is_default")]
    pub unknown: u32,
    /// Nodes where Audit found something to change, or an assertion fails.
    pub drifted: u32,
    /// Nodes from which the config has not been removed yet.
    pub removing: u32,
}

impl NodeCounts {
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
    /// A fixed word for the cause, from the agent or the controller.
    pub reason: String,
    /// What is wrong, and what to do.
    pub message: String,
    /// The configs that changed the node just before it went down or turned unhealthy, or just before one of
    /// this config's services or health checks failed.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub suspects: Vec<String>,
}
