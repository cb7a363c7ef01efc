//! What the controller asks of a node.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::status::HostStateStatus;
use crate::{
    host_config::Mode, is_default, resources::RemovalPolicy, updates::Scan, values::Duration,
};

/// What the controller asks of the node. Not for users to edit.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "hostconfig.dev",
    version = "v1alpha1",
    kind = "HostState",
    shortname = "hs",
    status = "HostStateStatus",
    derive = "PartialEq",
    doc = "The configs assigned to the Node of the same name, and how each is doing there.",
    printcolumn(
        name = "Ready",
        type_ = "string",
        json_path = ".status.conditions[?(@.type==\"Ready\")].status"
    ),
    printcolumn(name = "Configs", type_ = "string", json_path = ".status.summary"),
    printcolumn(
        name = "Reason",
        type_ = "string",
        json_path = ".status.conditions[?(@.type==\"Ready\")].reason"
    ),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"),
    printcolumn(
        name = "Agent",
        type_ = "string",
        json_path = ".status.agent.version",
        priority = "1"
    ),
    printcolumn(
        name = "Message",
        type_ = "string",
        json_path = ".status.conditions[?(@.type==\"Ready\")].message"
    )
)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct HostStateSpec {
    /// One per config, sorted by config. A config that is in neither list is retained, never reverted.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 1000))]
    pub assignments: Vec<Assignment>,
    /// Configs to take off the node.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub removals: Vec<Removal>,
    /// The node's drain, while one is under way or granted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub drain: Option<Drain>,
    /// The Node's `hostconfig.dev/paused` annotation: `*`, or config names.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub paused: Vec<String>,
    /// The configs that selected the Node when it joined and have yet to reach it. They skip the budget.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub joining: Vec<String>,
    /// The last drain, if it timed out and is still needed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failed_drain: Option<FailedDrain>,
    /// One for each config that selects the node and has `updates`, sorted by config.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub scans: Vec<Scan>,
}

impl HostStateSpec {
    pub fn assignment(&self, config: &str) -> Option<&Assignment> {
        self.assignments.iter().find(|assignment| assignment.config == config)
    }

    pub fn removal(&self, config: &str) -> Option<&Removal> {
        self.removals.iter().find(|removal| removal.config == config)
    }

    /// The id and config of each assignment, then of each removal.
    pub fn entries(&self) -> impl Iterator<Item = (&String, &String)> {
        let assigned = self.assignments.iter().map(|it| (&it.id, &it.config));
        assigned.chain(self.removals.iter().map(|it| (&it.id, &it.config)))
    }

    /// The ids of the entries that the node has been drained for.
    pub fn granted(&self) -> &[String] {
        self.drain.as_ref().filter(|drain| drain.granted).map_or(&[], |drain| &drain.assignments)
    }

    pub fn is_granted(&self, id: &str) -> bool {
        self.granted().iter().any(|granted| granted == id)
    }
}

/// In a list of paused configs, this stands for all of them.
pub const EVERY_CONFIG: &str = "*";

pub fn pauses(paused: &[String], config: &str) -> bool {
    paused.iter().any(|name| name == EVERY_CONFIG || name == config)
}

/// One revision of one config on this node: the unit of rollout.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Assignment {
    /// The HostConfig's name.
    pub config: String,
    /// Changes with `revision`, `mode` and `nodeValues`, and with nothing else. The agent echoes it.
    pub id: String,
    /// A ControllerRevision in the operator's namespace.
    pub revision: String,
    /// `Enforce` or `Audit`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub mode: Mode,
    /// The values of the vars that come from the Node, by var name. Those that it lacks are left out.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub node_values: BTreeMap<String, String>,
    /// When the node was admitted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub assigned_at: Option<Time>,
    /// How it was admitted: `Slot` (default), `Joined` as a new node, or while `Unreachable`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub admission: Admission,
    /// The key to the revision's secrets, which only this node can open.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sealed_key: Option<SealedKey>,
    /// The UID of the ControllerRevision that `sealedKey` opens.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sealed_for: Option<String>,
    /// Resources that this revision drops and another config is about to claim. They are not reverted.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub handover: Vec<String>,
    /// The config's `interval`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub interval: Option<Duration>,
    /// The config's `suspend`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub suspend: bool,
    /// The config's `removalPolicy`, which applies to the resources that this revision drops.
    #[serde(default, skip_serializing_if = "is_default")]
    pub removal_policy: RemovalPolicy,
    /// The config's `hostconfig.dev/retry` annotation.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retry: Option<String>,
    /// Set on the temporary Audit copy that `kubectl hostconfig plan` makes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub preview: Option<Preview>,
    /// The config's `rollout.confirmWithin`. Set only where its `rollout.onFailure` is `RollBack`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub confirm_within: Option<Duration>,
    /// The node is a canary and `rollout.canarySoak` is not over, so it keeps what it needs to roll back.
    #[serde(default, skip_serializing_if = "is_default")]
    pub soaking: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Admission {
    #[default]
    Slot,
    Joined,
    Unreachable,
}

/// Asks for a plan of what would happen if this revision replaced another config's.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Preview {
    /// That config's name.
    pub of: String,
    /// Include content diffs.
    #[serde(default, skip_serializing_if = "is_default")]
    pub diff: bool,
    /// Run each `validate` on a copy of the new content.
    #[serde(default, skip_serializing_if = "is_default")]
    pub validate: bool,
}

/// A revision's key, encrypted with age.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SealedKey {
    /// A digest of the public key that it is sealed to.
    pub recipient: String,
    /// The age file.
    #[schemars(with = "String")]
    pub ciphertext: k8s_openapi::ByteString,
}

/// An order to take a config off the node. The node's own ledger says what that involves.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Removal {
    /// The HostConfig's name.
    pub config: String,
    /// The agent echoes it.
    pub id: String,
    /// When the node was admitted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub assigned_at: Option<Time>,
    /// How it was admitted: `Slot` (default), `Joined` as a new node, or while `Unreachable`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub admission: Admission,
    /// For the resources that have no policy of their own.
    #[serde(default, skip_serializing_if = "is_default")]
    pub removal_policy: RemovalPolicy,
    /// Resources that another config is about to claim. They are not reverted.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub handover: Vec<String>,
    /// The config's `suspend`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub suspend: bool,
    /// The config's `hostconfig.dev/retry` annotation.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retry: Option<String>,
}

/// A drain of the node, shared by every config that needs one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Drain {
    /// The ids of the assignments and removals that may use it.
    pub assignments: Vec<String>,
    /// True once the pods are gone, so that disruptive work may start.
    #[serde(default, skip_serializing_if = "is_default")]
    pub granted: bool,
    /// When the drain began.
    pub started_at: Time,
    /// When an id was last granted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub granted_at: Option<Time>,
}

/// A drain that ran out of time.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct FailedDrain {
    /// What was in its way.
    pub message: String,
    /// When it may be tried again.
    pub retry_at: Time,
}
