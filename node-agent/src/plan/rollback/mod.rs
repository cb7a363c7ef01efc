//! Confirms or rolls back each revision on trial. [`Stage`] is the stored state machine. In each step,
//! a trial is observed, a pure function decides what to do, and the decision is carried out.

mod contact;
mod decide;
mod execute;
mod guard;
mod observe;
mod trials;

use std::{collections::HashMap, time::Duration};

use hostconfig_crds::host_state::ResourceReport;

use self::{
    contact::Contact,
    decide::{Decision, WaitsFor, decide},
    guard::Guard,
    observe::{NODE, Subject},
};
pub use self::{
    execute::{load_steps, steps_without_previous},
    trials::{follow_spec, is_about, open},
};
use super::{
    configs::{Config, Configs, Name, Status, record_history},
    context::{Context, WorkHandle},
    converge::Batches,
    effect::{Effect, Ticket, Work},
    findings::unit_output,
    node::Node,
};
use crate::model::{Event, Stage};

#[derive(Default)]
pub struct Rollbacks {
    pub contact: Contact,
    pub guard: Guard,
    progress: HashMap<Name, Progress>,
}

/// What this process knows of a config's trial, beyond the records.
#[derive(Default)]
struct Progress {
    /// The last decision was to extend the deadline.
    is_extended: bool,
    /// The reading of the node's units that comes before a rollback, and the cause of that rollback.
    diagnosis: Option<(WorkHandle, ResourceReport)>,
    needs_drain: bool,
    has_released_reserve: bool,
    is_ending: bool,
}

impl Rollbacks {
    /// Whether the config's trial has failed, and its rollback begins once the node's units have been read.
    pub fn is_diagnosing(&self, config: &str) -> bool {
        self.progress.get(config).is_some_and(|it| it.diagnosis.is_some())
    }

    /// Whether the config has failed in its soak, and needs the node drained to be rolled back.
    pub fn needs_drain(&self, config: &str) -> bool {
        self.progress.get(config).is_some_and(|it| it.needs_drain)
    }

    /// Whether the config's trial is over, but the guard is still being removed. Status waits for that.
    pub fn is_ending(&self, config: &str) -> bool {
        self.progress.get(config).is_some_and(|it| it.is_ending)
    }

    /// Confirms, fails or extends each trial.
    pub fn review(
        &mut self,
        cx: &mut Context,
        configs: &mut Configs,
        node: &mut Node,
        batches: &Batches,
    ) {
        let trials = &cx.records.trials;
        self.progress.retain(|name, it| {
            it.is_ending || (trials.get(name).is_some() && configs.get(name).is_some())
        });
        let is_open =
            |it: &Config| !matches!(trials.stage(&it.name), None | Some(Stage::RolledBack));
        for name in configs.names_where(is_open) {
            trials::follow_node(cx, node, &name);
            self.review_one(cx, configs, node, batches, &name);
        }
    }

    fn review_one(
        &mut self,
        cx: &mut Context,
        configs: &mut Configs,
        node: &mut Node,
        batches: &Batches,
        name: &Name,
    ) {
        let progress = self.progress.entry(name.clone()).or_default();
        let (config, Some(trial)) = (&configs[&**name], cx.records.trials.get(name)) else {
            return;
        };
        let subject = Subject { cx, configs, config, trial, node, batches, contact: &self.contact };
        let (stage, failure) = (trial.stage(), subject.failure());
        let mut observed = subject.observe(failure.is_some());
        let (changed_at, deadline, may_confirm) =
            (subject.changed_at(), subject.deadline(), subject.may_confirm());
        let overdue_cause = (deadline <= cx.now.moment).then(|| subject.why_overdue());
        observed.is_overdue = overdue_cause.is_some() && !progress.is_extended;
        if progress.diagnosis.is_some() {
            (observed.is_changing, observed.is_ready) = (true, false);
        }
        // In its soak the node is serving again, so a change that took a drain takes another one to undo.
        progress.needs_drain =
            stage == Stage::Soaking && failure.is_some() && trial.has_disrupted();
        observed.lacks_drain = progress.needs_drain && !node.is_drained_for(cx, config);

        let decision = decide(stage, observed);
        let needs_contact =
            (may_confirm && config.is_applied()) || observed.waits_for == Some(WaitsFor::Others);
        if stage == Stage::Changed && needs_contact && !observed.is_reachable && !config.paused {
            self.contact.ask_if_due(cx, changed_at);
        }
        progress.extend_deadline(cx, name, decision == Decision::ExtendDeadline);
        let cause = match decision {
            Decision::Confirm => return progress.confirm(cx, &mut configs[&**name], stage),
            Decision::RollBackFailed => failure,
            Decision::RollBackOverdue => overdue_cause,
            Decision::Wait if stage == Stage::Changed => {
                cx.is_before(deadline);
                None
            }
            Decision::Wait | Decision::ExtendDeadline => None,
        };
        match cause {
            // The rollback restarts the node's units, so their state and output are read first.
            Some(cause) if cause.resource == NODE && stage != Stage::Soaking => {
                progress.diagnosis = Some((cx.start(Work::Diagnose), cause));
            }
            Some(cause) => execute::begin(cx, &mut configs[&**name], cause),
            None => {}
        }
    }

