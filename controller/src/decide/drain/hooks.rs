//! Runs the hooks of a node's drain one at a time. They are queued in the HostState together with the drain, so
//! that an `afterUncordon` hook outlasts its config and this controller.

use std::time::Duration;

use hostconfig_crds::{
    conditions::api_time,
    host_config::Hook,
    host_state::{Drain, FailedDrain, HookFailure, HookRun, HookStage, QueuedHook},
};

use crate::decide::{
    clock::after,
    host::{Host, Presence},
    pass::Pass,
    target::Target,
};

/// A run that has not been reported this long after its timeout counts as failed.
const TIME_TO_REPORT: Duration = Duration::from_secs(120);
const FIRST_RETRY: Duration = Duration::from_secs(10);
const LONGEST_RETRY: Duration = Duration::from_secs(300);
/// Nobody can correct the hook of a deleted config, so that hook must not hold up all drains for ever.
const TRIES_WITHOUT_CONFIG: u32 = 10;

/// Queues the config's hooks, unless the drain has them already. A new node has no workload, and gets no hooks.
pub fn queue(target: &Target<'_>, host: &mut Host<'_>, drain: &mut Drain) {
    let (hooks, config) = (&target.spec.rollout.hooks, target.name);
    if hooks.is_empty() || host.node.is_starting() || drain.hooked.iter().any(|it| it == config) {
        return;
    }
    drain.hooked.push(config.to_owned());
    let queued = |stage: HookStage, hook: &Hook| QueuedHook {
        config: config.to_owned(),
        stage,
        hook: hook.clone(),
        optional: stage == HookStage::AfterUncordon && !hooks.before_drain.is_empty(),
        ..QueuedHook::default()
    };
    let all = &mut host.edit().hooks;
    all.extend(hooks.before_drain.iter().map(|it| queued(HookStage::BeforeDrain, it)));
    all.extend(hooks.after_uncordon.iter().map(|it| queued(HookStage::AfterUncordon, it)));
    all.sort_by_key(|it| it.stage);
}

/// Takes the result of the run that is under way, if it has ended. `retry_after` is the pause after a failed drain.
pub fn collect(pass: &Pass<'_>, retry_after: Duration, host: &mut Host<'_>) {
    let Some((queued, run)) = host.spec().running_hook() else { return };
    let of_agent = host.state.and_then(|state| state.hook.as_deref());
    let mut reports = of_agent.into_iter().chain(pass.fleet.hook_jobs.get(host.name));
    let limit = queued.hook.timeout().0.saturating_add(TIME_TO_REPORT);
    let failure = match reports.find(|report| report.id == run.id) {
        Some(report) => report.failure.clone(),
        None if pass.clock.has_passed(run.started_at.0, limit) => {
            Some("no result has come within its timeout".to_owned())
        }
        None => return,
    };
    let spec = host.edit();
    let Some(at) = spec.hooks.iter().position(|it| it.running.is_some()) else { return };
    let mut ended = spec.hooks.remove(at);
    let is_evicting = spec.drain.as_ref().is_some_and(|drain| !drain.granted);
    let Some(why) = failure else {
        if let Some(drain) = spec.drain.as_mut().filter(|_| is_evicting) {
            drain.started_at = pass.clock.stamp();
        }
        return;
    };
    let message = format!("{} has failed: {why}", ended.describe());
    let retry_in = |pause| api_time(after(pass.clock.now, pause));
    if ended.is_before_drain() && (is_evicting || spec.drain.is_none()) {
        let failed = FailedDrain { message, retry_at: retry_in(retry_after), by_hook: true };
        (spec.drain, spec.failed_drain) = (None, Some(Box::new(failed)));
    } else {
        let count = ended.failed.map_or(1, |it| it.count.saturating_add(1));
        let pause = FIRST_RETRY.saturating_mul(2_u32.saturating_pow(count - 1)).min(LONGEST_RETRY);
        ended.failed = Some(HookFailure { message, count, retry_at: retry_in(pause) });
        ended.running = None;
        spec.hooks.insert(at, ended);
    }
}

/// Drops the hooks that are no longer due, and starts the next hook if its time has come.
pub fn start_next(pass: &Pass<'_>, host: &mut Host<'_>) {
    // A run is awaited even after its drain has been called off, so that no later hook overtakes it.
    if host.spec().hooks.is_empty() || host.spec().running_hook().is_some() {
        return;
    }
    let has_drain = host.spec().drain.is_some();
    let due =
        host.spec().hooks.iter().filter(|it| has_drain || !(it.is_before_drain() || it.optional));
    let mut hooks = Vec::from_iter(due.filter_map(|it| as_declared_now(pass, it)));
    if let Some(next) = hooks.first_mut().filter(|next| may_start(pass, host, next)) {
        let generation = host.state.map_or(0, |state| state.generation);
        let id = format!("{}-{generation}", pass.clock.now.as_second());
        next.running = Some(HookRun { id, started_at: pass.clock.stamp() });
        let config = next.config.clone();
        hooks.iter_mut().filter(|it| it.config == config).for_each(|it| it.optional = false);
    }
    if host.spec().hooks != hooks {
        host.edit().hooks = hooks;
    }
}

/// A hook that has failed follows its config, so that the user can correct or remove it.
fn as_declared_now(pass: &Pass<'_>, queued: &QueuedHook) -> Option<QueuedHook> {
    let Some(failed) = &queued.failed else { return Some(queued.clone()) };
    let Some(config) = pass.fleet.configs.get(&queued.config).filter(|it| !it.deleting) else {
        return (failed.count < TRIES_WITHOUT_CONFIG).then(|| queued.clone());
    };
    if config.unreadable.is_some() {
        return Some(queued.clone());
    }
    let hooks = &config.spec.rollout.hooks;
    let list = if queued.is_before_drain() { &hooks.before_drain } else { &hooks.after_uncordon };
    let hook = list.iter().find(|it| it.name == queued.hook.name)?.clone();
    let failed = (hook == queued.hook).then(|| failed.clone());
    Some(QueuedHook { hook, failed, ..queued.clone() })
}

fn may_start(pass: &Pass<'_>, host: &Host<'_>, next: &QueuedHook) -> bool {
    // The Node may be marked a moment after the drain was written, so the end of the drain must be written first.
    let is_in_turn = next.is_before_drain() || !host.is_drained_or_marked(pass.fleet);
    let has_agent = host.node.ready && host.presence != Presence::Gone;
    is_in_turn
        && (next.hook.run.is_none() || has_agent)
        && next
            .failed
            .as_ref()
            .is_none_or(|it| pass.clock.has_passed(it.retry_at.0, Duration::ZERO))
}
