//! Rebooting the host, and standing still while it goes down.

use std::time::Duration;

use hostconfig_crds::reason::Reason;

use super::{
    config::Config,
    effect::{Effect, Log, Work},
    grant, package_lock,
    state::{Reboot, Step},
};
use crate::model::{journal::RebootStage, problem::Problem};

/// Time for the report that says so to reach the API server.
const NOTICE: Duration = Duration::from_secs(1);
const ASK_AGAIN: Duration = Duration::from_secs(60);
const PATIENCE: Duration = Duration::from_secs(900);

/// While the host shuts down its units stop, and that is no drift to repair.
pub fn is_going_down(step: &mut Step<'_>) -> bool {
    let Some(requested) = step.state.reboot.requested else {
        return step.state.reboot.asking.is_some();
    };
    if step.is_before(requested + PATIENCE) {
        return true;
    }
    let message =
        "the host is still up long after it was asked to reboot. See `systemctl list-jobs` on it.";
    step.state.reboot =
        Reboot { problem: Some(Problem::new(Reason::RebootFailed, message)), ..Reboot::default() };
    false
}

/// Reboots once every config that shares the drain has come to its end.
pub fn start_if_due(step: &mut Step<'_>) {
    let state = &*step.state;
    let wants = |config: &Config| {
        !config.paused
            && config.needs_reboot(step.records)
            && config.in_force.as_ref().is_some_and(|it| it.is_applied())
    };
    let wanting = Vec::from_iter(
        (0..state.configs.len())
            .filter(|at| state.settings.in_cluster && wants(&state.configs[*at])),
    );
    let is_under_way = |config: &Config| {
        let mut resources = config.resources().iter().filter(|it| it.failure.is_none());
        let is_busy = resources.any(|it| it.is_working() || it.waits_for(Reason::WaitingForDrain));
        let is_coming =
            !config.is_audit() && (config.candidate().is_some() || config.rendering.is_some());
        !config.paused && state.is_granted(config) && (is_busy || is_coming)
    };
    let is_due = wanting.iter().any(|at| state.is_granted(&state.configs[*at]))
        && step.writer().is_none()
        && !state.configs.iter().any(is_under_way);
    // These end soon, and what they find is seen above, so the notice needn't start again.
    let is_walking = |config: &Config| state.is_granted(config) && config.is_walking();
    if is_due && (state.committing().next().is_some() || state.configs.iter().any(is_walking)) {
        return;
    }
    let Some(holder) = (if is_due { package_lock::holder(step) } else { Some(None) }) else {
        return;
    };
    step.state.reboot.waits_for = holder;
    if !is_due
        || step.state.reboot.waits_for.is_some()
        || !wanting.iter().any(|at| grant::is_confirmed(step, *at))
    {
        let has_failed = step.state.reboot.problem.is_some();
        step.state.reboot.not_before.take_if(|_| !has_failed);
        return;
    }
    let time = *step.state.reboot.not_before.get_or_insert(step.now.moment + NOTICE);
    if step.is_before(time) {
        return;
    }
    for at in wanting {
        step.records.journal.edit().of_mut(step.state.configs[at].name()).reboot =
            RebootStage::Requested;
    }
    ask(step);
}

/// For a rollback, which can wait for no grant. Says whether nothing was in the way.
pub fn start_now(step: &mut Step<'_>) -> bool {
    let is_free = step.writer().is_none()
        && step.state.reboot.asking.is_none()
        && step.state.committing().next().is_none()
        && package_lock::holder(step) == Some(None);
    if is_free {
        step.state.reboot.problem = None;
        ask(step);
    }
    is_free
}

fn ask(step: &mut Step<'_>) {
    step.effects.push(Effect::Log(Log::Rebooting));
    step.state.reboot.asking = Some(step.start(Work::Reboot));
}

pub fn asked(step: &mut Step<'_>, result: Result<(), Problem>) {
    let reboot = &mut step.state.reboot;
    reboot.asking = None;
    match result {
        Ok(()) => reboot.requested = Some(step.now.moment),
        Err(problem) => {
            reboot.not_before = Some(step.now.moment + ASK_AGAIN);
            reboot.problem = Some(Problem { reason: Reason::RebootFailed, ..problem });
        }
    }
}
