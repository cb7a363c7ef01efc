use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::values::Duration;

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
}

impl HealthCheck {
    pub const DEFAULT_TIMEOUT: Duration = Duration::from_secs(120);

    /// The lowest revision format that can express the check.
    pub(crate) fn format(&self) -> u32 {
        1
    }

    pub fn id(&self) -> String {
        format!("healthCheck:{}", self.name)
    }
}
