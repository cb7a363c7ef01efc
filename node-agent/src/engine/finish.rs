//! The end of a config: its health checks, once any reboot is over.

use hostconfig_crds::host_config::Mode;

use super::{
    Engine,
    health::Wake,
    run::{Config, Run},
    slot::{Role, State},
};
use crate::protocol::Question;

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
                Wake::ForLease(time) => {
                    (self.settings.ask)(Question::KubeletLease);
                    self.wake_at(time);
                }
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
}
