//! Observes a config on trial.

use std::time::Duration;

use hostconfig_crds::{reason::Reason, reference::Kind};

use super::{
    contact::{Contact, Proof},
    decide::{Observed, WaitsFor},
    watch::Watch,
};
use crate::{
    model::{Component, Moment, SETTLE, Stage, Trial, WATCH},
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

/// On the first node, a service gets this long to react to a change that has restarted nothing.
const REACTION_TIME: Duration = Duration::from_millis(200);

/// A config on trial, with all that bears on it.
pub struct Subject<'a> {
    pub cx: &'a Context<'a>,
    pub configs: &'a Configs,
    pub config: &'a Config,
    pub trial: &'a Trial,
    pub node: &'a Node,
    pub batches: &'a Batches,
    pub contact: &'a Contact,
    pub watch: &'a Watch,
}

impl Subject<'_> {
    /// Leaves false the facts that depend on a cause or a time, which the caller has.
    pub fn observe(&self) -> Observed {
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
        let may_confirm = !config.paused && !config.is_withdrawn && !config.needs_reboot(records);
        let [is_reachable, is_proven] =
            self.proofs().map(|proof| self.contact.check(proof, self.cx.now).is_ok());
        let is_sound =
            self.watch.is_sound_since(self.counts_from()) && self.trial.baseline.is_some();
        let harm_only = self.trial.assignment.harm_only;
        Observed {
            is_paused,
            is_changing,
            is_ready: may_confirm && is_healthy && config.is_applied(),
            is_reachable,
            is_unharmed: is_proven && is_sound,
            is_stuck: harm_only && !config.paused && self.is_stuck(),
            harm_only,
            waits_for: self.waits_for(),
            ..Observed::default()
        }
    }

    fn is_stuck(&self) -> bool {
        let Some(set) = &self.config.in_force else { return false };
        let awaits_checks = set.is_applied() && set.health.failure().is_none();
        let is_idle =
            !set.is_working() && !awaits_checks && !self.config.needs_reboot(self.cx.records);
        self.config.is_withdrawn || (set.is_guarded && is_idle)
    }

    /// A repair can cut the node off too. A restart of the agent counts, since the host may have rebooted with it.
    fn changed_at(&self) -> Moment {
        self.config.last_change_at.max(self.config.last_repair_at).max(self.node.agent_start)
    }

    /// Like [`Self::changed_at`], but without repairs and failed retries, which may never end.
    fn progressed_at(&self) -> Moment {
        self.config.last_progress_at.max(self.node.agent_start)
    }

    /// The time from which a node that works shows that the changes are harmless.
    pub fn counts_from(&self) -> Moment {
        let (trial, mut known) =
            (self.trial, self.trial.baseline.iter().flat_map(|it| it.working.keys()));
        let has_started_something = trial.has_disrupted()
            || trial.checkpoint.changed.iter().any(|id| id.kind == Kind::Service)
            || self.watch.record.restarted().next().is_some();
        let delay = match trial.assignment.goes_first {
            true if has_started_something => WATCH,
            true if known.any(|it| matches!(it, Component::Service(_))) => REACTION_TIME,
            _ => Duration::ZERO,
        };
        self.changed_at().max(self.progressed_at() + delay)
    }

    /// Returns what shows that the node is not cut off at present, and what a confirmation needs.
    pub fn proofs(&self) -> [Proof; 2] {
        let (assignment, baseline) = (&self.trial.assignment, self.trial.baseline.as_ref());
        let has_restarted_node =
            self.watch.record.restarted().any(|it| matches!(it, Component::NodeUnit(_)));
        let needs_lease = !assignment.harm_only
            || (baseline.is_some_and(|it| it.has_lease)
                && (assignment.goes_first || has_restarted_node));
        let renewed_after = needs_lease.then(|| self.progressed_at());
        let port = baseline.and_then(|it| it.open_port);
        [self.changed_at(), self.counts_from()].map(|connected_after| Proof {
            connected_after,
            renewed_after,
            port,
        })
    }

    /// When a node that has lacked proof since `unproven_since` counts as cut off.
    pub fn cut_off_at(&self, unproven_since: Moment, rolled_back_at: Moment) -> Option<Moment> {
        let end = unproven_since.max(self.progressed_at()) + self.trial.cut_off_limit().0;
        // Another trial's rollback may be about to bring the node back.
        let has_asked_since = self.contact.after(rolled_back_at + SETTLE, None).is_some();
        let end = if has_asked_since { end } else { end.max(rolled_back_at + WATCH) };
        (!self.cx.mode.is_guard()).then_some(end)
    }

    pub fn deadline(&self) -> Moment {
        let (boot_id, started) = (&self.cx.records.journal.boot_id, self.node.agent_start);
        let (within, deadline) = (self.trial.confirm_within().0, &self.trial.deadline);
        match self.cx.mode {
            // The guard only starts this early if kubelet or the runtime is down.
            Mode::Guard { .. } => deadline.end(self.trial.cut_off_limit().0, boot_id, started),
            _ => {
                deadline.end(within, boot_id, started).max(started + within.min(GRACE_AFTER_START))
            }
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
        // No other config's health check runs during a job.
        let awaits_job =
            awaits_reboot || (has_job && !self.watch.is_sound_since(self.counts_from()));
        (awaits_job || changing.any(is_held_up)).then_some(WaitsFor::Others)
    }

    pub fn finder(&self) -> Finder<'_> {
        Finder { cx: self.cx, configs: self.configs, config: self.config, queue_head: None }
    }
}
