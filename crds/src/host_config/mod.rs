//! `HostConfig`, the one object that users write. Doc comments here are the `kubectl explain` manual.

mod assertion;
mod rollout;
mod selector;
mod window;

use std::collections::BTreeMap;

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::{
    assertion::Assertion,
    rollout::{Gate, OnFailure, Rollout},
    selector::{Operator, Requirement, Selector},
    window::{Day, MaintenanceWindow, time_zone},
};
use crate::{
    config_status::HostConfigStatus,
    is_default,
    kinds::with_kinds,
    resources::{self, KeyRef, RemovalPolicy},
    updates::Updates,
    values::Duration,
};

macro_rules! host_config_spec {
    ($(
        $(#[$doc:meta])*
        $kind:ident($type:ident) in $list:ident $list_json:tt by $key:ident $key_json:tt;
    )*) => {
        /// What the selected nodes should have, and how changes reach them.
        #[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
        #[kube(
            group = "hostconfig.dev",
            version = "v1alpha1",
            kind = "HostConfig",
            shortname = "hc",
            status = "HostConfigStatus",
            derive = "PartialEq",
            doc = "Packages, files, services and scripts to keep converged on the selected nodes.",
            printcolumn(name = "Mode", type_ = "string", json_path = ".spec.mode", priority = "1"),
            printcolumn(
                name = "Ready",
                type_ = "string",
                json_path = ".status.conditions[?(@.type==\"Ready\")].status"
            ),
            printcolumn(name = "Nodes", type_ = "string", json_path = ".status.summary"),
            printcolumn(
                name = "Reason",
                type_ = "string",
                json_path = ".status.conditions[?(@.type==\"Ready\")].reason"
            ),
            printcolumn(name = "Drifted", type_ = "integer", json_path = ".status.nodes.drifted"),
            printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"),
            printcolumn(
                name = "Revision",
                type_ = "string",
                json_path = ".status.updateRevision",
                priority = "1"
            ),
            printcolumn(
                name = "Message",
                type_ = "string",
                json_path = ".status.conditions[?(@.type==\"Ready\")].message"
            )
        )]
        #[serde(rename_all = "camelCase", deny_unknown_fields)]
        #[schemars(extend("x-kubernetes-validations" = [{
            "rule": "has(self.nodeSelector) != (has(self.allNodes) && self.allNodes)",
            "message": "set exactly one of nodeSelector and allNodes: true",
        }]))]
        pub struct HostConfigSpec {
            /// The nodes to configure. It must not be empty; for every node set `allNodes` instead.
            #[serde(skip_serializing_if = "Option::is_none")]
            pub node_selector: Option<Selector>,
            /// Selects every node, control plane included.
            #[serde(default, skip_serializing_if = "is_default")]
            pub all_nodes: bool,
            /// Configs that must be Ready on a node before this one gets a new revision there. Repair never waits for them.
            #[serde(default, skip_serializing_if = "Vec::is_empty")]
            #[schemars(length(max = 100), extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
            pub depends_on: Vec<Dependency>,
            /// `Enforce` (default) changes hosts. `Audit` only reports what would change, though it runs `check` and health checks.
            #[serde(default)]
            pub mode: Mode,
            /// Stops rolling out and repairing. Nothing is reverted.
            #[serde(default, skip_serializing_if = "is_default")]
            pub suspend: bool,
            /// How often everything is rechecked, behind the watches that catch drift as it happens. Default `10m`.
            #[serde(skip_serializing_if = "Option::is_none")]
            pub interval: Option<Duration>,
            /// What becomes of a resource that a node is not asked for any more: `Retain` (default) leaves it, `Revert` undoes it.
            #[serde(default, skip_serializing_if = "is_default")]
            pub removal_policy: RemovalPolicy,
            /// Values for templates, seen as `vars.NAME`. Each may use those before it.
            #[serde(default, skip_serializing_if = "Vec::is_empty")]
            #[schemars(length(max = 200), extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
            pub vars: Vec<Var>,
            $(
                $(#[$doc])*
                #[serde(rename = $list_json, default, skip_serializing_if = "Vec::is_empty")]
                #[schemars(length(max = 1000), extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = [$key_json]))]
                pub $list: Vec<resources::$type>,
            )*
            /// Patches the nodes: each round freezes what is pending into one set of versions, which rolls out as any change does.
            #[serde(skip_serializing_if = "Option::is_none")]
            pub updates: Option<Updates>,
            /// Commands run last, and after any reboot. They gate Ready, the uncordon and the rollout.
            #[serde(default, skip_serializing_if = "Vec::is_empty")]
            #[schemars(length(max = 100), extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
            pub health_checks: Vec<HealthCheck>,
            /// Rules that change nothing. One that fails is reported as drift, and blocks nothing.
            #[serde(default, skip_serializing_if = "Vec::is_empty")]
            #[schemars(length(max = 1000), extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
            pub assertions: Vec<Assertion>,
            /// How fast a change spreads, and when it stops.
            #[serde(default, skip_serializing_if = "is_default")]
            pub rollout: Rollout,
            /// How many revisions to keep for `kubectl hostconfig history` and `undo`, the latest included. Default 10, and at most 100.
            #[serde(skip_serializing_if = "Option::is_none")]
            #[schemars(range(min = 0, max = 100))]
            pub revision_history_limit: Option<u32>,
            /// When a drain may start. Work under way finishes. Default: at any time.
            #[serde(default, skip_serializing_if = "Vec::is_empty")]
            #[schemars(length(max = 50))]
            pub maintenance_windows: Vec<MaintenanceWindow>,
            /// A label key, set to "true" on each Node while this config is Ready there.
            #[serde(skip_serializing_if = "Option::is_none")]
            #[schemars(length(min = 1, max = 317))]
            pub ready_label: Option<String>,
        }
    };
}
with_kinds!(host_config_spec);

