//! Observes a config on trial, and puts the cause of its rollback into words.

use std::time::Duration;

use hostconfig_crds::{host_state::ResourceReport, reason::Reason};

use super::{
    contact::Contact,
    decide::{Observed, WaitsFor},
};
use crate::{
    model::{Moment, Stage, Trial},
    plan::{
        configs::{Config, Configs, ResourceState, Status},
        context::Context,
        converge::Batches,
        findings::Finder,
        mode::Mode,
        node::Node,
    },
};

/// The resource that a cause names if no declared resource is at fault.
pub const NODE: &str = "node";
/// However late an agent starts, it gets this long to check everything and confirm the revision.
const GRACE_AFTER_START: Duration = Duration::from_secs(30);

/// A config on trial, with all that bears on it.
pub struct Subject<'a> {
    pub cx: &'a Context<'a>,
    pub configs: &'a Configs,
    pub config: &'a Config,
    pub trial: &'a Trial,
    pub node: &'a Node,
    pub batches: &'a Batches,
    pub contact: &'a Contact,
}

impl Subject<'_> {
    /// `is_overdue` and `lacks_drain` are left false, since working them out sets timers or asks questions.
    pub fn observe(&self, has_failed: bool) -> Observed {
        let (config, records) = (self.config, &*self.cx.records);
        let is_healthy = config.in_force.as_ref().is_some_and(|set| set.health.has_passed());
        let (is_paused, is_changing) = match self.trial.stage() {
            Stage::Soaking => (
                config.paused,
                self.node.jobs.has_exclusive(records) || self.batches.is_committing(),
            ),
            // The guard pauses every config until it rolls that config back, so `config.paused` can't be used here.
            _ => (config.assignment.suspend || self.node.pauses(&config.name), self.is_changing()),
        };
        Observed {
            is_paused,
            is_changing,
            has_failed,
            is_ready: self.may_confirm() && is_healthy && config.is_applied(),
            is_reachable: self.contact.proves_reachable(self.changed_at(), self.cx.now).is_ok(),
            waits_for: self.waits_for(),
            ..Observed::default()
        }
    }

    pub fn may_confirm(&self) -> bool {
        !self.config.paused
            && !self.config.is_withdrawn
            && !self.config.needs_reboot(self.cx.records)
    }

    /// A repair can cut the node off too. A restart of the agent counts, since the host may have rebooted with it.
    pub fn changed_at(&self) -> Moment {
        self.config.last_change_at.max(self.config.last_repair_at).max(self.node.agent_start)
    }

    pub fn deadline(&self) -> Moment {
        let (within, started) = (self.trial.confirm_within().0, self.node.agent_start);
        let end = self.trial.deadline.end(within, &self.cx.records.journal.boot_id, started);
        match self.cx.mode {
            Mode::Guard { .. } => end,
            _ => end.max(started + within.min(GRACE_AFTER_START)),
        }
    }

    /// Whether a script, a package transaction or a commit of the config's own is under way.
    fn is_changing(&self) -> bool {
        let (config, journal) = (self.config, &self.cx.records.journal);
        let mut scripts = journal.running_scripts();
        // A package that waits for another config's transaction is `Queued`. After a restart it is `Pending` at first.
        let is_in_transaction = |it: &ResourceState| {
            it.traits().transacts
                && (it.waits_for(Reason::Applying) || it.status == Status::Pending)
        };
        scripts.any(|(name, _, record, _)| **name == *config.name && !record.background)
            || (journal.packages.running.is_some()
                && config.resources().iter().any(is_in_transaction))
            || self.batches.is_committing_for(config)
    }

    fn waits_for(&self) -> Option<WaitsFor> {
        let (config, records) = (self.config, &*self.cx.records);
        let has_job = self.node.jobs.has_exclusive(records);
        // A new agent checks everything again. That must not count, or an agent that keeps crashing would never roll back.
        let has_made_changes = config.last_change_at >= self.node.agent_start;
        let is_own_work = |it: &ResourceState| {
            let is_ahead = it.status == Status::Pending && it.failure.is_none() && !it.yields();
            let is_new_work = has_made_changes || !it.has_been_reached(records, &config.name);
            it.waits_for(Reason::Applying)
                || (is_ahead && config.is_walking() && is_new_work && !has_job)
        };
        let is_held_up = |it: &ResourceState| {
            it.waits_for(Reason::WaitingForPackageLock)
                || (it.traits().asks_for_drain_in_force && it.waits_for(Reason::WaitingForDrain))
                || (has_job && (it.waits_for(Reason::Queued) || it.status == Status::Pending))
        };
        let mut changing = config.resources().iter().filter(|it| !it.is_repair());
        if changing.clone().any(is_own_work) {
            return Some(WaitsFor::OwnWork);
        }
        let awaits_reboot = has_job && config.needs_reboot(records);
        (awaits_reboot || changing.any(is_held_up)).then_some(WaitsFor::Others)
    }

    fn finder(&self) -> Finder<'_> {
        Finder { cx: self.cx, configs: self.configs, config: self.config, queue_head: None }
    }

    /// Returns why the revision counts as failed, if it does.
    pub fn failure(&self) -> Option<ResourceReport> {
        if self.config.is_withdrawn {
            let message = "the config was taken off the node before this revision was confirmed";
            return Some(of_node(Reason::Unconfirmed, message.to_owned()));
        }
        let (reason, cause) = match (self.finder().first_failure(), self.node.reboot.problem()) {
            (Some(finding), _) => (finding.reason, finding.report),
            (None, Some(problem)) if self.config.needs_reboot(self.cx.records) => {
                (problem.reason, of_node(problem.reason, problem.to_string()))
            }
            _ => return None,
        };
        // If nothing has been changed yet, the revision may as well keep trying until there is room.
        (reason != Reason::DiskFull || self.trial.stage() != Stage::Unchanged).then_some(cause)
    }

    /// Returns why the revision has not been confirmed by its deadline.
    pub fn why_overdue(&self) -> ResourceReport {
        let late =
            |why: &str| format!("not confirmed within {}: {why}", self.trial.confirm_within());
        let because = |why: &str| of_node(Reason::Unconfirmed, late(why));
        if self.cx.mode.is_guard() {
            return because(
                "no agent was running to confirm it, so the guard on the host rolled it back",
            );
        }
        // The node's health check can't pass without the API server, so a failed connection is the better cause.
        let is_cut_off = self.contact.has_failed_after(self.changed_at());
        match self.finder().first_unready().filter(|it| it.report.resource != NODE || !is_cut_off) {
            Some(mut found) => {
                if matches!(
                    found.reason,
                    Reason::Applying | Reason::Settling | Reason::HealthChecking
                ) {
                    found.report.reason = Reason::Unconfirmed.as_str().to_owned();
                }
                ResourceReport { message: late(&found.report.message), ..found.report }
            }
            None if self.config.needs_reboot(self.cx.records) => {
                because("the node has yet to reboot")
            }
            None => {
                let missing = self.contact.proves_reachable(self.changed_at(), self.cx.now).err();
                because(missing.as_deref().unwrap_or("its health checks have not passed"))
            }
        }
    }
}

fn of_node(reason: Reason, message: String) -> ResourceReport {
    let (resource, reason) = (NODE.to_owned(), reason.as_str().to_owned());
    ResourceReport { resource, reason, message, ..ResourceReport::default() }
}
