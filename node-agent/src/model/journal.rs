//! Work that is pending or under way, and what has already run. Keyed by config name, so that
//! restoring a cluster from a backup reruns nothing.

use std::collections::{BTreeMap, BTreeSet};

use hostconfig_crds::{
    reference::{Kind, ResourceId},
    resources::Disruption,
};
use serde::{Deserialize, Serialize, Serializer};

use super::problem::Problem;

#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Journal {
    /// The boot that the records of running work belong to.
    pub boot_id: String,
    #[serde(serialize_with = "without_empty")]
    pub configs: BTreeMap<String, ConfigJournal>,
    pub daemon_reload_pending: bool,
    /// We have changed sshd's config, and the running sshd has not read it yet.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub sshd_reload_pending: bool,
    /// Oneshot units that we have run in this boot. systemd forgets them.
    pub finished_oneshots: BTreeSet<String>,
    pub packages: PackageJournal,
    /// The SHA-256 of each archive member fetched so far, so that none is fetched again to compare it.
    pub members: BTreeMap<String, String>,
}

#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct ConfigJournal {
    /// Restarts, reloads and runs that a change has made due.
    pub triggers: BTreeMap<ResourceId, PendingTrigger>,
    pub scripts: BTreeMap<String, ScriptRecord>,
    /// Set from the first disruptive change until the config is Ready.
    pub disrupting: Option<Disruption>,
    /// The resources that want a reboot, and whether that is certain yet.
    pub reboot_for: BTreeMap<ResourceId, bool>,
    pub reboot: RebootStage,
    /// The last `hostconfig.dev/retry` acted on.
    pub retry: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum RebootStage {
    #[default]
    Unused,
    Requested,
    /// The one reboot of this assignment has happened.
    Spent,
}

/// Ordered so that the greater absorbs the lesser.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Trigger {
    Reload,
    Restart,
    Run,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct PendingTrigger {
    pub trigger: Trigger,
    /// Set just before it is run: the unit's invocation, or the script's job. After a crash this tells
    /// whether it did run.
    pub running_from: Option<String>,
    /// Running it has been tried, so if the unit is down, that may be our doing.
    pub attempted: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ScriptRecord {
    /// Of the text and `env`.
    pub digest: String,
    pub boot_id: String,
    pub background: bool,
    pub outcome: Outcome,
    /// No run of the script has ended well so far.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub never_succeeded: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Outcome {
    Running {
        job: String,
    },
    Succeeded,
    /// A background script, which counts as done, was ended from outside.
    Stopped,
    /// To be run again.
    Failed,
    /// Not safe to run again unasked.
    Stuck(Problem),
}

#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct PackageJournal {
    pub running: Option<PackageJob>,
    pub refresh_pending: bool,
    /// What our transactions have touched and may have left half done.
    pub touched: BTreeSet<String>,
    /// Names that are no package's own.
    pub virtual_names: BTreeSet<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PackageJob {
    pub job: String,
    pub purpose: Purpose,
    /// The declared packages that wait for it.
    pub members: BTreeSet<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Purpose {
    Refresh,
    Recover,
    Transact,
}

/// So that merely looking a config up is no reason to write.
fn without_empty<S: Serializer>(
    configs: &BTreeMap<String, ConfigJournal>,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    serializer.collect_map(configs.iter().filter(|(_, it)| **it != ConfigJournal::default()))
}

impl PendingTrigger {
    pub fn new(trigger: Trigger) -> Self {
        Self { trigger, running_from: None, attempted: false }
    }
}

impl ConfigJournal {
    /// A retry by hand allows one more reboot, and one more run of a script that is stuck.
    pub fn take_retry(&mut self, retry: Option<String>) {
        self.retry = retry;
        if self.reboot == RebootStage::Spent {
            self.reboot = RebootStage::Unused;
        }
        let stuck = self.scripts.values_mut().filter(|it| matches!(it.outcome, Outcome::Stuck(_)));
        stuck.for_each(|record| record.outcome = Outcome::Failed);
    }
}

impl Journal {
    pub fn of(&self, config: &str) -> &ConfigJournal {
        static EMPTY: std::sync::LazyLock<ConfigJournal> =
            std::sync::LazyLock::new(ConfigJournal::default);
        self.configs.get(config).unwrap_or(&EMPTY)
    }

    pub fn of_mut(&mut self, config: &str) -> &mut ConfigJournal {
        self.configs.entry(config.to_owned()).or_default()
    }

    pub fn queue(&mut self, config: &str, target: &ResourceId, trigger: Trigger) {
        let pending = self
            .of_mut(config)
            .triggers
            .entry(target.clone())
            .or_insert(PendingTrigger::new(trigger));
        *pending = PendingTrigger {
            trigger: pending.trigger.max(trigger),
            running_from: None,
            attempted: pending.attempted,
        };
    }

    /// Each running script: its config, name, record and job.
    pub fn running_scripts(
        &self,
    ) -> impl Iterator<Item = (&String, &String, &ScriptRecord, &String)> {
        self.configs.iter().flat_map(|(config, journal)| {
            journal.scripts.iter().filter_map(move |(name, record)| match &record.outcome {
                Outcome::Running { job } => Some((config, name, record, job)),
                _ => None,
            })
        })
    }

    /// Each job that was started and is not known to have ended, and whether that was in this boot.
    pub fn jobs(&self) -> impl Iterator<Item = (&String, bool)> {
        let packages = self.packages.running.iter().map(|running| (&running.job, true));
        let scripts = self.running_scripts();
        packages.chain(scripts.map(|(_, _, record, job)| (job, record.boot_id == self.boot_id)))
    }

    /// The job that all other changes wait for: a foreground script or a package transaction.
    pub fn writer(&self) -> Option<String> {
        let script = self.running_scripts().find(|(_, _, record, _)| !record.background);
        let script = script.map(|(config, name, ..)| format!("script:{name} of config {config}"));
        let transaction = |job: &PackageJob| {
            format!(
                "the package manager's work on {}",
                hostconfig_text::first_of(&Vec::from_iter(&job.members), 3)
            )
        };
        script.or_else(|| self.packages.running.as_ref().map(transaction))
    }

    /// A boot starts every unit afresh, which settles all that only a restart or reboot would.
    pub fn booted(&mut self, boot_id: &str) {
        self.boot_id = boot_id.to_owned();
        self.daemon_reload_pending = false;
        self.sshd_reload_pending = false;
        self.finished_oneshots.clear();
        self.packages.running = None;
        for config in self.configs.values_mut() {
            config.triggers.retain(|target, _| target.kind != Kind::Service);
            config.reboot_for.clear();
            if config.reboot == RebootStage::Requested {
                config.reboot = RebootStage::Spent;
            }
        }
    }
}
