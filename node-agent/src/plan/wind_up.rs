//! The end of every step: cancelling what nobody waits for, syncing, reporting, and the next wake.

use std::{collections::HashSet, time::Duration};

use hostconfig_crds::reason::Reason;

use super::{
    config::Config,
    effect::{Effect, Log, Ticket},
    report,
    state::{State, Step},
};
use crate::model::problem::Problem;

/// Work that ends within this time is synced and reported once, at its end.
const BRIEF: Duration = Duration::from_millis(100);
const LOST_STORE_POLL: Duration = Duration::from_secs(2);
const SLOW_POLL: Duration = Duration::from_secs(30);

/// Nothing is reported until it has been synced, or that has failed.
pub fn end_step(step: &mut Step<'_>, is_synced: bool) {
    cancel_unwanted(step);
    poll_jobs(step);
    if is_synced {
        let is_working = is_working(step);
        if step.state.settings.watch || !is_working {
            let report = Box::new(report::report(step));
            step.effects.push(Effect::Report { report, is_working });
        }
    } else if !is_brief_work_under_way(step) {
        step.state.unreported_since = None;
        // A staged original is not in the ledger yet.
        let is_safe = step.state.batches.is_empty() && !step.state.settings.read_only;
        let collect_garbage = is_safe && std::mem::take(&mut step.state.stale.garbage);
        step.effects.push(Effect::Sync { collect_garbage });
    }
    step.effects.push(Effect::WakeAt(step.state.wake.into_iter().chain(step.deadline).min()));
}

fn cancel_unwanted(step: &mut Step<'_>) {
    let state = &mut *step.state;
    let of_node = [
        state.survey.as_ref().map(|it| it.ticket),
        state.node.learning,
        state.daemon_reload.asking,
        state.reboot.asking,
        state.guard.work.map(|(ticket, _)| ticket),
    ];
    let of_work = state
        .configs
        .iter()
        .flat_map(Config::tickets)
        .chain(state.batches.iter().map(|it| it.ticket))
        .chain(state.scans.iter().filter_map(|it| it.ticket));
    let wanted: HashSet<Ticket> = of_work.chain(of_node.into_iter().flatten()).collect();
    let unwanted = state.running.extract_if(.., |(ticket, _)| !wanted.contains(ticket));
    step.effects.extend(unwanted.map(|(ticket, _)| Effect::Cancel(ticket)));
}

/// A job's end is signalled too. Polling covers a signal that is lost.
fn poll_jobs(step: &mut Step<'_>) {
    if step.state.settings.read_only || step.state.survey.is_some() || step.state.problem.is_some()
    {
        return;
    }
    if step.writer().is_some() {
        step.wake_at(step.next_poll());
    } else if step.state.settings.watch && step.records.journal.jobs().next().is_some() {
        step.wake_in(SLOW_POLL);
    }
}

fn is_brief_work_under_way(step: &mut Step<'_>) -> bool {
    let State { node, package_lock, running, .. } = &*step.state;
    let is_under_way = node.is_being_read
        || package_lock.is_asked
        || running.iter().any(|(_, began)| step.now.moment.since(*began) < BRIEF);
    let since = *step.state.unreported_since.get_or_insert(step.now.moment);
    is_under_way && step.is_before(since + BRIEF)
}

/// Whether waiting alone would get any further. Failures and background scripts don't count.
fn is_working(step: &Step<'_>) -> bool {
    let state = &*step.state;
    let mut active = state.configs.iter().filter(|config| !config.paused);
    let is_working = |config: &Config| {
        config.rendering.is_some()
            || config.in_force.as_ref().is_some_and(|it| it.is_working())
            || config.candidate().is_some_and(|it| it.revision.health.is_working())
    };
    let is_asking =
        !state.running.is_empty() || state.node.is_being_read || state.package_lock.is_asked;
    state.problem.is_none()
        && (is_asking
            || (!state.settings.read_only && step.writer().is_some())
            || active.any(is_working))
}

pub fn synced(step: &mut Step<'_>, result: Result<(), Problem>) {
    let (failure, was_lost) = (result.err(), step.state.problem.is_some());
    if failure.is_some() {
        step.state.stale.garbage = true;
        step.wake_in(SLOW_POLL);
    }
    step.state.problem = failure.filter(|problem| problem.reason == Reason::StateDamaged);
    match step.state.problem.clone() {
        Some(Problem { reason, cause: message, .. }) => {
            step.effects
                .extend((!was_lost).then_some(Effect::Log(Log::Stopped { reason, message })));
            step.wake_in(LOST_STORE_POLL);
        }
        None if was_lost => {
            step.state.configs.iter_mut().for_each(|it| it.retry_now(step.now, |_| true))
        }
        None => {}
    }
}
