//! Confirms or rolls back each revision on trial. [`Stage`] is the stored state machine. In each step,
//! a trial is observed, a pure function decides what to do, and the decision is carried out.

mod aftermath;
mod baseline;
mod blame;
mod cause;
mod contact;
mod decide;
mod execute;
mod guard;
mod harm;
mod network;
mod observe;
mod progress;
mod restarting;
mod trials;
mod watch;

use std::collections::HashMap;

use hostconfig_crds::host_state::ResourceReport;

use self::{
    contact::Contact,
    decide::Decision,
    guard::Guard,
    observe::{NODE, Subject},
    progress::{Progress, Shared},
};
pub use self::{
    execute::{load_steps, steps_without_previous},
    trials::{follow_spec, is_about, open},
};
use super::{
    configs::{Config, Configs, Name},
    context::{Context, WorkHandle},
    converge::Batches,
    effect::{Effect, Ticket, Work},
    findings::unit_output,
    node::Node,
};
use crate::model::{Moment, Problem, Reading, Stage};

#[derive(Default)]
pub struct Rollbacks {
    pub contact: Contact,
    pub guard: Guard,
    progress: HashMap<Name, Progress>,
    rolled_back_at: Moment,
    network_save: Option<WorkHandle>,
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

    /// Returns what worked before the config's change, and doesn't work at the moment.
    pub fn trouble(&self, config: &str) -> Option<&ResourceReport> {
        self.progress.get(config)?.trouble.as_ref()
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
            let may_affect_network = cx.records.trials.get(&name).is_some_and(|trial| {
                trial.stage() == Stage::Changed
                    && trial.baseline.as_ref().is_some_and(|it| it.may_affect_network)
            });
            let shared =
                Shared { batches, contact: &mut self.contact, rolled_back_at: self.rolled_back_at };
            let progress = self.progress.entry(name.clone()).or_default();
            match progress.review(cx, configs, node, shared, &name) {
                Decision::RollBackFailed | Decision::RollBackOverdue => {
                    let changed_at = configs[&*name].last_progress_at;
                    let is_cut_off = progress.unproven_since.is_some();
                    aftermath::clear_others(cx, is_cut_off, |other| {
                        self.progress.get(other).is_some_and(|it| it.rolled_back_at > changed_at)
                    });
                }
                // The rollback of a trial that is still open must not take this one's rules away.
                Decision::Confirm | Decision::Rest
                    if may_affect_network && cx.records.trials.any_may_affect_network() =>
                {
                    self.network_save = Some(cx.start(Work::SaveNetwork));
                }
                _ => {}
            }
        }
    }

    /// Passes a reading to the trial that has asked for it.
    pub fn components_read(
        &mut self,
        cx: &mut Context,
        configs: &Configs,
        ticket: Ticket,
        reading: Reading,
    ) {
        match self.progress.iter_mut().find(|(_, it)| it.watch.awaits(ticket)) {
            Some((name, progress)) => progress.watch.finish(cx, name, reading),
            None => self.guard.components_read(cx, configs, ticket, reading),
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
            let (_, cause) = progress.diagnosis.take_if(|(work, _)| work.ticket() == ticket)?;
            Some((name, cause, &progress.watch.record))
        });
        let Some((name, mut cause, record)) = found else { return };
        let report = &mut cause.report;
        for (unit, _) in down.iter().filter(|_| report.resource == NODE) {
            report.message =
                format!("{}. {unit} was not staying up.", report.message.trim_end_matches('.'));
            cause.may_be_outage = false;
        }
        // The runtime is listed last. If it is down too, it is the reason why kubelet fails.
        report.output = down.last().map(|(unit, output)| unit_output(cx, configs, unit, output));
        if let Some(config) = configs.get_mut(name) {
            execute::begin(cx, config, cause, record);
        }
    }

    /// `tables` are the parts of the network's state that have been put back.
    pub fn network_restored(
        &mut self,
        cx: &mut Context,
        configs: &mut Configs,
        ticket: Ticket,
        tables: &Result<Vec<String>, Problem>,
    ) {
        let asker = self.progress.iter().find(|(_, it)| it.network.awaits(ticket));
        if let Some(config) = asker.and_then(|(name, _)| configs.get(name)) {
            network::restored(cx, config, tables);
        }
        // Another config's sysctl may have been put back too.
        if tables.as_ref().is_ok_and(|it| !it.is_empty()) {
            configs.iter_mut().for_each(Config::recheck);
        }
    }

    /// Moves each rollback on, and then arms or disarms the guard. If a config's changes must not be
    /// tried now, this returns that config and the problem.
    pub fn advance(
        &mut self,
        cx: &mut Context,
        configs: &mut Configs,
        node: &mut Node,
        batches: &Batches,
    ) -> Option<(Name, Problem)> {
        let may_reboot = !node.jobs.has_exclusive(cx.records) && !batches.is_committing();
        for name in configs.names_where(|it| cx.records.trials.is_rolling_back(&it.name)) {
            let progress = self.progress.entry(name.clone()).or_default();
            if !progress.has_released_reserve
                && !execute::is_stopping_units(cx.records, &configs[&*name])
            {
                progress.has_released_reserve = true;
                cx.emit(Effect::ReleaseReserve);
            }
            if execute::advance(
                cx,
                configs,
                node,
                &name,
                may_reboot,
                (&mut progress.network, &mut self.contact),
            ) {
                (*progress, self.rolled_back_at) =
                    (Progress::after_rollback(cx.now.moment), cx.now.moment);
                for config in configs.iter_mut() {
                    // Other trials are armed again, which reserves disk space for them again.
                    config.in_force.iter_mut().for_each(|set| set.is_guarded = false);
                    config.retry_now(cx.now, |it| it.failure.is_some());
                }
            }
        }
        if !cx.mode.in_cluster() {
            return None;
        }
        self.follow_rollbacks(cx, configs, node, batches);
        match self.guard.advance(cx, configs, node, &mut self.contact) {
            Ok(true) => {}
            other => return other.err().map(|it| *it),
        }
        self.progress.values_mut().for_each(|progress| progress.is_ending = false);
        let has_work = |it: &Config| !it.paused || it.needs_load || self.is_diagnosing(&it.name);
        if cx.mode.is_guard() && !configs.iter().any(has_work) {
            cx.emit(Effect::StandDown);
        }
        None
    }

    /// Follows each trial that has been rolled back, until the node has recovered.
    fn follow_rollbacks(
        &mut self,
        cx: &mut Context,
        configs: &mut Configs,
        node: &Node,
        batches: &Batches,
    ) {
        let is_over = |it: &Config| {
            cx.records.trials.stage(&it.name) == Some(Stage::RolledBack)
                && !it.paused
                && it.in_force.is_some()
        };
        for name in configs.names_where(is_over) {
            let progress = self.progress.entry(name.clone()).or_default();
            progress.watch.restart_at(node.agent_start);
            aftermath::advance(cx, configs, node, (&mut progress.watch, &mut self.contact), &name);
            let Some(trial) = cx.records.trials.get(&name) else {
                self.progress.remove(&name);
                continue;
            };
            let (config, contact, watch) = (&configs[&*name], &self.contact, &progress.watch);
            progress.trouble =
                Subject { cx, configs, config, trial, node, batches, contact, watch }.trouble();
        }
    }
}
