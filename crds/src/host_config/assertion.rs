//! Rules that are only checked.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A rule that a command checks. `kubectl hostconfig audit` lists the nodes that fail it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Assertion {
    /// Names the rule in reports.
    #[schemars(length(min = 1, max = 255))]
    pub name: String,
    /// The command, which changes nothing. The rule holds if it exits 0 within 60 s. Its last lines of output say what was found.
    pub run: String,
    /// What the rule wants, in words.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 1000))]
    pub description: Option<String>,
    /// A template expression, such as `os.family == "debian"`. False skips the rule.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub when: Option<String>,
}

impl Assertion {
    /// Its action in a plan.
    pub const FAILS: &str = "does not hold";

    /// As a report names it.
    pub fn id(&self) -> String {
        format!("assertion:{}", self.name)
    }
}
