use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::hooks::HookReport;
use crate::{
    is_default,
    reference::{Kind, ResourceId},
    resources::Disruption,
    updates::UpdateReport,
};

/// What the node's agent last reported. This is not updated while the agent is down, which the HostConfig's
/// status shows.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(remote = "Self", rename_all = "camelCase", default)]
#[schemars(rename = "HostStateStatus")]
pub struct HostStateStatus {
    /// The generation of the spec that this status describes.
    pub observed_generation: i64,
    /// The condition `Ready`, which is true if every config is Ready.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
    /// The numbers of Ready and assigned configs, such as `2/3`.
    pub summary: String,
    /// The agent that wrote this status.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub agent: Option<Agent>,
    /// Facts about the host, which the agent collected when it started.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub platform: Option<Platform>,
    /// A report for each assignment and removal.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub configs: Vec<ConfigReport>,
    /// The reports that don't fit in `configs` within the size limit, as a JSON list in gzip and base64.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub more_configs: Option<String>,
    /// A report for each finished scan for updates. `kubectl hostconfig updates` shows them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub updates: Vec<UpdateReport>,
    /// The result of the hook that the spec has asked the node to run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hook: Option<HookReport>,
    /// The latest repairs of drift, oldest first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub repairs: Vec<Repair>,
    /// The latest changes and repairs, oldest first, with a line of JSON for each.
    /// `kubectl hostconfig history --node` shows them. The host's journal has the full history.
    #[serde(skip_serializing_if = "Vec::is_empty", with = "crate::json_lines")]
    #[schemars(with = "String")]
    pub history: Vec<HostChange>,
    /// Resources that configs have left on the host, and that no config manages now.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub retained: Vec<Retained>,
    /// How many entries were left out of all lists together, to keep the status small.
    #[serde(skip_serializing_if = "is_default")]
    pub omitted: u32,
    /// How many entries were left out of `retained`.
    #[serde(skip_serializing_if = "is_default")]
    pub omitted_retained: u32,
}

impl HostStateStatus {
    /// Returns how many entries each list of a config may be missing. Omitted entries that are not counted for
    /// any list are counted for every list.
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
    /// Entries left out of `resources`.
    #[serde(skip_serializing_if = "is_default")]
    pub resources: u32,
    /// Entries left out of `plan`.
    #[serde(skip_serializing_if = "is_default")]
    pub plan: u32,
    /// Entries left out of `skipped`.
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
    /// The agent's version.
    pub version: String,
    /// The highest format of revisions and assignments that the agent understands.
    pub format: u32,
    /// The age public key that secrets are encrypted to. The private key never leaves the host.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub public_key: Option<String>,
}

/// Facts that decide which resources can work on a host. `kubectl hostconfig doctor` explains them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Platform {
    /// The id and version from os-release, such as `ubuntu 24.04`.
    pub os: String,
    /// `amd64` or `arm64`.
    pub arch: String,
    /// The package manager, if the host has one: `apt`, `dnf` or `dnf5`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub package_manager: Option<String>,
    /// Whether the package manager was locked to a release that gets no updates, when the agent started.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub release_locked: bool,
    /// How the agent reaches systemd, if systemd runs: `DBus` or `PrivateSocket`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub systemd: Option<String>,
    /// The security module, if one is enabled: `AppArmor`, `SELinux` or `SELinux (permissive)`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub security: Option<String>,
    /// Whether changes in /etc survive a reboot.
    pub etc_lasts: bool,
    /// Whether /etc can be written.
    pub etc_writable: bool,
    /// Whether the agent's state directory survives a reboot.
    pub state_lasts: bool,
    /// Whether the node is a container, and so shares a kernel with its host.
    pub container: bool,
}

/// The state of one config on one node.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct ConfigReport {
    /// The HostConfig's name.
    pub name: String,
    /// The id of the assignment or removal that this report is about.
    pub id: String,
    /// The revision of the assignment.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub revision: String,
    /// The older revision that is still enforced, for example before a drain or after a rollback.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub enforcing: Option<String>,
    /// `Applying`, `Waiting`, `Retrying`, `Failed`, `Conflict`, `Paused`, `Ready` or `Removed`.
    pub phase: Phase,
    /// The condition `Ready`, with `Drifted` in Audit or with assertions, and `Healthy` after a rollback.
    /// `lastTransitionTime` is reset for each new `id`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
    /// The drain or reboot that the remaining work needs. This stays set after the node has been drained.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub needs: Option<Disruption>,
    /// Other work on the host that must finish first. The node is not drained until then.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub drain_waits_for: Option<String>,
    /// The resources that are not Ready, with causes before the resources that they block. Ready resources that
    /// have a remark come last.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub resources: Vec<ResourceReport>,
    /// What Enforce would do, in order, followed by the assertions that fail. Changes are listed in Audit, and
    /// while the node waits for a drain.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub plan: Vec<PlannedChange>,
    /// The entries that `when` skips on this node, as written. In Enforce, only assertions are listed.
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

