use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A command that must succeed before a revision changes a node.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Precondition {
    /// The name of the precondition in status.
    #[schemars(length(min = 1, max = 255))]
    pub name: String,
    /// A command that must not change the host. The precondition holds if the command exits 0 within 60 s.
    pub run: String,
    /// What the node must have, for the message of a failure.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 1000))]
    pub description: Option<String>,
    /// A template expression, such as `os.family == "debian"`. If it is false, the precondition is skipped.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub when: Option<String>,
    /// If true, `run` is rendered as a Jinja template. It can't use a Secret.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub template: bool,
}

impl Precondition {
    pub fn id(&self) -> String {
        format!("precondition:{}", self.name)
    }

    /// Describes what the node must have.
    pub fn wanted(&self) -> &str {
        self.description.as_deref().unwrap_or("a command that exits 0")
    }
}
