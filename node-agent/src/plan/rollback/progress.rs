//! Takes one trial from its first change to its confirmation, or to the start of its rollback.

use std::time::Duration;

use hostconfig_crds::host_state::ResourceReport;

use super::{
    blame::Cause,
    contact::Contact,
    decide::{Decision, WaitsFor, decide},
    execute, network,
    observe::{NODE, Subject},
    watch::Watch,
};
use crate::{
    model::{Component, Event, Moment, Stage, WATCH},
    plan::{
        configs::{Config, Configs, Status, record_history},
        context::{Context, WorkHandle},
        converge::Batches,
        effect::Work,
        node::Node,
    },
};

/// While a revision is still being applied, the API server is asked at most this often.
const ASK_DURING_WORK: Duration = Duration::from_secs(5);
/// The watch after a confirmation goes on for this much longer while a service is neither Ready nor failed.
const LATE_PATIENCE: Duration = Duration::from_secs(60);

/// What this process knows of a config's trial, beyond the records.
#[derive(Default)]
pub struct Progress {
    pub watch: Watch,
    /// The last decision was to extend the deadline.
    is_extended: bool,
    /// Since when the node has lacked proof that it is part of the cluster.
    pub unproven_since: Option<Moment>,
    confirmed_at: Moment,
    /// The reading of the journal that comes before a rollback, and the cause of that rollback.
    pub diagnosis: Option<(WorkHandle, Cause)>,
    /// What doesn't work as it did before the change.
    pub trouble: Option<ResourceReport>,
    pub needs_drain: bool,
    pub has_released_reserve: bool,
    pub network: network::Restoring,
    pub is_ending: bool,
    pub rolled_back_at: Moment,
}

/// What all trials of the node share during a review.
pub struct Shared<'a> {
    pub batches: &'a Batches,
    pub contact: &'a mut Contact,
    /// When the last rollback on the node ended.
    pub rolled_back_at: Moment,
}

impl Progress {
    pub fn after_rollback(now: Moment) -> Self {
        let mut watch = Watch::default();
        watch.restart_at(now);
        Self { watch, is_ending: true, rolled_back_at: now, ..Self::default() }
    }

    /// Confirms, fails or extends the trial, and returns the decision.
    pub fn review(
        &mut self,
        cx: &mut Context,
        configs: &mut Configs,
        node: &mut Node,
        shared: Shared,
        name: &str,
    ) -> Decision {
        let (now, config) = (cx.now.moment, &configs[name]);
        let Some(trial) = cx.records.trials.get(name) else { return Decision::Wait };
        let (stage, has_baseline) = (trial.stage(), trial.baseline.is_some());
        if stage == Stage::Changed {
            // What was seen before the latest change, job or rollback on the node says nothing of the present.
            let disturbed_at = shared.rolled_back_at.max(node.jobs.exclusive_ended_at());
            self.watch.restart_at(config.last_progress_at.max(node.agent_start).max(disturbed_at));
        }
        let (batches, contact, watch) = (shared.batches, &*shared.contact, &self.watch);
        let subject = Subject { cx, configs, config, trial, node, batches, contact, watch };
        let mut observed = subject.observe();
        let waits_for_itself = observed.is_changing || observed.is_paused;
        self.unproven_since = match stage {
            Stage::Changed if !observed.is_reachable && !waits_for_itself => {
                self.unproven_since.or(Some(now))
            }
            _ => None,
        };
        let cut_off_at =
            self.unproven_since.and_then(|it| subject.cut_off_at(it, shared.rolled_back_at));
        let deadline = subject.deadline();
        observed.is_cut_off = cut_off_at.is_some_and(|time| time <= now);
        observed.is_overdue = deadline <= now && !self.is_extended;
        let failure = subject.failure(observed.waits_for == Some(WaitsFor::OwnWork));
        let lateness = (observed.is_cut_off || observed.is_overdue)
            .then(|| subject.why_late(observed.is_cut_off));
        observed.has_failed = failure.is_some();
        let shared_harm = failure.iter().chain(&lateness).next();
        let shared_harm = shared_harm.filter(|it| it.component.is_some() || it.is_network);
        observed.is_changing |= shared_harm.is_some_and(|it| subject.defers(it.component.as_ref()));
        if self.diagnosis.is_some() {
            (observed.is_changing, observed.is_ready, observed.is_stuck) = (true, false, false);
        }
        self.trouble = subject.trouble();
        let (counts_from, [so_far, whole]) = (subject.counts_from(), subject.proofs());
        let is_late_watch = stage == Stage::Soaking && !config.assignment.soaking;
        let has_unready = is_late_watch && subject.unready_services().next().is_some();
        // In its soak the node is serving again, so a change that took a drain takes another one to undo.
        self.needs_drain = stage == Stage::Soaking && failure.is_some() && trial.has_disrupted();
        observed.lacks_drain = self.needs_drain && !node.is_drained_for(cx, config);

        let decision = decide(stage, observed);
        self.extend_deadline(cx, name, decision == Decision::ExtendDeadline);
        let cause = match decision {
            Decision::RollBackFailed => failure,
            Decision::RollBackOverdue => lateness,
            _ => None,
        };
        if let Some(cause) = cause {
            self.roll_back(cx, &mut configs[name], cause, stage);
        } else if matches!(decision, Decision::Confirm | Decision::Rest) {
            self.accept(cx, &mut configs[name], stage, decision);
        } else if stage == Stage::Changed && !waits_for_itself && !cx.mode.is_guard() {
            if observed.waits_for != Some(WaitsFor::OwnWork) {
                shared.contact.seek(cx, so_far);
                shared.contact.seek(cx, whole);
                if has_baseline {
                    self.watch.advance(cx, configs, node, name, counts_from);
                }
            } else if self.unproven_since.is_some_and(|it| !cx.is_before(it + ASK_DURING_WORK)) {
                shared.contact.seek(cx, so_far);
            }
            cut_off_at.into_iter().for_each(|time| _ = cx.is_before(time));
        } else if is_late_watch && !self.needs_drain {
            let patience = if has_unready { LATE_PATIENCE } else { Duration::ZERO };
            if !cx.is_before(self.confirmed_at + WATCH + patience) {
                cx.records.trials.edit().handle(name, Event::SoakOver);
                cx.request_garbage_collection();
            }
        }
        if stage == Stage::Changed && decision == Decision::Wait {
            cx.is_before(deadline);
        }
        decision
    }