    /// Begins the rollback that waited for this diagnosis. `down` has the name and output of each unit that is down.
    pub fn diagnosed(
        &mut self,
        cx: &mut Context,
        configs: &mut Configs,
        ticket: Ticket,
        down: &[(String, String)],
    ) {
        let found = self.progress.iter_mut().find_map(|(name, progress)| {
            Some((name, progress.diagnosis.take_if(|(work, _)| work.ticket() == ticket)?.1))
        });
        let Some((name, mut cause)) = found else { return };
        for (unit, _) in down {
            cause.message =
                format!("{}. {unit} was not staying up.", cause.message.trim_end_matches('.'));
        }
        // The runtime is listed last. If it is down too, it is the reason why kubelet fails.
        cause.output = down.last().map(|(unit, output)| unit_output(cx, configs, unit, output));
        if let Some(config) = configs.get_mut(name) {
            execute::begin(cx, config, cause);
        }
    }

    /// Moves each rollback on, and then arms or disarms the guard.
    pub fn advance(
        &mut self,
        cx: &mut Context,
        configs: &mut Configs,
        node: &mut Node,
        batches: &Batches,
    ) {
        let may_reboot = !node.jobs.has_exclusive(cx.records) && !batches.is_committing();
        for name in configs.names_where(|it| cx.records.trials.is_rolling_back(&it.name)) {
            let progress = self.progress.entry(name.clone()).or_default();
            if !progress.has_released_reserve
                && !execute::is_stopping_units(cx.records, &configs[&*name])
            {
                progress.has_released_reserve = true;
                cx.emit(Effect::ReleaseReserve);
            }
            if execute::advance(cx, configs, node, &name, may_reboot) {
                *progress = Progress { is_ending: true, ..Progress::default() };
                // Other trials are armed again, which reserves disk space for them again.
                configs
                    .iter_mut()
                    .flat_map(|it| &mut it.in_force)
                    .for_each(|set| set.is_guarded = false);
            }
        }
        if !cx.mode.in_cluster() || !self.guard.advance(cx, configs) {
            return;
        }
        self.progress.values_mut().for_each(|progress| progress.is_ending = false);
        let has_work = |it: &Config| !it.paused || it.needs_load || self.is_diagnosing(&it.name);
        if cx.mode.is_guard() && !configs.iter().any(has_work) {
            cx.emit(Effect::StandDown);
        }
    }
}

impl Progress {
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

    fn confirm(&mut self, cx: &mut Context, config: &mut Config, stage: Stage) {
        if stage == Stage::Changed {
            record_history(cx, config, "", "confirmed", false);
        }
        let trials = cx.records.trials.edit();
        trials.handle(&config.name, Event::Confirmed);
        if !config.assignment.soaking {
            trials.handle(&config.name, Event::SoakOver);
        }
        self.is_ending = true;
        for resource in config.resources_mut() {
            if resource.is_declared() && resource.traits().awaits_confirmation {
                (resource.status, resource.dirty) = (Status::Pending, true);
            }
        }
        config.wants_walk = true;
        cx.request_garbage_collection();
        cx.wake_in(Duration::ZERO);
    }
}
