//! `spec.rollout`: how fast a change spreads, and what holds it back.

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::selector::Selector;
use crate::{is_default, values::Duration};

/// A rollout starts with one node and doubles up to `maxUnavailable`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Rollout {
    /// How many nodes may be changing at once: a number, or a percentage of those selected. Default `10%`, and at least 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("x-kubernetes-validations" = [{
        "rule": "type(self) == int ? self >= 1 : self.matches('^(100|[1-9][0-9]?)%$')",
        "message": "must be a number from 1, or a percentage from 1% to 100%",
    }]))]
    pub max_unavailable: Option<IntOrString>,
    /// How many nodes may fail before the rollout halts. Default 0.
    #[serde(default, skip_serializing_if = "is_default")]
    pub max_failures: u32,
    /// How long a node must stay Ready before it frees its slot. Default `0s`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub min_ready: Option<Duration>,
    /// How long a node may take before it counts as failed, waits for windows excluded. Default `30m`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub progress_deadline: Option<Duration>,
    /// These nodes finish before any other starts.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub canary: Option<Selector>,
    /// How long the canaries must stay Ready before any other node starts. Default `0s`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub canary_soak: Option<Duration>,
    /// A Node label, such as `topology.kubernetes.io/zone`. Each value is finished before the next begins, in name order, with unlabelled nodes last.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 317))]
    pub topology_key: Option<String>,
    /// Conditions on other objects, which must all hold before another node is admitted or drained.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 20), extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub gates: Vec<Gate>,
    /// What a node does when a new revision fails on it: `Halt` (default) leaves it so, `RollBack` returns to the revision before. Either way the node counts as failed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub on_failure: OnFailure,
    /// With `RollBack`: how long after its last change or boot a node may take to be Ready and reach the API server. Default `5m`. Keep it well above the 10 s between kubelet's heartbeats.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub confirm_within: Option<Duration>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum OnFailure {
    #[default]
    Halt,
    RollBack,
}

impl Rollout {
    pub const DEFAULT_PROGRESS_DEADLINE: Duration = Duration::from_secs(1800);
    pub const DEFAULT_CONFIRM_WITHIN: Duration = Duration::from_secs(300);

    /// `confirmWithin`, if a failed revision is to be rolled back.
    pub fn rolls_back_after(&self) -> Option<Duration> {
        let within = self.confirm_within.unwrap_or(Self::DEFAULT_CONFIRM_WITHIN);
        (self.on_failure == OnFailure::RollBack).then_some(within)
    }

    /// `maxUnavailable` in nodes, or `None` if it is malformed.
    pub fn budget(&self, selected: usize) -> Option<usize> {
        let percent = match &self.max_unavailable {
            Some(IntOrString::Int(count)) => {
                return usize::try_from(*count).ok().filter(|count| *count >= 1);
            }
            Some(IntOrString::String(text)) => {
                (1..=100).find(|percent| *text == format!("{percent}%"))?
            }
            None => 10,
        };
        Some((selected * percent / 100).max(1))
    }
}

/// A condition that must be true of each object that it matches. With no match, or on an error, it is closed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "!(has(self.objectName) && has(self.selector))",
    "message": "set at most one of objectName and selector",
}]))]
pub struct Gate {
    /// Names the gate in status.
    #[schemars(length(min = 1, max = 255))]
    pub name: String,
    /// Of the objects, such as `ceph.rook.io/v1`. The chart's `gates.rules` must let the controller read them.
    pub api_version: String,
    /// Of the objects, such as `CephCluster`. It can't be `Secret`.
    pub kind: String,
    /// Where the objects are. Default: in any namespace.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    /// Matches the object of this name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub object_name: Option<String>,
    /// Matches the objects with these labels. With neither this nor `objectName`, all match.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub selector: Option<Selector>,
    /// CEL over `object`, such as `object.status.ceph.health == "HEALTH_OK"`. At most 1,024 bytes.
    pub expr: String,
}

impl Gate {
    pub fn group_and_version(&self) -> (&str, &str) {
        self.api_version.split_once('/').unwrap_or(("", &self.api_version))
    }
}
