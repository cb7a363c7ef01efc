//! Whether a node's trouble began with a config's change. Only the timing can tell.

use std::time::Duration;

use hostconfig_crds::{
    host_config::Mode,
    host_state::{Admission, Phase},
    reason::Reason,
};
use jiff::Timestamp;

use super::{clock::after, host::Host, target::Target};

/// Kubernetes takes up to 50 s to notice a dead kubelet.
const SOON: Duration = Duration::from_secs(90);
/// A Node that is not Ready may still have a living agent, as when a config has broken kubelet.
pub const TIME_TO_ANSWER: Duration = Duration::from_secs(30);

/// From when a Node that is not Ready counts as failed by its assignment, if it does.
pub fn lost_from(target: &Target<'_>, host: &Host<'_>) -> Option<Timestamp> {
    let (node, down) = (host.node, host.node.ready_changed);
    if node.ready || node.is_starting() {
        return None;
    }
    let (entry, report) = (host.entry(target.name)?, host.report(target.name)?);
    entry.assignment.filter(|assignment| assignment.mode == Mode::Enforce)?;
    let in_slot = entry.admission == Admission::Slot;
    if is_mending(target, host) || host.is_granted(entry.id) {
        // It was meant to be down, but not once the work is done.
        return report.is_done().then(|| after(report.since, SOON));
    }

    let finished = report.first_done();
    let changed = finished.unwrap_or(entry.assigned_at);
    let planned = host.spec().drain.as_ref().is_some_and(|drain| drain.granted)
        || node.cordoned_at().is_some_and(|time| changed < time && time <= down);
    // A new leader can't tell the end of the work from the end of a later relapse.
    let recent = !is_proven(target, host)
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
            let is_soon = is_soaking || down <= after(finished, SOON.max(target.min_ready()));
            (was_up && is_soon).then_some(down)
        }
        None if !in_slot || report.needs_drain || report.phase == Phase::Conflict => None,
        None if report.says(Reason::NodeUnhealthy) => Some(down),
        // It holds its slot meanwhile, and its agent may yet say what is wrong.
        None => Some(after(down, TIME_TO_ANSWER)),
    }
}

/// The node was given its entry while down, in the hope of bringing it back.
pub fn is_mending(target: &Target<'_>, host: &Host<'_>) -> bool {
    host.entry(target.name).is_some_and(|entry| {
        entry.admission == Admission::Unreachable && host.node.ready_changed <= entry.assigned_at
    })
}

/// The Node went down, or its agent found kubelet or the runtime broken, just after the change.
pub fn is_suspect(target: &Target<'_>, host: &Host<'_>) -> bool {
    let enforced = host.assignment(target.name).is_some_and(|it| it.mode == Mode::Enforce);
    let unhealthy = host.report(target.name).is_some_and(|report| {
        let soon = |finished| report.since <= after(finished, SOON);
        report.says(Reason::NodeUnhealthy)
            && (!has_relapsed(target, host) || report.first_done().is_some_and(soon))
    });
    (enforced && unhealthy) || lost_from(target, host).is_some()
}

/// The node's revision has been rolled out in full.
pub fn is_proven(target: &Target<'_>, host: &Host<'_>) -> bool {
    let current = target.config.status.current_revision.as_ref();
    host.assignment(target.name).is_some_and(|assignment| Some(&assignment.revision) == current)
}

/// The node had finished its entry before whatever it reports now.
pub fn has_relapsed(target: &Target<'_>, host: &Host<'_>) -> bool {
    host.entry(target.name).zip(host.report(target.name)).is_some_and(|(entry, report)| {
        // The Ready condition starts with the entry, so a much later start is a fall from Ready.
        let fell = is_proven(target, host) && report.transition > after(entry.assigned_at, SOON);
        report.first_done().is_some() || fell
    })
}
