use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    hooks::{HookRun, QueuedHook},
    status::HostStateStatus,
};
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
    /// The configs to apply, sorted by name. A config that is not here or in `removals` is never reverted.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 1000))]
    pub assignments: Vec<Assignment>,
    /// Configs to take off the node.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub removals: Vec<Removal>,
    /// The node's drain, while it is in progress or granted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub drain: Option<Drain>,
    /// The Node's `hostconfig.dev/paused` annotation: `*`, or config names.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub paused: Vec<String>,
    /// The configs that selected the Node when it joined, and that it has not received yet. They don't wait for
    /// the rollout's budget.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub joining: Vec<String>,
    /// The last drain, if it has failed and is still needed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failed_drain: Option<Box<FailedDrain>>,
    /// A scan for updates for each config that selects the node and has `updates`, sorted by config.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub scans: Vec<Scan>,
    /// The hooks that are still to run for the current or the last drain, in order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 1000))]
    pub hooks: Vec<QueuedHook>,
}

impl HostStateSpec {
    pub fn running_hook(&self) -> Option<(&QueuedHook, &HookRun)> {
        self.hooks.iter().find_map(|hook| Some((hook, hook.running.as_ref()?)))
    }

    pub fn has_hooks_before_drain(&self) -> bool {
        self.hooks.iter().any(QueuedHook::is_before_drain)
    }

    /// The names of the configs that may use the drain.
    pub fn draining_configs(&self) -> impl Iterator<Item = &String> {
        let ids = self.drain.as_ref().map_or(&[][..], |drain| &drain.assignments);
        self.entries().filter(move |(id, _)| ids.contains(id)).map(|(_, config)| config)
    }

    pub fn assignment(&self, config: &str) -> Option<&Assignment> {
        self.assignments.iter().find(|assignment| assignment.config == config)
    }

    pub fn removal(&self, config: &str) -> Option<&Removal> {
        self.removals.iter().find(|removal| removal.config == config)
    }

    /// Returns the id and config of each assignment, and then of each removal.
    pub fn entries(&self) -> impl Iterator<Item = (&String, &String)> {
        let assigned = self.assignments.iter().map(|it| (&it.id, &it.config));
        assigned.chain(self.removals.iter().map(|it| (&it.id, &it.config)))
    }

    /// Returns the ids of the assignments and removals that the node has been drained for.
    pub fn granted(&self) -> &[String] {
        self.drain.as_ref().filter(|drain| drain.granted).map_or(&[], |drain| &drain.assignments)
    }

    /// Whether the node has been drained, and may not return to service unless this config is Ready.
    pub fn is_held_for(&self, config: &str) -> bool {
        let granted = self.drain.iter().filter(|drain| drain.granted);
        granted.flat_map(|drain| drain.ready_before.iter().flatten()).any(|name| name == config)
    }

    /// The revision of the config that was replaced while it was suspected of harming the node.
    pub fn suspected(&self, config: &str) -> Option<&Suspected> {
        match self.assignment(config) {
            Some(assignment) => assignment.suspected.as_ref(),
            None => self.removal(config)?.suspected.as_ref(),
        }
    }

    pub fn is_granted(&self, id: &str) -> bool {
        self.granted().iter().any(|granted| granted == id)
    }
}

/// The entry in a list of paused configs that pauses all configs.
pub const EVERY_CONFIG: &str = "*";

pub fn pauses(paused: &[String], config: &str) -> bool {
    paused.iter().any(|name| name == EVERY_CONFIG || name == config)
}

