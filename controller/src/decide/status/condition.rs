//! Chooses which of a config's Ready, Reconciling and Stalled conditions is true, and its message.

use std::time::Duration;

use hostconfig_crds::{
    conditions::{READY, RECONCILING, STALLED},
    config_status::{FleetReason as Reason, NodeCounts},
};

use super::notes::{self, Note};
use crate::decide::{
    pass::Pass,
    patching::Round,
    rollout::{Progress, Rollout},
    target::Target,
    windows,
};

/// A source that is applied along with its config may arrive just after it.
const SOURCE_GRACE: Duration = Duration::from_secs(2);

/// The one condition of `Ready`, `Reconciling` and `Stalled` that is true.
#[derive(Clone)]
pub struct MainCondition {
    pub kind: &'static str,
    pub reason: Reason,
    pub message: String,
    /// The short form of a message that ends with a note about a node.
    pub headline: Option<String>,
}

fn new(kind: &'static str, reason: Reason, message: impl Into<String>) -> MainCondition {
    MainCondition { kind, reason, message: message.into(), headline: None }
}

fn reconciling(reason: Reason, message: impl Into<String>) -> MainCondition {
    new(RECONCILING, reason, message)
}

fn citing(kind: &'static str, reason: Reason, headline: String, cause: &str) -> MainCondition {
    MainCondition {
        kind,
        reason,
        message: format!("{headline}; {cause}"),
        headline: Some(headline),
    }
}

/// Describes the rollout of the latest revision, or of the target of an undo. `first` is the most urgent note.
pub fn of_rollout(
    pass: &Pass<'_>,
    rollout: &Rollout<'_>,
    round: &Round,
    counts: &NodeCounts,
    first: Option<&Note>,
) -> MainCondition {
    let target = rollout.target;
    if round.freeze.is_some()
        && let Some(why) = pass.fleet.refused_revisions.get(target.name)
    {
        return reconciling(Reason::WriteRefused, why);
    }
    let condition = of_nodes(pass, rollout, counts, first);
    // A round of patching is shown in place of a halt too, because its updates may end the halt.
    let shows_round = !target.spec.suspend
        && (condition.kind == READY || condition.reason == Reason::RolloutHalted);
    let is_behind = pass.fleet.listings.get(target.name).is_some_and(|it| it.is_behind());
    match round.awaited {
        Some(0) if shows_round => reconciling(Reason::CollectingUpdates, "freezing the updates"),
        Some(count) if shows_round => {
            let message = format!("waiting for {} to report the pending updates", nodes(count));
            reconciling(Reason::CollectingUpdates, message)
        }
        _ if condition.kind == READY && round.waits_for_window => {
            let until = windows::describe_wait(target.spec, pass.clock.now);
            reconciling(Reason::WaitingForWindow, format!("a round of patching waits {until}"))
        }
        _ if condition.kind == READY && rollout.soak.holds_back() => {
            reconciling(Reason::CanarySoaking, notes::soaking(rollout.soak))
        }
        _ if condition.kind == READY
            && let Some(message) = &round.unknown =>
        {
            reconciling(Reason::UpdatesUnknown, message)
        }
        _ if condition.kind == READY && is_behind => {
            reconciling(Reason::Progressing, "a list of nodes has changed, and is rolled out next")
        }
        _ => condition,
    }
}

fn of_nodes(
    pass: &Pass<'_>,
    rollout: &Rollout<'_>,
    counts: &NodeCounts,
    first: Option<&Note>,
) -> MainCondition {
    let target = rollout.target;
    if !target.config.deleting
        && let Some(problem) = &target.problem
    {
        let early = problem.reason == Reason::MissingSource
            && !pass.clock.has_passed(target.resolution.since, SOURCE_GRACE);
        return new(if early { RECONCILING } else { STALLED }, problem.reason, &problem.message);
    }
    if target.spec.suspend {
        let message = "nothing is rolled out, repaired or reverted until spec.suspend is unset";
        return reconciling(Reason::Suspended, message);
    }
    if target.needs_storing() {
        return match pass.fleet.refused_revisions.get(target.name) {
            Some(why) => reconciling(Reason::WriteRefused, why),
            None => reconciling(Reason::Progressing, "storing the revision"),
        };
    }

    let progress = if target.config.deleting || (counts.selected == 0 && counts.removing > 0) {
        format!("{} left to revert", nodes(counts.removing))
    } else {
        let done = if target.enforces() { "ready" } else { "audited" };
        let drifted = (counts.drifted > 0).then(|| format!(", {} drifted", counts.drifted));
        format!("{} of {} {done}", counts.ready, nodes(counts.selected))
            + &drifted.unwrap_or_default()
    };
    let skipped = counts.ready + counts.unreachable == counts.selected + counts.removing;
    let excused = skipped && (counts.ready > 0 || counts.selected == 0) && !target.config.deleting;
    match first.map(|note| (note.reason, &note.citation)) {
        Some((_, cause)) if rollout.halted => {
            let (failed, allowed) = (nodes(counts.failed), target.spec.rollout.max_failures);
            let headline = format!("{failed} failed (maxFailures is {allowed})");
            citing(STALLED, Reason::RolloutHalted, headline, cause)
        }
        Some((Reason::Conflict, cause)) if is_in_conflict(rollout) => {
            let headline = Some(Reason::Conflict.as_str().to_owned());
            MainCondition { headline, ..new(STALLED, Reason::Conflict, cause) }
        }
        Some((Reason::Conflict, cause)) => {
            reconciling(Reason::Progressing, format!("{progress}; before this change, {cause}"))
        }
        Some((reason, cause)) if !excused => citing(RECONCILING, reason, progress, cause),
        _ if target.config.deleting => reconciling(Reason::Removing, progress),
        _ if counts.selected == 0 => {
            let message = "the config selects no node; compare its nodeSelector with: kubectl get nodes --show-labels";
            new(READY, Reason::NoNodesSelected, message)
        }
        _ => {
            let reason = if target.enforces() { Reason::Converged } else { Reason::Audited };
            let note = format!("; skipped {} that can't be reached", nodes(counts.unreachable));
            let progress = if counts.unreachable > 0 { progress + &note } else { progress };
            new(READY, reason, progress + &audit_hint(target.name, counts))
        }
    }
}

/// Only a conflict at the latest revision counts, because that revision may end an earlier revision's conflict.
fn is_in_conflict(rollout: &Rollout<'_>) -> bool {
    rollout.members.iter().any(|it| it.is_current() && it.progress == Some(Progress::Conflict))
}

/// An undone config is always Stalled, because its nodes don't have what the spec says. Returns `None` if there
/// is no undo, or if a deletion or a problem with the spec must be reported instead.
pub fn of_undo(target: &Target<'_>, of_rollout: &MainCondition) -> Option<MainCondition> {
    if target.config.deleting || target.problem.is_some() {
        return None;
    }
    let (number, progress) = (target.undone_to?.number, &of_rollout.message);
    let message = format!("undone to revision {number} until there is a new revision; {progress}");
    Some(new(STALLED, Reason::Undone, message))
}

pub fn audit_hint(config: &str, counts: &NodeCounts) -> String {
    match counts.drifted {
        0 => String::new(),
        _ => format!("; see: kubectl hostconfig audit {config}"),
    }
}

pub fn nodes(count: u32) -> String {
    hostconfig_text::count(count as usize, "node")
}
