//! `spec.updates`. Doc comments here are the `kubectl explain` manual.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::is_default;

/// Which package updates the nodes take, and when.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Updates {
    /// `Security` (default) takes security updates and what they need. `All` takes every update.
    #[serde(default, skip_serializing_if = "is_default")]
    pub scope: Scope,
    /// Packages to pass over, by name. `*` and `?` are wildcards.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 100))]
    pub exclude: Vec<String>,
    /// Packages to take though they are held, pinned, or part of Kubernetes or the runtime. `exclude` wins over it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 100))]
    pub include: Vec<String>,
    /// When a round starts, as five cron fields such as `"0 2 * * SAT"`. Default: only on `kubectl hostconfig patch`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 255))]
    pub schedule: Option<String>,
    /// The IANA zone of `schedule`, such as `Europe/Berlin`. Default `UTC`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 64))]
    pub time_zone: Option<String>,
    /// `Drain` (default) a node before its packages are upgraded, or `None`. A reboot always takes a drain.
    #[serde(default, skip_serializing_if = "is_default")]
    pub disruption: UpdateDisruption,
    /// `IfNeeded` (default) reboots a node whenever its host asks for that, whoever made the update. `Never` only reports it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub reboot: RebootPolicy,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Scope {
    #[default]
    Security,
    All,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum UpdateDisruption {
    #[default]
    Drain,
    None,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum RebootPolicy {
    #[default]
    IfNeeded,
    Never,
}
