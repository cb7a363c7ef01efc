//! The end of a config: its one reboot, then its health checks.

use std::time::{Duration, Instant};

use hostconfig_crds::{host_config::Mode, reason::Reason};

use super::{
    Engine,
    health::Wake,
    run::{Config, Run},
    slot::{Role, State},
};
use crate::{problem::Problem, store::journal::RebootStage};

/// Time for the report that says so to reach the API server.
const REBOOT_NOTICE: Duration = Duration::from_secs(1);
const REBOOT_PATIENCE: Duration = Duration::from_secs(900);

#[derive(Default)]
pub struct Reboot {
    announced: Option<Instant>,
    requested: Option<Instant>,
    pub problem: Option<Problem>,
}

impl Engine {
    pub(super) fn finish(&mut self) {
        for at in 0..self.configs.len() {
            self.end_undo(at);
            let config = &self.configs[at];
            let (name, audits) = (config.name().to_owned(), config.order.mode == Mode::Audit);
            let due = !config.paused
                && (audits
                    || (config.run.as_ref().is_some_and(Run::is_applied)
                        && !self.owes_reboot(config)));
            let config = &mut self.configs[at];
            let Some(run) = (if audits {
                config.staged_mut().map(|staged| &mut staged.run)
            } else {
                config.run.as_mut()
            }) else {
                continue;
            };
            if !due {
                run.health.invalidate();
                continue;
            }
            let wake = run.health.advance(
                &name,
                &run.prepared.rendered.health_checks,
                &self.vitals,
                &self.world.host.systemd,
                self.settings.watch,
            );
            match wake {
                Wake::Never => {}
                Wake::Soon => self.poll_soon(),
                Wake::At(time) => self.wake_at(time),
            }
            if !audits
                && self.is_converged(&self.configs[at])
                && self.world.store.journal.of(&name).disrupting.is_some()
            {
                self.world.store.journal.edit().of_mut(&name).disrupting = None;
            }
        }
        if let Some(time) = self
            .configs
            .iter()
            .map(|config| config.recheck_at)
            .min()
            .filter(|_| self.settings.watch)
        {
            self.wake_at(time);
        }
    }

    fn end_undo(&mut self, at: usize) {
        let Some(run) = self.configs[at].run.as_mut().filter(|run| !run.undo.is_empty()) else {
            return;
        };
        let mut undoing =
            run.slots.iter_mut().take_while(|slot| slot.role != Role::Declared).collect::<Vec<_>>();
        if undoing.iter().all(|slot| slot.is_ready()) {
            undoing.iter_mut().for_each(|slot| slot.state = State::Retired);
            run.undo.clear();
            self.world.store.ledger.edit().set_undo(&run.assignment.config, Vec::new());
            self.world.store.collect_garbage();
        }
    }

    pub(super) fn owes_reboot(&self, config: &Config) -> bool {
        !self.world.store.journal.of(config.name()).reboot_for.is_empty()
    }

    /// Whether what the config was last asked for holds, in full.
    pub(super) fn is_converged(&self, config: &Config) -> bool {
        match (&config.run, config.staged()) {
            (_, Some(staged)) => {
                config.order.mode == Mode::Audit
                    && (staged.run.health.passed || staged.run.health.failure.is_some())
            }
            (Some(run), None) => {
                config.next.is_none()
                    && run.is_applied()
                    && run.health.passed
                    && !self.owes_reboot(config)
            }
            (None, None) => false,
        }
    }

    /// While the host shuts down its units stop, and that is no drift to repair.
    pub(super) fn is_going_down(&mut self) -> bool {
        // An earlier agent, or somebody else, may have asked for it.
        if self.settings.in_cluster && self.reboot.requested.is_none() {
            // D-Bus may have stopped already.
            let mut journals = self.world.store.journal.configs.values();
            let asked = || journals.any(|journal| journal.reboot == RebootStage::Requested);
            let stopping = self.world.host.systemd.is_stopping().unwrap_or_else(asked);
            self.reboot.requested = stopping.then(Instant::now);
        }
        let Some(requested) = self.reboot.requested else { return false };
        if requested.elapsed() < REBOOT_PATIENCE {
            self.wake_at(requested + REBOOT_PATIENCE);
            return true;
        }
        let problem = Problem::new(
            Reason::RebootFailed,
            "the host is still up long after it was asked to reboot. See `systemctl list-jobs` on it.",
        );
        self.reboot = Reboot { problem: Some(problem), ..Reboot::default() };
        false
    }

    /// Reboots once every config that shares the drain has come to its end.
    pub(super) fn reboot_if_due(&mut self) {
        let wants = |config: &Config| {
            !config.paused
                && self.owes_reboot(config)
                && config.run.as_ref().is_some_and(Run::is_applied)
        };
        let wanting: Vec<usize> = (0..self.configs.len())
            .filter(|at| self.settings.in_cluster && wants(&self.configs[*at]))
            .collect();
        let is_under_way = |config: &Config| {
            let slots_busy = config.slots().iter().any(|slot| {
                slot.failure.is_none()
                    && (slot.is_working() || slot.waits_for(Reason::WaitingForDrain))
            });
            !config.paused
                && self.is_granted(&config.order.id)
                && (slots_busy || (config.staged().is_some() && config.order.mode == Mode::Enforce))
        };
        let busy =
            self.world.store.journal.writer().is_some() || self.configs.iter().any(is_under_way);
        if busy || !wanting.iter().any(|at| self.may_disrupt(*at)) {
            self.reboot.announced = None;
            return;
        }
        let due = *self.reboot.announced.get_or_insert_with(|| Instant::now() + REBOOT_NOTICE);
        if due > Instant::now() {
            return self.wake_at(due);
        }
        for at in wanting {
            self.world.store.journal.edit().of_mut(self.configs[at].name()).reboot =
                RebootStage::Requested;
        }
        tracing::info!("rebooting the host");
        match self.world.store.sync().and_then(|()| {
            self.world.host.systemd.ask("StartUnit", &("reboot.target", "replace-irreversibly"))
        }) {
            Ok(()) => self.reboot.requested = Some(Instant::now()),
            Err(problem) => {
                let again = Instant::now() + Duration::from_secs(60);
                self.reboot = Reboot {
                    announced: Some(again),
                    requested: None,
                    problem: Some(Problem { reason: Reason::RebootFailed, ..problem }),
                };
            }
        }
        self.wake_in(Duration::from_secs(60));
    }
}
