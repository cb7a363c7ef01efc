//! Work that is pending or under way, and the scripts that have run. The records are keyed by config name, so
//! that restoring a cluster from a backup reruns nothing.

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
    /// The oneshot units that we have run in this boot. systemd does not remember them.
    pub finished_oneshots: BTreeSet<String>,
    pub packages: PackageJournal,
    /// The SHA-256 of each archive member that has been fetched, so that a file can be checked without a
    /// download.
    pub members: BTreeMap<String, String>,
}

#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct ConfigJournal {
    /// Restarts, reloads and runs that a change has made due.
    pub triggers: BTreeMap<ResourceId, PendingTrigger>,
    pub scripts: BTreeMap<String, ScriptRecord>,
    /// The disruption under way, from the first disruptive change until the config is Ready.
    pub disrupting: Option<Disruption>,
    /// The resources that need a reboot, each with whether that need is certain yet.
    pub reboot_for: BTreeMap<ResourceId, bool>,
    pub reboot: RebootStage,
    /// The last value of the `hostconfig.dev/retry` annotation that the agent has acted on.
    pub retry: Option<String>,
    /// A digest of the revision that has last begun to apply, if that revision has preconditions.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub begun: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum RebootStage {
    #[default]
    Unused,
    Requested,
    /// The assignment has had its one reboot.
    Spent,
}

/// The variants are ordered so that a greater trigger makes a lesser one unnecessary.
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
    /// The unit's invocation ID or the script's job, recorded just before the trigger runs. After a crash,
    /// this tells whether the trigger did run.
    pub running_from: Option<String>,
    /// We have tried to run the trigger, so we may be the reason if the unit is down.
    pub attempted: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ScriptRecord {
    /// A digest of the script's text and `env`.
    pub digest: String,
    pub boot_id: String,
    pub background: bool,
    pub outcome: Outcome,
    /// Every run of the script so far has failed or timed out.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub never_succeeded: bool,
    /// This is only kept for a script that has `retries`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub attempts: Option<Attempts>,
}

/// The runs of a script since it last worked.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Attempts {
    /// A digest of the resources of the revision that the runs were for.
    pub revision: String,
    pub count: u32,
    pub limit: u32,
    /// Why the last run that was allowed has failed.
    pub failure: Option<Problem>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Outcome {
    Running {
        job: String,
    },
    Succeeded,
    /// A background script was stopped from outside. It counts as done.
    Stopped,
    /// The script has failed, and will run again.
    Failed,
    /// The script must not run again until the user asks for a retry.
    Stuck(Problem),
}

#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct PackageJournal {
    pub running: Option<PackageJob>,
    pub refresh_pending: bool,
    /// The packages that our transactions have touched, and may have left half configured.
    pub touched: BTreeSet<String>,
    /// The declared names that are only provided by other packages.
    pub virtual_names: BTreeSet<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PackageJob {
    pub job: String,
    pub purpose: Purpose,
    /// The declared packages that wait for the job.
    pub members: BTreeSet<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Purpose {
    Refresh,
    Recover,
    Transact,
    /// Restarting the services that use files which a transaction has replaced.
    Restart,
}

/// Leaves out empty journals, so that looking a config up causes no write.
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

impl Attempts {
    pub fn are_used_up(&self) -> bool {
        self.count >= self.limit
    }
}

impl ConfigJournal {
    /// A retry by the user allows one more reboot, and one more run of each stuck script, and all of each
    /// script's `retries` again.
    pub fn take_retry(&mut self, retry: Option<String>) {
        self.retry = retry;
        if self.reboot == RebootStage::Spent {
            self.reboot = RebootStage::Unused;
        }
        let stuck = self.scripts.values_mut().filter(|it| matches!(it.outcome, Outcome::Stuck(_)));
        stuck.for_each(|record| record.outcome = Outcome::Failed);
        self.forget_attempts();
    }

    pub fn forget_attempts(&mut self) {
        self.scripts.values_mut().for_each(|record| record.attempts = None);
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
        let entry = self.of_mut(config).triggers.entry(target.clone());
        let pending = entry.or_insert(PendingTrigger::new(trigger));
        pending.trigger = pending.trigger.max(trigger);
        pending.running_from = None;
    }

    /// Lists the config, name, record and job of each running script.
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

    /// Lists the jobs that are not known to have ended, each with whether it was started in this boot.
    pub fn jobs(&self) -> impl Iterator<Item = (&String, bool)> {
        let packages = self.packages.running.iter().map(|running| (&running.job, true));
        let scripts = self.running_scripts();
        packages.chain(scripts.map(|(_, _, record, job)| (job, record.boot_id == self.boot_id)))
    }

    /// Describes the job that all other changes wait for: a foreground script or a package transaction.
    pub fn exclusive_job(&self) -> Option<String> {
        if let Some((config, name, ..)) = self.running_scripts().find(|it| !it.2.background) {
            return Some(format!("script:{name} of config {config}"));
        }
        let members = Vec::from_iter(&self.packages.running.as_ref()?.members);
        Some(format!("the package manager's work on {}", hostconfig_text::first_of(&members, 3)))
    }

    /// Records a new boot. A boot starts every unit afresh, so no restart, reload or reboot is pending after
    /// it.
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
