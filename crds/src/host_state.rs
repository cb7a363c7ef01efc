//! `HostState`: the controller writes a node's orders in `spec`, and its agent answers in `status`.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    host_config::Mode,
    is_default,
    resources::{Disruption, RemovalPolicy},
    values::Duration,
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

/// What the node's agent last reported. It stands while the agent is gone; the HostConfig's status tells.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct HostStateStatus {
    /// The generation of the spec that this status answers.
    pub observed_generation: i64,
    /// `Ready`: every config is.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
    /// Ready and assigned configs, such as `2/3`.
    pub summary: String,
    /// The agent that wrote this.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub agent: Option<Agent>,
    /// The host, as that agent found it when it started.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub platform: Option<Platform>,
    /// One per assignment and removal.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub configs: Vec<ConfigReport>,
    /// The latest repairs of drift, oldest first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub repairs: Vec<Repair>,
    /// The latest changes and repairs, oldest first, each a line of JSON. `kubectl hostconfig history --node`
    /// reads them. The host's journal has them all.
    #[serde(skip_serializing_if = "Vec::is_empty", with = "crate::json_lines")]
    #[schemars(with = "String")]
    pub history: Vec<HostChange>,
    /// What configs have left on the host and nothing manages now.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub retained: Vec<Retained>,
    /// How many list entries were left out to keep the status small.
    #[serde(skip_serializing_if = "is_default")]
    pub omitted: u32,
}

/// The agent on a node.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Agent {
    /// Its release.
    pub version: String,
    /// The highest format of revisions and assignments that it understands.
    pub format: u32,
    /// The age recipient that secrets are sealed to. The private half never leaves the host.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub public_key: Option<String>,
}

/// What decides which resources can work on a host. `kubectl hostconfig doctor` explains it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Platform {
    /// The id and version from os-release, such as `ubuntu 24.04`.
    pub os: String,
    /// `amd64` or `arm64`.
    pub arch: String,
    /// `apt`, `dnf` or `dnf5`, if it has one of them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub package_manager: Option<String>,
    /// How systemd is reached, if it runs: `DBus` or `PrivateSocket`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub systemd: Option<String>,
    /// `AppArmor`, `SELinux` or `SELinux (permissive)`, if one is on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub security: Option<String>,
    /// Whether /etc outlasts a boot.
    pub etc_lasts: bool,
    /// Whether /etc can be written.
    pub etc_writable: bool,
    /// Whether the agent's state directory outlasts a boot.
    pub state_lasts: bool,
    /// Whether the node is a container, which shares its kernel.
    pub container: bool,
}

/// One config on one node.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct ConfigReport {
    /// The HostConfig's name.
    pub name: String,
    /// The id of the assignment or removal that this answers.
    pub id: String,
    /// That assignment's revision.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub revision: String,
    /// An older revision that stays in force meanwhile, as while the node waits for a drain, or after a rollback.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub enforcing: Option<String>,
    /// `Applying`, `Waiting`, `Retrying`, `Failed`, `Conflict`, `Paused`, `Ready` or `Removed`.
    pub phase: Phase,
    /// `Ready`; in Audit `Drifted`; after a rollback `Healthy`. `lastTransitionTime` starts again with each `id`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
    /// Set while there is work that needs the node drained, whether or not it is yet.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub needs: Option<Disruption>,
    /// The resources that are not Ready, causes before what they block, then those with a remark.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub resources: Vec<ResourceReport>,
    /// What Enforce would do, in order. Filled in Audit, and while the node waits for a drain.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub plan: Vec<PlannedChange>,
}

impl ConfigReport {
    pub fn condition(&self, kind: &str) -> Option<&Condition> {
        self.conditions.iter().find(|condition| condition.type_ == kind)
    }
}

// `Retrying` turns into `Failed` at the third failure in a row, or at once where no retry can help.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Phase {
    #[default]
    Applying,
    Waiting,
    Retrying,
    Failed,
    Conflict,
    Paused,
    Ready,
    Removed,
}

/// A resource or health check that is not Ready, or that has a remark.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct ResourceReport {
    /// Such as `file:/etc/motd` or `healthCheck:http`.
    pub resource: String,
    /// True where this is only a remark.
    #[serde(skip_serializing_if = "is_default")]
    pub ready: bool,
    /// A fixed word, listed in the troubleshooting guide.
    pub reason: String,
    /// What is wrong, and what to do.
    pub message: String,
    /// The resource that this one waits for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub blocked_by: Option<String>,
    /// Failures in a row.
    #[serde(skip_serializing_if = "is_default")]
    pub attempts: u32,
    /// When it is tried again at the latest.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next_retry: Option<Time>,
    /// The end of the failed command's output. Withheld where a Secret feeds the resource.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output: Option<String>,
}

/// Something that Enforce would do or run into.
#[derive(
    Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "camelCase", default)]
pub struct PlannedChange {
    /// Such as `service:haproxy`.
    pub resource: String,
    /// Such as `install`, `update content` or `restart`; `fail` where it would fail; `unknown` where nothing can be said yet.
    pub action: String,
    /// Why it would fail, or what it is unknown until.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub detail: Option<String>,
    /// The drain or reboot that it needs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub disruption: Option<Disruption>,
    /// A unified diff, on request, and only of a world-readable file that no Secret feeds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub diff: Option<String>,
}

/// Drift that was put right.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Repair {
    /// Counts the node's repairs, from 1.
    pub sequence: u64,
    /// When.
    pub time: Time,
    /// The config that asked for the resource.
    pub config: String,
    /// Such as `file:/etc/motd`.
    pub resource: String,
    /// What was done.
    pub action: String,
}

/// Something that the agent did to the host.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct HostChange {
    /// Counts the node's changes, from 1.
    pub sequence: u64,
    /// When.
    pub time: Time,
    /// The config that asked for it.
    pub config: String,
    /// The revision that was being applied or rolled back. Left out for a removal.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub revision: String,
    /// Such as `file:/etc/motd`. Left out where it is about the whole revision.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub resource: String,
    /// What was done.
    pub action: String,
    /// True where it put drift right.
    #[serde(default, skip_serializing_if = "is_default")]
    pub repair: bool,
}

/// Something left on the host.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Retained {
    /// The config that last claimed it.
    pub config: String,
    /// Such as `package:haproxy`.
    pub resource: String,
    /// Why Revert left it, where that is the cause.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
}
