//! The hooks that are still to run for a node's drain, and the result of one.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{host_config::Hook, is_default};

/// A copy of one of a config's hooks, which outlasts that config.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct QueuedHook {
    /// The HostConfig's name.
    pub config: String,
    /// `BeforeDrain` or `AfterUncordon`.
    pub stage: HookStage,
    /// The hook, as the config has declared it.
    pub hook: Hook,
    /// True for an `afterUncordon` hook that is dropped with the drain, since no `beforeDrain` of its config has begun.
    #[serde(default, skip_serializing_if = "is_default")]
    pub optional: bool,
    /// The run that is under way. Only one hook of a node has a run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub running: Option<HookRun>,
    /// The last run, if it has failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failed: Option<HookFailure>,
}

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
pub enum HookStage {
    #[default]
    BeforeDrain,
    AfterUncordon,
}

/// A run of a hook that has been started, and has not ended yet.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct HookRun {
    /// An id that is new for each run on this node.
    pub id: String,
    /// When the controller asked for the run.
    pub started_at: Time,
}

/// The failures of a hook in a row.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct HookFailure {
    /// Why the last run has failed.
    pub message: String,
    /// How many runs have failed.
    pub count: u32,
    /// When the hook is run again.
    pub retry_at: Time,
}

/// How a run of a hook has ended.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct HookReport {
    /// The id of the run.
    pub id: String,
    /// Why the run has failed. Left out if it has succeeded.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failure: Option<String>,
}

impl QueuedHook {
    pub fn is_before_drain(&self) -> bool {
        self.stage == HookStage::BeforeDrain
    }

    /// Names the hook in a message, as in `the beforeDrain hook noout of config ceph`.
    pub fn describe(&self) -> String {
        let list = if self.is_before_drain() { "beforeDrain" } else { "afterUncordon" };
        format!("the {list} hook {} of config {}", self.hook.name, self.config)
    }
}
