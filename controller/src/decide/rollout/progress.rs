//! How far a node has come with its current entry, which may be for an earlier revision.

use std::time::Duration;

use hostconfig_crds::{
    host_config::Mode,
    host_state::{Admission, Phase},
};

use super::attribution::{self, TIME_TO_ANSWER};
use crate::decide::{
    clock::{Clock, after},
    host::{Entry, Host, Presence},
    target::Target,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Progress {
    /// The agent has not reported on the entry, so the node may be done, working or failing.
    Unanswered,
    Working,
    NeedsDrain,
    /// The work is done, but the node is still drained, or has yet to run its hooks.
    Drained,
    /// The work is done, but the node has not yet been Ready for `minReady`.
    AwaitingMinReady,
    Done,
    Conflict,
    Failed,
    Overdue,
    /// The node went down just after this entry changed it.
    Lost,
    Paused,
    /// The node is down for a reason other than this entry.
    Skipped,
}

impl Progress {
    pub fn is_failure(self) -> bool {
        matches!(self, Self::Failed | Self::Overdue | Self::Lost)
    }

    pub fn is_unfinished(self) -> bool {
        !matches!(self, Self::Done | Self::Paused | Self::Skipped)
    }
}

pub fn of(target: &Target<'_>, host: &Host<'_>, entry: Entry<'_>, clock: &Clock) -> Progress {
    let node = host.node;

    let told_to_pause = target.spec.suspend || host.is_paused(target.name);
    if told_to_pause || host.reports_pause(target.name) {
        return if !node.ready {
            Progress::Skipped
        } else if told_to_pause || host.has_answered() {
            Progress::Paused
        } else {
            // The node is resuming, and may have been paused in the middle of this entry.
            Progress::Unanswered
        };
    }

    let report = host.report(target.name);
    let granted = host.spec().is_granted(entry.id);
    let done_at = report.filter(|it| it.is_done()).map(|it| it.since.max(entry.assigned_at));
    match (report, done_at) {
        (Some(report), _) if report.phase == Phase::Failed => return Progress::Failed,
        (_, Some(_)) if node.ready && (granted || host.awaited_hook(target.name).is_some()) => {
            return Progress::Drained;
        }
        (_, Some(since)) if node.ready => {
            let min_ready = target.min_ready();
            // `minReady` does not pass while the agent is away, because nothing would report a new failure.
            let unwatched =
                matches!(host.presence, Presence::Away(left) if left < after(since, min_ready));
            let has_lasted =
                min_ready.is_zero() || (clock.has_passed(since, min_ready) && !unwatched);
            return if has_lasted { Progress::Done } else { Progress::AwaitingMinReady };
        }
        (Some(report), _) if node.ready && report.phase == Phase::Conflict => {
            return Progress::Conflict;
        }
        (Some(report), _) if node.ready && report.needs_drain && !granted => {
            return Progress::NeedsDrain;
        }
        _ => {}
    }

    let lost_since = attribution::lost_since(target, host);
    let lost = lost_since.is_some_and(|time| clock.has_passed(time, Duration::ZERO));
    if lost && done_at.is_some() {
        return Progress::Lost;
    }
    if !node.ready && !granted && lost_since.is_none() {
        let audit = entry.assignment.is_some_and(|assignment| assignment.mode == Mode::Audit);
        let finished_first =
            done_at.is_some_and(|since| after(since, target.min_ready()) <= node.ready_changed);
        let was_down_anyway = match entry.admission {
            Admission::Slot => false,
            Admission::Joined => true,
            Admission::Unreachable if entry.assignment.is_none() || done_at.is_some() => true,
            Admission::Unreachable => {
                report.is_none() && clock.has_passed(entry.assigned_at, TIME_TO_ANSWER)
            }
        };
        if audit || finished_first || was_down_anyway {
            return Progress::Skipped;
        }
    }

    let drain = if granted { host.spec().drain.as_ref() } else { None };
    let restarts = [
        host.state.map(|state| state.meta.created),
        report.map(|report| report.since),
        drain.and_then(|drain| drain.granted_at.as_ref()).map(|time| time.0),
        (entry.admission != Admission::Slot).then_some(node.ready_changed),
    ];
    let start = restarts.into_iter().flatten().fold(entry.assigned_at, Ord::max);
    match report {
        _ if clock.has_passed(start, target.deadline().0) => Progress::Overdue,
        _ if lost => Progress::Lost,
        Some(_) => Progress::Working,
        None => Progress::Unanswered,
    }
}