/// The assignment of one revision of a config to this node.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Assignment {
    /// The HostConfig's name.
    pub config: String,
    /// An id that changes only with `revision`, `mode` and `nodeValues`. The agent repeats it in its report.
    pub id: String,
    /// A ControllerRevision in the operator's namespace.
    pub revision: String,
    /// `Enforce` or `Audit`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub mode: Mode,
    /// The values of the vars that come from the Node, by var name. Missing values are left out.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub node_values: BTreeMap<String, String>,
    /// When the node was admitted to the rollout.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub assigned_at: Option<Time>,
    /// How the node was admitted: in a `Slot` of the budget (default), as a new node that `Joined`, or while it
    /// was `Unreachable`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub admission: Admission,
    /// The key to the revision's secrets, which only this node can open.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sealed_key: Option<SealedKey>,
    /// The UID of the ControllerRevision that `sealedKey` opens.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sealed_for: Option<String>,
    /// Resources that this revision drops and that another config takes over. They are not reverted.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub handover: Vec<String>,
    /// The config's `interval`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub interval: Option<Duration>,
    /// The config's `suspend`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub suspend: bool,
    /// The config's `removalPolicy`, which applies to the resources that this revision drops. Default `Retain`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub removal_policy: RemovalPolicy,
    /// True if `kubectl hostconfig undo` has chosen the revision. What it drops is reverted under every policy.
    #[serde(default, skip_serializing_if = "is_default")]
    pub undoes: bool,
    /// The config's services that have `restartOn: []`. A change to a file that one of them reads doesn't restart it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unrestarted: Vec<String>,
    /// The other configs whose next revision has yet to reach this node. Their health checks may describe what this
    /// revision changes on purpose, so a failure of those checks is no harm.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub outdated_checks: Vec<String>,
    /// The config's `hostconfig.dev/retry` annotation.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retry: Option<String>,
    /// Set on the temporary Audit copy that `kubectl hostconfig plan` makes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub preview: Option<Preview>,
    /// The config's `rollout.confirmWithin`. Without it, nothing is rolled back, as under `onFailure: Halt`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub confirm_within: Option<Duration>,
    /// True under `onFailure: Auto`. The node rolls back a change that does harm, and retries any other failure.
    #[serde(default, skip_serializing_if = "is_default")]
    pub harm_only: bool,
    /// True if no node had finished this change when this node was admitted. The node watches for longer
    /// what the change starts or restarts.
    #[serde(default, skip_serializing_if = "is_default")]
    pub goes_first: bool,
    /// True for a canary during `rollout.canarySoak`. The node keeps what it needs to roll back.
    #[serde(default, skip_serializing_if = "is_default")]
    pub soaking: bool,
    /// True for a fix, an undo or a new node, if the config has windows or freezes. The first drain doesn't wait
    /// for a window.
    #[serde(default, skip_serializing_if = "is_default")]
    pub skips_window: bool,
    /// The revision that this entry replaced while that revision was suspected of harming the node.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub suspected: Option<Suspected>,
}

/// A change that may have harmed the node.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Suspected {
    /// The revision that made the change.
    pub revision: String,
    /// True if the harm showed while the change was being made or checked, and not only soon after it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub caught: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Admission {
    #[default]
    Slot,
    Joined,
    Unreachable,
}

/// A request for a plan of what would happen if this revision replaced another config's revision.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Preview {
    /// The name of the config that would be replaced.
    pub of: String,
    /// If true, the plan includes diffs of file content.
    #[serde(default, skip_serializing_if = "is_default")]
    pub diff: bool,
    /// If true, each `validate` command runs on a copy of the new content.
    #[serde(default, skip_serializing_if = "is_default")]
    pub validate: bool,
}

/// A revision's key, encrypted with age.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SealedKey {
    /// A digest of the public key that the revision's key is encrypted to.
    pub recipient: String,
    /// The encrypted key, in age's format.
    #[schemars(with = "String")]
    pub ciphertext: k8s_openapi::ByteString,
}

/// A request to remove a config from the node. The node's own records decide what has to be undone.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Removal {
    /// The HostConfig's name.
    pub config: String,
    /// An id that the agent repeats in its report.
    pub id: String,
    /// When the node was admitted to the rollout.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub assigned_at: Option<Time>,
    /// How the node was admitted: in a `Slot` of the budget (default), as a new node that `Joined`, or while it
    /// was `Unreachable`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub admission: Admission,
    /// The policy for resources that have no `removalPolicy` of their own.
    #[serde(default, skip_serializing_if = "is_default")]
    pub removal_policy: RemovalPolicy,
    /// Resources that another config takes over. They are not reverted.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub handover: Vec<String>,
    /// The config's `suspend`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub suspend: bool,
    /// The config's `hostconfig.dev/retry` annotation.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retry: Option<String>,
    /// True for a fix, an undo or a new node, if the config has windows or freezes. The first drain doesn't wait
    /// for a window.
    #[serde(default, skip_serializing_if = "is_default")]
    pub skips_window: bool,
    /// The revision that this entry replaced while that revision was suspected of harming the node.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub suspected: Option<Suspected>,
}

/// A drain of the node, shared by every config that needs one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Drain {
    /// The ids of the assignments and removals that may use the drain.
    pub assignments: Vec<String>,
    /// True once the pods are gone, so that disruptive work may start.
    #[serde(default, skip_serializing_if = "is_default")]
    pub granted: bool,
    /// When the drain began, or when its `beforeDrain` hooks ended.
    pub started_at: Time,
    /// When the drain was last granted to an assignment or removal.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub granted_at: Option<Time>,
    /// The configs that were Ready before the drain was granted. The drain lasts until each is Ready again.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ready_before: Option<Vec<String>>,
    /// The configs whose hooks have been queued for this drain.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub hooked: Vec<String>,
}

/// A drain that ran out of time, or that a hook has stopped.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct FailedDrain {
    /// What blocked the drain.
    pub message: String,
    /// When the drain may be tried again.
    pub retry_at: Time,
    /// True if a `beforeDrain` hook has failed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub by_hook: bool,
}
