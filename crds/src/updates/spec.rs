use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{is_default, resources::KeyRef};

/// Which package updates the nodes install, and when.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Updates {
    /// `Security` (default) installs security updates and their dependencies. `All` installs every update.
    #[serde(default, skip_serializing_if = "is_default")]
    pub scope: Scope,
    /// The names of packages to skip. `*` and `?` are wildcards.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 100))]
    pub exclude: Vec<String>,
    /// Packages to update even if they are held, pinned, or part of Kubernetes or the container runtime.
    /// `exclude` takes precedence.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 100))]
    pub include: Vec<String>,
    /// When a round of patching starts, as five cron fields such as `"0 2 * * SAT"`. By default, only
    /// `kubectl hostconfig patch` starts a round.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 255))]
    pub schedule: Option<String>,
    /// The IANA time zone of `schedule`, such as `Europe/Berlin`. Default `UTC`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 64))]
    pub time_zone: Option<String>,
    /// `Drain` (default) drains a node before its packages are upgraded, and `None` doesn't. A node is always
    /// drained before a reboot.
    #[serde(default, skip_serializing_if = "is_default")]
    pub disruption: UpdateDisruption,
    /// `IfNeeded` (default) reboots a node whenever the host needs a reboot, even after an update by another
    /// tool. `Never` only reports the need.
    #[serde(default, skip_serializing_if = "is_default")]
    pub reboot: RebootPolicy,
    /// Takes the versions from a ConfigMap, and not from a round. `kubectl hostconfig updates --export` prints
    /// such a set in another cluster.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub set_from: Option<SetSource>,
}

/// Where a frozen set of package versions comes from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct SetSource {
    /// A key of a ConfigMap in the operator's namespace.
    pub config_map_key_ref: KeyRef,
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

impl Updates {
    pub fn set_source(&self) -> Option<&KeyRef> {
        self.set_from.as_ref().map(|source| &source.config_map_key_ref)
    }
}
