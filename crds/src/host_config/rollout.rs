//! `spec.rollout`: how fast a change spreads, and what holds it back.

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{hooks::Hooks, selector::Selector};
use crate::{is_default, values::Duration};

/// A rollout starts with one node and doubles up to `maxUnavailable`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Rollout {
    /// How many nodes may change at once: a number, or a percentage of the selected nodes. Default `10%`, and
    /// at least 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("x-kubernetes-validations" = [{
        "rule": "type(self) == int ? self >= 1 : self.matches('^(100|[1-9][0-9]?)%$')",
        "message": "must be a number from 1, or a percentage from 1% to 100%",
    }]))]
    pub max_unavailable: Option<IntOrString>,
    /// How many nodes may fail before the rollout halts. Default 0.
    #[serde(default, skip_serializing_if = "is_default")]
    pub max_failures: u32,
    /// How long a node must stay Ready before the next node may take its place. Default `0s`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub min_ready: Option<Duration>,
    /// How long a node may take before it counts as failed. Time spent waiting for a maintenance window is not
    /// counted. Default `30m`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub progress_deadline: Option<Duration>,
    /// The canary nodes, which finish before any other node starts.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub canary: Option<Selector>,
    /// How long the canaries must stay Ready before any other node starts. Default `0s`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub canary_soak: Option<Duration>,
    /// The key of a Node label, such as `topology.kubernetes.io/zone`. The nodes with one value finish before
    /// the next value starts. Values go in name order, and nodes without the label go last.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 317))]
    pub topology_key: Option<String>,
    /// Conditions on other objects or on metrics, which must all hold before another node is admitted or drained.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 20), extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub gates: Vec<Gate>,
    /// Steps that run before each drain that this config asks for, and after it.
    #[serde(default, skip_serializing_if = "Hooks::is_empty")]
    pub hooks: Hooks,
    /// Settings for the drains that this config asks for. Each replaces the chart's value of the same name.
    #[serde(default, skip_serializing_if = "is_default")]
    pub drain: DrainSettings,
    /// Configs that must have finished their present spec on all their nodes before a node gets a new revision
    /// of this config. Rollbacks, `undo`, repairs and the fix for a harmed node don't wait.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 100), extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub after: Vec<EarlierConfig>,
    /// What a node does when a new revision fails on it. `Auto` (default) rolls back a change that breaks
    /// something which worked before, and retries any other failure. `RollBack` rolls back every failure, and
    /// `Halt` rolls back nothing. In each case the node counts as failed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub on_failure: OnFailure,
    /// How long a node has to be healthy again after a reboot, before the change is rolled back. With
    /// `RollBack`, this is also how long the config has to be Ready after its last change. Default `5m`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub confirm_within: Option<Duration>,
}

/// How the pods are taken off a node. A field that is not set has the chart's value.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct DrainSettings {
    /// Whether to evict pods that use an emptyDir, whose data is then lost.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub delete_empty_dir_data: Option<bool>,
    /// Whether to evict pods that have no controller to replace them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub evict_unmanaged: Option<bool>,
    /// How long the evictions may take before the drain is given up.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeout: Option<Duration>,
    /// Label selectors, such as `app=cache`, for pods that stay on the node.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 20))]
    pub skip_pods: Option<Vec<String>>,
    /// Label selectors for pods that the drain waits for, and never evicts.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 20))]
    pub wait_for_pods: Option<Vec<String>>,
}

/// A HostConfig that rolls out first.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct EarlierConfig {
    /// The name of the HostConfig.
    #[schemars(length(min = 1, max = 253))]
    pub name: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum OnFailure {
    #[default]
    Auto,
    Halt,
    RollBack,
}

impl Rollout {
    pub const DEFAULT_PROGRESS_DEADLINE: Duration = Duration::from_secs(1800);
    pub const DEFAULT_CONFIRM_WITHIN: Duration = Duration::from_secs(300);

    /// Returns `confirmWithin`, or `None` if nothing is ever rolled back.
    pub fn rolls_back_after(&self) -> Option<Duration> {
        let within = self.confirm_within.unwrap_or(Self::DEFAULT_CONFIRM_WITHIN);
        (self.on_failure != OnFailure::Halt).then_some(within)
    }

    /// Returns `maxUnavailable` as a number of nodes, or `None` if it is malformed.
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

/// A condition that every matching object must meet, or a Prometheus query. The gate is closed on an error, or
/// if no object matches.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "!(has(self.objectName) && has(self.selector))",
    "message": "set at most one of objectName and selector",
}, {
    "rule": "has(self.prometheus) ? !has(self.apiVersion) && !has(self.kind) && !has(self.expr) : has(self.apiVersion) && has(self.kind) && has(self.expr)",
    "message": "set either prometheus, or all of apiVersion, kind and expr",
}]))]
pub struct Gate {
    /// The name of the gate in status.
    #[schemars(length(min = 1, max = 255))]
    pub name: String,
    /// The objects' API version, such as `ceph.rook.io/v1`. The chart's `gates.rules` must allow reading them.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub api_version: String,
    /// The kind of the objects, such as `CephCluster`. `Secret` is not allowed.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub kind: String,
    /// The namespace of the objects. Default: all namespaces.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    /// The name of the one object to check.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub object_name: Option<String>,
    /// The labels of the objects to check. Without this and `objectName`, every object is checked.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub selector: Option<Selector>,
    /// A CEL expression of at most 1,024 bytes, such as `object.status.ceph.health == "HEALTH_OK"`.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub expr: String,
    /// A query in place of objects. The gate is open while the query has no result.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub prometheus: Option<PrometheusQuery>,
}

/// An instant query to a server with Prometheus's HTTP API.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PrometheusQuery {
    /// The server's address, such as `http://prometheus.monitoring:9090`. The chart's `gates.prometheusUrls`
    /// must list it.
    #[schemars(length(min = 1, max = 2048))]
    pub url: String,
    /// PromQL, such as `ALERTS{alertstate="firing", severity="critical"}`.
    #[schemars(length(min = 1, max = 4096))]
    pub query: String,
}

impl Gate {
    pub fn group_and_version(&self) -> (&str, &str) {
        self.api_version.split_once('/').unwrap_or(("", &self.api_version))
    }
}
