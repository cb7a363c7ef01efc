//! Decides whether a config's change caused a node's failure. The only evidence is the timing.

use std::time::Duration;

use hostconfig_crds::{
    host_config::Mode,
    host_state::{Admission, Phase},
    node_state::AgentReport,
    reason::Reason,
};
use jiff::Timestamp;

use crate::decide::{
    clock::after,
    host::{Entry, Host},
    target::Target,
};
use crate::fleet::Report;

/// A failure this soon after a change counts as its result. Kubernetes needs 50 s to notice a dead kubelet.
pub const SUSPECT_WINDOW: Duration = Duration::from_secs(90);
/// How long to wait for the agent of a Node that is not Ready. The agent may outlive a broken kubelet.
pub const TIME_TO_ANSWER: Duration = Duration::from_secs(30);
/// How long a running agent may take to report on a new entry.
const TIME_TO_ARRIVE: Duration = Duration::from_secs(2);

/// The time from which a Node that is not Ready counts as failed by this config, or `None` if it does not.
pub fn lost_since(target: &Target<'_>, host: &Host<'_>) -> Option<Timestamp> {
    let (node, down) = (host.node, host.node.ready_changed);
    if node.ready || node.is_starting() {
        return None;
    }
    let (entry, report) = (host.entry(target.name)?, host.report(target.name)?);
    entry.assignment.filter(|assignment| assignment.mode == Mode::Enforce)?;
    let in_slot = entry.admission == Admission::Slot;
    if was_sent_fix(target, host) || host.is_drained_for(target.name) {
        // The node was expected to be down, but must come back soon after the work is done.
        return report.is_done().then(|| after(report.since, SUSPECT_WINDOW));
    }

    let finished = report.first_done();
    let changed = finished.unwrap_or(entry.assigned_at);
    let planned = host.spec().drain.as_ref().is_some_and(|drain| drain.granted)
        || node.cordoned_at().is_some_and(|time| changed < time && time <= down);
    // A new leader can't tell whether `finished` is the end of the first work or the end of a later repair, so
    // a proven revision is suspected only within its progress deadline.
    let recent = !target.is_proven_on(host)
        || report.has_needed_drain
        || finished.unwrap_or(down).min(down) <= after(entry.assigned_at, target.deadline().0);
    if planned || !recent {
        return None;
    }
    match finished {
        Some(finished) => {
            let was_up = in_slot || (entry.assigned_at < down && finished <= down);
            let is_soaking = target.soak().is_some()
                && target.is_canary(host)
                && entry.assignment.is_some_and(|it| target.is_met_by(it, node));
            let is_soon =
                is_soaking || down <= after(finished, SUSPECT_WINDOW.max(target.min_ready()));
            (was_up && is_soon).then_some(down)
        }
        None if !in_slot || report.needs_drain || report.phase == Phase::Conflict => None,
        None if report.has_reason(Reason::NodeUnhealthy) => Some(down),
        // The node keeps its slot for a short time, in which its agent may report the cause.
        None => Some(after(down, TIME_TO_ANSWER)),
    }
}

/// Whether a failure on the node comes from the config's last change, which never worked or took the node down.
pub fn is_own_failure(target: &Target<'_>, host: &Host<'_>) -> bool {
    (!target.is_proven_on(host) && !has_relapsed(target, host))
        || lost_since(target, host).is_some()
}

/// Whether the node was given its entry while it was down, in the hope that the change brings it back.
pub fn was_sent_fix(target: &Target<'_>, host: &Host<'_>) -> bool {
    host.entry(target.name).is_some_and(|entry| {
        entry.admission == Admission::Unreachable && host.node.ready_changed <= entry.assigned_at
    })
}

/// Whether the Node went down, or kubelet or the runtime broke, just after the config's change.
pub fn is_suspect(target: &Target<'_>, host: &Host<'_>) -> bool {
    let enforced = host.assignment(target.name).is_some_and(|it| it.mode == Mode::Enforce);
    let unhealthy = host.report(target.name).is_some_and(|report| {
        let soon = |finished| report.since <= after(finished, SUSPECT_WINDOW);
        report.has_reason(Reason::NodeUnhealthy)
            && (!has_relapsed(target, host) || report.first_done().is_some_and(soon))
    });
    (enforced && unhealthy) || lost_since(target, host).is_some()
}

/// Whether a revision was marked as proven too early: a node that helped to prove it has since gone down because
/// of it, or has rolled it back. A node that gets the revision later and fails on it says nothing of the others.
pub fn has_refuted_proven(target: &Target<'_>, host: &Host<'_>) -> bool {
    let Some(entry) = host.entry(target.name) else { return false };
    let in_slot = entry.admission == Admission::Slot;
    let went_first = entry.assignment.is_some_and(|it| it.goes_first);
    let is_rolled_back_late = host.report(target.name).is_some_and(|report| {
        report.is_rolled_back() && (went_first || (in_slot && was_ready(entry, report)))
    });
    target.is_proven_on(host)
        && (is_rolled_back_late || (in_slot && lost_since(target, host).is_some()))
}

/// Whether the entry has been Ready. A new leader has not seen that, but the Ready condition has then changed
/// after the entry arrived.
pub fn was_ready(entry: Entry<'_>, report: &Report) -> bool {
    report.first_done().is_some() || report.transition > after(entry.assigned_at, TIME_TO_ARRIVE)
}

/// Whether the node is still on its first attempt at an entry whose drain needs no window. A later repair waits.
pub fn may_drain_at_any_time(host: &Host<'_>, config: &str) -> bool {
    host.entry(config).zip(host.report(config)).is_some_and(|(entry, report)| {
        let is_first_attempt = report.first_done().is_none()
            && report.transition <= after(entry.assigned_at, SUSPECT_WINDOW);
        report.is_rolled_back() || (entry.skips_window && is_first_attempt)
    })
}

/// Whether the node has relapsed on the proven revision. Such a failure says nothing about a newer revision.
pub fn has_relapsed_at_proven(target: &Target<'_>, host: &Host<'_>) -> bool {
    target.is_proven_on(host) && has_relapsed(target, host)
}

/// Whether the node had already finished its entry before the state that it reports now.
pub fn has_relapsed(target: &Target<'_>, host: &Host<'_>) -> bool {
    host.entry(target.name).zip(host.report(target.name)).is_some_and(|(entry, report)| {
        // The Ready condition starts when the entry arrives, so a much later transition is a loss of Ready.
        let fell = target.is_proven_on(host)
            && report.transition > after(entry.assigned_at, SUSPECT_WINDOW);
        report.first_done().is_some() || fell
    })
}
