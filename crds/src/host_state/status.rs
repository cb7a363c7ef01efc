//! What a node's agent answers.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{is_default, resources::Disruption, updates::UpdateReport};

/// What the node's agent last reported. It stands while the agent is gone; the HostConfig's status tells.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(remote = "Self", rename_all = "camelCase", default)]
#[schemars(rename = "HostStateStatus")]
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
    /// The rest of `configs`, on a node with too many for the size limit: a JSON list, in gzip and base64.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub more_configs: Option<String>,
    /// One for each scan that the node has answered. `kubectl hostconfig updates` reads them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub updates: Vec<UpdateReport>,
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
    /// How many list entries were left out to keep the status small, of all lists together.
    #[serde(skip_serializing_if = "is_default")]
    pub omitted: u32,
    /// How many of those are from `retained`.
    #[serde(skip_serializing_if = "is_default")]
    pub omitted_retained: u32,
}

impl HostStateStatus {
    /// What the lists of one config may lack. Entries that no list accounts for may be from any.
    pub fn omitted_from(&self, report: &ConfigReport) -> Omitted {
        let of_configs = self.configs.iter().map(|it| it.omitted.total());
        let counted = of_configs.fold(self.omitted_retained, u32::saturating_add);
        let unknown = self.omitted.saturating_sub(counted);
        let Omitted { resources, plan, skipped } = report.omitted;
        Omitted {
            resources: resources.max(unknown),
            plan: plan.max(unknown),
            skipped: skipped.max(unknown),
        }
    }
}

/// How many entries were left out of each of a config's lists, to keep the status small.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Omitted {
    /// From `resources`.
    #[serde(skip_serializing_if = "is_default")]
    pub resources: u32,
    /// From `plan`.
    #[serde(skip_serializing_if = "is_default")]
    pub plan: u32,
    /// From `skipped`.
    #[serde(skip_serializing_if = "is_default")]
    pub skipped: u32,
}

impl Omitted {
    pub fn total(self) -> u32 {
        self.resources.saturating_add(self.plan).saturating_add(self.skipped)
    }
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
    /// `Ready`; in Audit or with assertions `Drifted`; after a rollback `Healthy`. `lastTransitionTime` starts again with each `id`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
    /// Set while there is work that needs the node drained, whether or not it is yet.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub needs: Option<Disruption>,
    /// The work on the host that this would wait behind. The node is not drained until that is over.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub drain_waits_for: Option<String>,
    /// The resources that are not Ready, causes before what they block, then those with a remark.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub resources: Vec<ResourceReport>,
    /// What Enforce would do, in order. Filled in Audit, and while the node waits for a drain. Last come the assertions that fail.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub plan: Vec<PlannedChange>,
    /// What `when` skips on this node, as written. In Enforce, only assertions are listed.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub skipped: Vec<String>,
    /// How many entries were left out of each of these lists, to keep the status small.
    #[serde(skip_serializing_if = "is_default")]
    pub omitted: Omitted,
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
    /// The exit code of a command that `kubectl hostconfig run` has started.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exit_code: Option<i32>,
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
    /// Such as `install`, `update content` or `restart`; `fail` where it would fail; `unknown` where nothing can be said yet; `does not hold` for an assertion.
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
    /// The entry of the spec that asks for it, where that is written otherwise.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rule: Option<String>,
    /// What the host has. Left out where it is right, and only another change makes this one due.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub found: Option<String>,
    /// What it should have in place of that.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub wanted: Option<String>,
    /// The end of the output of the command that found it. Withheld where a Secret feeds the resource.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output: Option<String>,
    /// Since when the node has reported it, without a break.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub since: Option<Time>,
}

impl PlannedChange {
    /// The action of a change that would fail.
    pub const FAIL: &str = "fail";
    /// The action of a change that can't be predicted until another resource has been applied.
    pub const UNKNOWN: &str = "unknown";

    /// Joins the action and its detail. The detail of an unknown change is a whole phrase already.
    pub fn words(&self) -> String {
        match &self.detail {
            Some(detail) if self.action == Self::UNKNOWN => detail.clone(),
            Some(detail) => format!("{} ({detail})", self.action),
            None => self.action.clone(),
        }
    }

    /// Without what differs from node to node for the same cause.
    pub fn timeless(&self) -> Self {
        Self { since: None, ..self.clone() }
    }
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
    /// True where it was a step of a rollback.
    #[serde(default, skip_serializing_if = "is_default")]
    pub rollback: bool,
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
