//! `spec.rollout.hooks`: steps before a drain, and after the node is back in service.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::values::Duration;

/// Steps around each drain that this config asks for. They run one at a time, in order.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Hooks {
    /// Steps that run before the node is cordoned. A failure stops the drain, which is tried again later.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 10), extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub before_drain: Vec<Hook>,
    /// Steps that run once the drain is over, even if it has failed. Each is tried until it succeeds, and the
    /// node counts as drained until then.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 10), extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub after_uncordon: Vec<Hook>,
}

/// A script on the node, or a Job. Either gets the node's name in `NODE_NAME`, and must be safe to run twice.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "has(self.run) != has(self.cronJob)",
    "message": "set exactly one of run and cronJob",
}]))]
pub struct Hook {
    /// The name of the hook in status.
    #[schemars(length(min = 1, max = 255))]
    pub name: String,
    /// A script of at most 16 KiB, which runs as root on the node. It is no template.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 16384))]
    pub run: Option<String>,
    /// The name of a suspended CronJob in the operator's namespace. A Job is made from its template.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cron_job: Option<String>,
    /// How long one run may take. Default `10m`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeout: Option<Duration>,
}

impl Hooks {
    pub fn is_empty(&self) -> bool {
        self.before_drain.is_empty() && self.after_uncordon.is_empty()
    }
}

impl Hook {
    pub const MAX_SCRIPT_BYTES: usize = 16 << 10;

    pub fn timeout(&self) -> Duration {
        self.timeout.unwrap_or(Duration::from_secs(600))
    }
}