    fn roll_back(&mut self, cx: &mut Context, config: &mut Config, cause: Cause, stage: Stage) {
        let service = match &cause.component {
            Some(Component::Service(unit)) if cause.report.output.is_none() => Some(unit.clone()),
            _ => None,
        };
        // The rollback restarts the units, so their state and output are read first.
        if service.is_some() || (cause.report.resource == NODE && stage != Stage::Soaking) {
            let work = service.map_or(Work::Diagnose, Work::ReadJournal);
            self.diagnosis = Some((cx.start(work), cause));
        } else {
            execute::begin(cx, config, cause, &self.watch.record);
        }
    }

    /// Restarts the deadline at each heartbeat while it is being extended, and once more when that ends.
    fn extend_deadline(&mut self, cx: &mut Context, config: &str, is_extended: bool) {
        let was_extended = std::mem::replace(&mut self.is_extended, is_extended);
        let Some(trial) = cx.records.trials.get(config) else { return };
        let heartbeat =
            trial.deadline.end(trial.heartbeat(), &cx.records.journal.boot_id, cx.now.moment);
        let restarts = if is_extended { !cx.is_before(heartbeat) } else { was_extended };
        if restarts && let Some(trial) = cx.records.trials.edit().get_mut(config) {
            trial.deadline.restart(cx.now.moment);
            cx.wake_in(Duration::ZERO);
        }
    }

    /// Keeps the changes that have been made so far, since they have done no harm.
    fn accept(&mut self, cx: &mut Context, config: &mut Config, stage: Stage, decision: Decision) {
        let is_confirmed = decision == Decision::Confirm || config.is_withdrawn;
        let is_default = config.assignment.harm_only;
        if stage == Stage::Changed && is_confirmed && !is_default {
            record_history(cx, config, "", "confirmed", false);
        }
        let trials = cx.records.trials.edit();
        let baseline = trials.get(&config.name).and_then(|it| it.baseline.as_ref());
        // No Lease has been waited for, so a service may be about to fail. The checkpoint stays a little longer.
        let is_watched = is_default
            && stage == Stage::Changed
            && baseline
                .is_some_and(|it| it.working.keys().any(|it| matches!(it, Component::Service(_))));
        trials.handle(
            &config.name,
            if is_confirmed { Event::Confirmed } else { Event::FoundHarmless },
        );
        if config.is_withdrawn || !(config.assignment.soaking || is_watched) {
            trials.handle(&config.name, Event::SoakOver);
        }
        *self = Self { is_ending: true, confirmed_at: cx.now.moment, ..Self::default() };
        config.in_force.iter_mut().for_each(|set| set.is_guarded = false);
        for resource in config.resources_mut() {
            if resource.is_declared()
                && resource.traits().awaits_confirmation
                && stage == Stage::Changed
            {
                (resource.status, resource.dirty) = (Status::Pending, true);
            }
        }
        config.needs_load |= config.is_withdrawn;
        config.wants_walk = true;
        cx.request_garbage_collection();
        cx.wake_in(Duration::ZERO);
    }
}
