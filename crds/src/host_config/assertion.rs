use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A rule that a command checks. `kubectl hostconfig audit` lists the nodes that fail it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Assertion {
    /// The name of the rule in reports.
    #[schemars(length(min = 1, max = 255))]
    pub name: String,
    /// A command that must not change the host. The rule holds if the command exits 0 within 60 s. The last
    /// lines of its output are reported.
    pub run: String,
    /// A description of the rule, for reports.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 1000))]
    pub description: Option<String>,
    /// A template expression, such as `os.family == "debian"`. If it is false, the rule is skipped.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub when: Option<String>,
    /// An expression that gives a list or a map, such as `vars.tools`. The entry is repeated for each element,
    /// which templates read as `item`. Write `tool in vars.tools` to give the element another name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub for_each: Option<String>,
    /// If true, `run` is rendered as a template. `name` and `description` are rendered with `forEach`.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub template: bool,
}

impl Assertion {
    /// The action that a plan shows for a failed assertion.
    pub const FAILS: &str = "does not hold";

    pub fn id(&self) -> String {
        format!("assertion:{}", self.name)
    }
}
