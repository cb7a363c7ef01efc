//! Reboots the host, and stands still while it goes down.

use std::time::Duration;

use hostconfig_crds::reason::Reason;

use super::{
    grant::Grant,
    package_lock::{Lock, PackageLock},
    spec::Spec,
};
use crate::{
    model::{Moment, Problem, journal::RebootStage},
    plan::{
        configs::{Config, Configs},
        context::{Context, WorkHandle},
        effect::{Log, Work},
    },
};

/// The time that the status `Rebooting` is given to reach the API server.
const NOTICE: Duration = Duration::from_secs(1);
const RETRY_DELAY: Duration = Duration::from_secs(60);
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(900);

#[derive(Default)]
pub struct Reboot {
    not_before: Option<Moment>,
    request: Option<WorkHandle>,
    shutdown_began: Option<Moment>,
    problem: Option<Problem>,
    /// Another program's package manager, which a reboot would interrupt.
    lock_holder: Option<String>,
}

fn wants_reboot(cx: &Context, config: &Config) -> bool {
    cx.mode.in_cluster() && !config.paused && config.needs_reboot(cx.records) && config.is_applied()
}

/// Whether a config is ready for its reboot, and every config that shares the drain has finished its changes.
pub fn is_due(cx: &Context, configs: &Configs, spec: &Spec) -> bool {
    let is_unfinished = |config: &Config| {
        let mut resources = config.resources().iter().filter(|it| it.failure.is_none());
        let is_busy = resources.any(|it| it.is_working() || it.waits_for(Reason::WaitingForDrain));
        let is_coming = !config.is_audit()
            && !config.fails_precondition()
            && (config.candidate().is_some() || config.rendering.is_some());
        !config.paused && (is_busy || is_coming)
    };
    let mut granted = configs.iter().filter(|config| spec.grants(config));
    granted.clone().any(|config| wants_reboot(cx, config)) && !granted.any(is_unfinished)
}

impl Reboot {
    pub fn problem(&self) -> Option<&Problem> {
        self.problem.as_ref()
    }

    pub fn lock_holder(&self) -> Option<&str> {
        self.lock_holder.as_deref()
    }

    pub fn is_shutdown_known(&self) -> bool {
        self.shutdown_began.is_some()
    }

    /// While the host shuts down its units stop, and that must not be repaired as drift.
    pub fn is_going_down(&mut self, cx: &mut Context) -> bool {
        let Some(began) = self.shutdown_began else { return self.request.is_some() };
        if cx.is_before(began + SHUTDOWN_TIMEOUT) {
            return true;
        }
        let cause = "the host is still up long after it was asked to reboot";
        let problem = Problem::new(Reason::RebootFailed, cause);
        let problem = Some(problem.advise("See `systemctl list-jobs` on it."));
        *self = Self { problem, ..Self::default() };
        false
    }

    /// Takes systemd's answer to whether the host is shutting down, or `None` if it gave none.
    pub fn shutdown_polled(&mut self, cx: &Context, is_stopping: Option<bool>) {
        // D-Bus may have stopped already, after an earlier agent asked for the reboot.
        let mut journals = cx.records.journal.configs.values();
        let was_requested = || journals.any(|journal| journal.reboot == RebootStage::Requested);
        if cx.mode.in_cluster() && is_stopping.unwrap_or_else(was_requested) {
            self.shutdown_began.get_or_insert(cx.now.moment);
        }
    }

    /// Goes on with a reboot that [`is_due`].
    pub(super) fn advance(
        &mut self,
        cx: &mut Context,
        configs: &Configs,
        spec: &Spec,
        grant: &mut Grant,
        lock: &mut PackageLock,
        is_committing: bool,
    ) {
        // Commits and walks end soon, so the reboot waits for them without starting its notice again.
        if is_committing || configs.iter().any(|it| spec.grants(it) && it.is_walking()) {
            return;
        }
        match lock.state(cx) {
            Lock::Unknown => return,
            Lock::Free => self.lock_holder = None,
            Lock::Held(holder) => {
                self.call_off();
                self.lock_holder = Some(holder);
                return;
            }
        }
        let wanting = Vec::from_iter(configs.iter().filter(|config| wants_reboot(cx, config)));
        if !wanting.iter().any(|config| grant.is_confirmed(cx, spec, config)) {
            return self.call_off();
        }
        if !cx.is_before(*self.not_before.get_or_insert(cx.now.moment + NOTICE)) {
            for config in wanting {
                cx.records.journal.edit().of_mut(&config.name).reboot = RebootStage::Requested;
            }
            self.request(cx);
        }
    }

    /// Forgets a reboot that is not due any more. The delay after a failed request is kept.
    pub(super) fn call_off(&mut self) {
        self.lock_holder = None;
        if self.problem.is_none() {
            self.not_before = None;
        }
    }

    /// Reboots for a rollback, which can't wait for the API server. Returns false if it is too early.
    pub fn start_now(&mut self, cx: &mut Context, lock: &mut PackageLock) -> bool {
        let may_start = self.request.is_none() && lock.state(cx) == Lock::Free;
        if may_start {
            self.problem = None;
            self.request(cx);
        }
        may_start
    }

    fn request(&mut self, cx: &mut Context) {
        cx.log(Log::Rebooting);
        self.request = Some(cx.start(Work::Reboot));
    }

    pub fn requested(&mut self, result: Result<(), Problem>, now: Moment) {
        self.request = None;
        match result {
            Ok(()) => self.shutdown_began = Some(now),
            Err(problem) => {
                self.not_before = Some(now + RETRY_DELAY);
                self.problem = Some(Problem { reason: Reason::RebootFailed, ..problem });
            }
        }
    }
}
