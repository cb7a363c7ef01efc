//! A revision that is rolled back unless it is confirmed, from when it is put in force to its end.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use hostconfig_crds::{
    host_config::Rollout,
    host_state::{Assignment, ResourceReport},
    values,
};
use serde::{Deserialize, Serialize};

use super::{checkpoint::Checkpoint, time::Moment};

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Trials {
    /// By config, for the stored spec. The first release would refuse the field there.
    pub confirm_within: BTreeMap<String, values::Duration>,
    /// The same for the configs that are soaking.
    pub soaking: BTreeSet<String>,
    /// For the guard, whose templates must come to what the agent's do.
    pub node_name: String,
    pub configs: BTreeMap<String, Trial>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Trial {
    /// One that replaces it before it is confirmed takes its place, and keeps the checkpoint.
    pub assignment: Assignment,
    /// What was in force before. It has no revision if this is the config's first.
    pub previous: Assignment,
    pub stage: Stage,
    pub checkpoint: Checkpoint,
    /// The boot that `waiting_since` is of.
    pub boot_id: String,
    /// The last change or boot, or when there was last work to wait for.
    pub waiting_since: Moment,
    /// As last heard from the API server.
    pub is_drained: bool,
    /// One of its changes needed the node drained.
    pub has_disrupted: bool,
    pub reboot: RebootBack,
    pub cause: Option<ResourceReport>,
    /// By resource.
    pub not_undone: BTreeMap<String, NotUndone>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct NotUndone {
    pub why: String,
    /// Fit for status.
    pub output: Option<String>,
}

impl NotUndone {
    pub fn because(why: impl Into<String>) -> Self {
        Self { why: why.into(), output: None }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Stage {
    #[default]
    Unchanged,
    Changed,
    /// Confirmed, on a canary whose soak is not over. The guard has gone.
    Soaking,
    RollingBack,
    /// It stays so for as long as the revision is assigned, and is not retried.
    RolledBack,
}

/// Whether a rollback needs a reboot of its own.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum RebootBack {
    #[default]
    Unneeded,
    /// A change has been made that takes effect at the next boot.
    IfBooted,
    Needed,
    Requested,
    Done,
}

impl Trials {
    pub fn stage(&self, config: &str) -> Option<Stage> {
        self.configs.get(config).map(|trial| trial.stage)
    }

    pub fn is_unconfirmed(&self, config: &str) -> bool {
        matches!(self.stage(config), Some(Stage::Unchanged | Stage::Changed))
    }

    pub fn is_rolling_back(&self, config: &str) -> bool {
        self.stage(config) == Some(Stage::RollingBack)
    }

    pub fn any_has_checkpoint(&self) -> bool {
        self.guarded().next().is_some()
            || self.configs.values().any(|it| it.stage == Stage::Soaking)
    }

    /// Those that the guard is there for.
    pub fn guarded(&self) -> impl Iterator<Item = &Trial> {
        self.configs.values().filter(|it| matches!(it.stage, Stage::Changed | Stage::RollingBack))
    }
}

impl Trial {
    pub fn confirm_within(&self) -> values::Duration {
        self.assignment.confirm_within.unwrap_or(Rollout::DEFAULT_CONFIRM_WITHIN)
    }

    /// `booted` stands in for the start of a boot that the record knows nothing of.
    pub fn deadline(&self, boot_id: &str, booted: Moment) -> Moment {
        (if self.boot_id == boot_id { self.waiting_since } else { booted })
            + self.confirm_within().0
    }

    /// While the deadline is put off, how often that is recorded for the guard to see.
    pub fn heartbeat(&self) -> Duration {
        self.confirm_within().0 / 4
    }

    pub fn awaits_reboot(&self) -> bool {
        matches!(self.reboot, RebootBack::Needed | RebootBack::Requested)
    }

    pub fn booted(&mut self, boot_id: &str, at: Moment) {
        (self.boot_id, self.waiting_since) = (boot_id.to_owned(), at);
        self.reboot = match self.reboot {
            RebootBack::IfBooted => RebootBack::Needed,
            RebootBack::Requested => RebootBack::Done,
            other => other,
        };
    }
}
