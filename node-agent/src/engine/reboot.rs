//! Rebooting the host, and standing still while it goes down.

use std::time::{Duration, Instant};

use hostconfig_crds::{host_config::Mode, reason::Reason};

use super::{
    Engine,
    run::{Config, Run},
};
use crate::{problem::Problem, store::journal::RebootStage};

const LOCK_POLL: Duration = Duration::from_secs(1);
/// Time for the report that says so to reach the API server.
const REBOOT_NOTICE: Duration = Duration::from_secs(1);
const REBOOT_PATIENCE: Duration = Duration::from_secs(900);

#[derive(Default)]
pub struct Reboot {
    announced: Option<Instant>,
    requested: Option<Instant>,
    pub problem: Option<Problem>,
    /// Someone else's package manager, which a reboot would cut off half way.
    pub waits_for: Option<String>,
}

impl Engine {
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
        let is_due = !busy && wanting.iter().any(|at| self.is_granted(&self.configs[*at].order.id));
        self.reboot.waits_for = is_due.then(|| self.world.host.packages.lock_holder()).flatten();
        if self.reboot.waits_for.is_some() {
            self.wake_in(LOCK_POLL);
        }
        if !is_due
            || self.reboot.waits_for.is_some()
            || !wanting.iter().any(|at| self.may_disrupt(*at))
        {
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
                    problem: Some(Problem { reason: Reason::RebootFailed, ..problem }),
                    ..Reboot::default()
                };
            }
        }
        self.wake_in(Duration::from_secs(60));
    }
}