// `Retrying` becomes `Failed` after three failures in a row, or at once if no retry can help.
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
    /// The resource, such as `file:/etc/motd` or `healthCheck:http`.
    pub resource: String,
    /// True if the resource is Ready, and this entry is only a remark.
    #[serde(skip_serializing_if = "is_default")]
    pub ready: bool,
    /// A fixed word for the cause. The troubleshooting guide lists them all.
    pub reason: String,
    /// What is wrong, and what to do.
    pub message: String,
    /// The resource that this one waits for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub blocked_by: Option<String>,
    /// The number of failures in a row.
    #[serde(skip_serializing_if = "is_default")]
    pub attempts: u32,
    /// The latest time at which the resource is tried again.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next_retry: Option<Time>,
    /// The exit code of a command that `kubectl hostconfig run` has started.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exit_code: Option<i32>,
    /// The end of the failed command's output. Left out if the resource uses a Secret.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output: Option<String>,
}

/// A change that Enforce would make, or a failure that it would meet.
#[derive(
    Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "camelCase", default)]
pub struct PlannedChange {
    /// The resource, such as `service:haproxy`.
    pub resource: String,
    /// The action, such as `install 1.2`, `update content` or `restart`. An action starts with a fixed verb,
    /// which ends at the first space, comma or colon. The action is `fail` if the change would fail, `unknown`
    /// if it can't be predicted yet, and `does not hold` for a failed assertion.
    pub action: String,
    /// Why the change would fail, what an unknown change depends on, or a caveat.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub detail: Option<String>,
    /// The drain or reboot that the change needs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub disruption: Option<Disruption>,
    /// A unified diff, if one was requested. Only a world-readable file that uses no Secret has one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub diff: Option<String>,
    /// The entry as written in the spec, if that differs from `resource`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rule: Option<String>,
    /// What the host has now. Left out if the resource is correct, and changes only because another does.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub found: Option<String>,
    /// What the host should have instead.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub wanted: Option<String>,
    /// The end of the output of the command that found the difference. Left out if the resource uses a Secret.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output: Option<String>,
    /// The time since which the node has reported this change without a break.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub since: Option<Time>,
}

impl PlannedChange {
    pub const CREATE: &str = "create";
    pub const INSTALL: &str = "install";
    pub const REMOVE: &str = "remove";
    pub const REVERT: &str = "revert";
    /// The action of a change that would fail.
    pub const FAIL: &str = "fail";
    /// The action of a change that can't be predicted until another resource has been applied.
    pub const UNKNOWN: &str = "unknown";

    /// Returns the fixed verb that the action starts with, such as `create` for `create 3, update 1`.
    pub fn verb(&self) -> &str {
        self.action.split([' ', ',', ':']).next().unwrap_or_default()
    }

    /// Joins the action and its detail. The detail of an unknown change is a whole phrase already.
    pub fn words(&self) -> String {
        match &self.detail {
            Some(detail) if self.action == Self::UNKNOWN => detail.clone(),
            Some(detail) => format!("{} ({detail})", self.action),
            None => self.action.clone(),
        }
    }

    /// Returns a copy without `since`, so that the same change compares equal across nodes.
    pub fn timeless(&self) -> Self {
        Self { since: None, ..self.clone() }
    }
}

/// A repair of drift.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Repair {
    /// The number of the repair on this node, from 1.
    pub sequence: u64,
    /// When the change was made.
    pub time: Time,
    /// The config that declares the resource.
    pub config: String,
    /// The resource, such as `file:/etc/motd`.
    pub resource: String,
    /// What was done.
    pub action: String,
}

/// Something that the agent did to the host.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct HostChange {
    /// The number of the change on this node, from 1.
    pub sequence: u64,
    /// When the change was made.
    pub time: Time,
    /// The config that caused the change.
    pub config: String,
    /// The revision that was being applied or rolled back. Left out for a removal.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub revision: String,
    /// The resource, such as `file:/etc/motd`, or empty if the entry is about the whole revision.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub resource: String,
    /// What was done. For a service, the action ends with a list of fixed verbs for systemd's operations, in
    /// the order in which they ran, such as `enable, restart`.
    pub action: String,
    /// True if the change repaired drift.
    #[serde(default, skip_serializing_if = "is_default")]
    pub repair: bool,
    /// True if the change was a step of a rollback.
    #[serde(default, skip_serializing_if = "is_default")]
    pub rollback: bool,
}

impl HostChange {
    pub const RESTART: &str = "restart";
    pub const RELOAD: &str = "reload";

    /// Returns the verb of the last operation on a service, or `None` if the resource is not a service.
    pub fn service_verb(&self) -> Option<&str> {
        let is_service = self.resource.parse().is_ok_and(|id: ResourceId| id.kind == Kind::Service);
        if is_service { self.action.rsplit(' ').next() } else { None }
    }
}

/// A resource that was left on the host.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Retained {
    /// The config that last managed the resource.
    pub config: String,
    /// The resource, such as `package:haproxy`.
    pub resource: String,
    /// Why Revert left the resource on the host, if Revert was tried.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
}
