//! `HostConfig`, the one object that users write. Doc comments here are the `kubectl explain` manual.

mod assertion;
mod health_check;
mod hooks;
mod precondition;
mod rollout;
mod selector;
mod var;
mod window;

use std::collections::BTreeMap;

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::{
    assertion::Assertion,
    health_check::HealthCheck,
    hooks::{Hook, Hooks},
    precondition::Precondition,
    rollout::{DrainSettings, Gate, OnFailure, PrometheusQuery, Rollout},
    selector::{Operator, Requirement, Selector},
    var::{AddressType, Case, ListedNode, Var, VarSource, VarsSource, strings_in},
    window::{Day, Freeze, MaintenanceWindow, time_zone},
};
use crate::{
    agentless::why_no_agent,
    config_status::HostConfigStatus,
    is_default,
    kinds::with_kinds,
    resources::{self, RemovalPolicy},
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
            /// The nodes to configure. The selector must not be empty. To select every node, set `allNodes`.
            #[serde(skip_serializing_if = "Option::is_none")]
            pub node_selector: Option<Selector>,
            /// If true, every node is selected, including the control plane. Windows, Fargate and virtual-kubelet
            /// nodes can't run the agent, and are never selected.
            #[serde(default, skip_serializing_if = "is_default")]
            pub all_nodes: bool,
            /// Configs that must be Ready on a node before the node gets a new revision of this config. Repairs
            /// of drift never wait for them.
            #[serde(default, skip_serializing_if = "Vec::is_empty")]
            #[schemars(length(max = 100), extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
            pub depends_on: Vec<Dependency>,
            /// `Enforce` (default) changes hosts. `Audit` only reports what would change, but still runs
            /// `check` commands and health checks.
            #[serde(default)]
            pub mode: Mode,
            /// If true, rollouts and repairs stop. Nothing is reverted.
            #[serde(default, skip_serializing_if = "is_default")]
            pub suspend: bool,
            /// How often every resource is checked again. Watches catch most drift sooner. Default `10m`.
            #[serde(skip_serializing_if = "Option::is_none")]
            pub interval: Option<Duration>,
            /// `RevertDropped` (default) undoes what is dropped from the config, and changes nothing when the config
            /// is deleted or leaves a node. `Revert` undoes in both cases, and `Retain` in neither.
            #[serde(skip_serializing_if = "Option::is_none")]
            pub removal_policy: Option<RemovalPolicy>,
            /// YAML maps of vars, in ConfigMaps or Secrets. A later map wins, and `vars` wins over all. The values
            /// are never rendered.
            #[serde(default, skip_serializing_if = "Vec::is_empty")]
            #[schemars(length(max = 20))]
            pub vars_from: Vec<VarsSource>,
            /// Values that templates read as `vars.NAME`. A var may use the vars above it.
            #[serde(default, skip_serializing_if = "Vec::is_empty")]
            #[schemars(length(max = 200), extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
            pub vars: Vec<Var>,
            /// Commands that run before a revision changes a node. If one fails, nothing changes there, and the
            /// node counts as failed.
            #[serde(default, skip_serializing_if = "Vec::is_empty")]
            #[schemars(length(max = 100), extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
            pub preconditions: Vec<Precondition>,
            $(
                $(#[$doc])*
                #[serde(rename = $list_json, default, skip_serializing_if = "Vec::is_empty")]
                #[schemars(length(max = 1000), extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = [$key_json]))]
                pub $list: Vec<resources::$type>,
            )*
            /// Package updates for the nodes. Each round of patching freezes the pending updates into one set
            /// of versions, which rolls out like any other change.
            #[serde(skip_serializing_if = "Option::is_none")]
            pub updates: Option<Updates>,
            /// Commands that run after all resources, and after any reboot. They must pass before the node is
            /// Ready, before it is uncordoned, and before the rollout continues.
            #[serde(default, skip_serializing_if = "Vec::is_empty")]
            #[schemars(length(max = 100), extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
            pub health_checks: Vec<HealthCheck>,
            /// Rules that are only checked. A rule that fails is reported as drift, and blocks nothing.
            #[serde(default, skip_serializing_if = "Vec::is_empty")]
            #[schemars(length(max = 1000), extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
            pub assertions: Vec<Assertion>,
            /// How fast a change spreads, and when it stops.
            #[serde(default, skip_serializing_if = "is_default")]
            pub rollout: Rollout,
            /// How many revisions to keep for `kubectl hostconfig history` and `undo`, including the latest.
            /// Default 10, and at most 100.
            #[serde(skip_serializing_if = "Option::is_none")]
            #[schemars(range(min = 0, max = 100))]
            pub revision_history_limit: Option<u32>,
            /// The times at which a node may get a new revision or a revert, and at which a drain or a round of
            /// patching may start. Work that has started finishes. New nodes, repairs that need no drain,
            /// rollbacks, `undo` and the fix for a failed node don't wait. Default: at any time.
            #[serde(default, skip_serializing_if = "Vec::is_empty")]
            #[schemars(length(max = 50))]
            pub maintenance_windows: Vec<MaintenanceWindow>,
            /// Spans of days on which every window is closed. A freeze also works without `maintenanceWindows`.
            #[serde(default, skip_serializing_if = "Vec::is_empty")]
            #[schemars(length(max = 50))]
            pub freezes: Vec<Freeze>,
            /// The key of a label that is set to "true" on each Node while this config is Ready there.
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
            && why_no_agent(labels).is_none()
    }

    pub fn removal_policy(&self) -> RemovalPolicy {
        self.removal_policy.unwrap_or(RemovalPolicy::RevertDropped)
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
    /// The name of the HostConfig.
    #[schemars(length(min = 1, max = 253))]
    pub name: String,
}
