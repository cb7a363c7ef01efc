use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{is_default, resources::EnvVar, values::Duration};

/// A command that tells whether the node works.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct HealthCheck {
    /// The name of the check in status.
    #[schemars(length(min = 1, max = 255))]
    pub name: String,
    /// A command that must not change the host. Exit code 0 means healthy.
    pub run: String,
    /// How long the command is retried before the check fails. Default `2m`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeout: Option<Duration>,
    /// A template expression, such as `os.family == "debian"`. If it is false, the check is skipped.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub when: Option<String>,
    /// Environment variables for `run`. If a Secret feeds the check, its output is withheld.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 100), extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub env: Vec<EnvVar>,
    /// If true, `run` is rendered as a Jinja template.
    #[serde(default, skip_serializing_if = "is_default")]
    pub template: bool,
}

impl HealthCheck {
    pub const DEFAULT_TIMEOUT: Duration = Duration::from_secs(120);

    /// The lowest revision format that can express the check.
    pub(crate) fn format(&self) -> u32 {
        if self.when.is_some() || !self.env.is_empty() || self.template { 3 } else { 1 }
    }

    pub fn id(&self) -> String {
        format!("healthCheck:{}", self.name)
    }
}