impl HostConfigSpec {
    pub const DEFAULT_INTERVAL: Duration = Duration::from_secs(600);
    pub const DEFAULT_HISTORY_LIMIT: u32 = 10;
    pub const MAX_HISTORY_LIMIT: u32 = 100;

    pub fn selects(&self, labels: &BTreeMap<String, String>) -> bool {
        self.node_selector.as_ref().map_or(self.all_nodes, |selector| selector.matches(labels))
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum Mode {
    #[default]
    Enforce,
    Audit,
}

/// Another HostConfig.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Dependency {
    /// Its name.
    #[schemars(length(min = 1, max = 253))]
    pub name: String,
}

/// A template value.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "[has(self.value), has(self.valueFrom), has(self.cases)].exists_one(set, set)",
    "message": "set exactly one of value, valueFrom and cases",
}]))]
pub struct Var {
    /// Letters, digits and `_`, not starting with a digit.
    #[schemars(length(max = 255), regex(pattern = "^[A-Za-z_][A-Za-z0-9_]*$"))]
    pub name: String,
    /// The value. Rendered as a template.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub value: Option<String>,
    /// Takes the value from a ConfigMap, a Secret or the Node.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub value_from: Option<VarSource>,
    /// Alternatives; the first whose `when` holds wins. If none does, the var is undefined.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(min = 1, max = 100))]
    pub cases: Vec<Case>,
}

/// Where a var comes from: exactly one source, and optionally a default.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "[has(self.configMapKeyRef), has(self.secretKeyRef), has(self.nodeLabel), has(self.nodeAnnotation), has(self.nodeAddress)].exists_one(set, set)",
    "message": "set exactly one of configMapKeyRef, secretKeyRef, nodeLabel, nodeAnnotation and nodeAddress",
}]))]
pub struct VarSource {
    /// A key of a ConfigMap in the operator's namespace.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub config_map_key_ref: Option<KeyRef>,
    /// A key of a Secret in the operator's namespace. Whatever uses the var counts as Secret-fed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub secret_key_ref: Option<KeyRef>,
    /// The key of a label on the Node.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node_label: Option<String>,
    /// The key of an annotation on the Node.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node_annotation: Option<String>,
    /// The Node's first address of this type, such as `InternalIP`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node_address: Option<AddressType>,
    /// The value where the source is missing.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub default: Option<String>,
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
pub enum AddressType {
    InternalIP,
    ExternalIP,
    InternalDNS,
    ExternalDNS,
    Hostname,
}

/// One alternative for a var.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Case {
    /// A template expression. Left out, the case always matches.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub when: Option<String>,
    /// The value. Rendered as a template.
    pub value: String,
}

/// A command that tells whether the node works.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct HealthCheck {
    /// Names the check in status.
    #[schemars(length(min = 1, max = 255))]
    pub name: String,
    /// The command, which changes nothing. Exit 0 means healthy.
    pub run: String,
    /// How long it is retried before it counts as failing. Default `2m`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeout: Option<Duration>,
}

impl HealthCheck {
    pub const DEFAULT_TIMEOUT: Duration = Duration::from_secs(120);

    /// As a report names it.
    pub fn id(&self) -> String {
        format!("healthCheck:{}", self.name)
    }
}
