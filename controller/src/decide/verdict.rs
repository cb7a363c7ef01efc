//! Which of Ready, Reconciling and Stalled a config is.

use std::time::Duration;

use hostconfig_crds::{
    conditions::{READY, RECONCILING, STALLED},
    config_status::{FleetReason as Reason, NodeCounts, NodeNote},
};

use super::{
    notes, pass::Pass, progress::Progress, rollout::Rollout, rounds::Round, tally::Tally,
    target::Target,
};

/// A source that is applied along with its config may arrive just after it.
const SOURCE_GRACE: Duration = Duration::from_secs(2);

/// The one condition that is true, with its reason and message.
type Verdict = (&'static str, Reason, String);

/// How far the revision that is rolling out has come, whether it is the latest or the target of an undo.
pub fn of(
    pass: &Pass<'_>,
    rollout: &Rollout<'_>,
    round: &Round,
    tally: &Tally,
    failures: &[NodeNote],
    waits: &[NodeNote],
) -> Verdict {
    unfinished(pass, rollout, round, of_nodes(pass, rollout, tally, failures, waits))
}

fn of_nodes(
    pass: &Pass<'_>,
    rollout: &Rollout<'_>,
    tally: &Tally,
    failures: &[NodeNote],
    waits: &[NodeNote],
) -> Verdict {
    let (target, counts) = (rollout.target, &tally.counts);
    if let Some(problem) = target.problem.as_ref().filter(|_| !target.config.deleting) {
        let early = problem.reason == Reason::MissingSource
            && !pass.clock.has_passed(target.resolution.since, SOURCE_GRACE);
        let state = if early { RECONCILING } else { STALLED };
        return (state, problem.reason, problem.message.clone());
    }
    if target.spec.suspend {
        let message = "nothing is rolled out, repaired or reverted until spec.suspend is unset";
        return (RECONCILING, Reason::Suspended, message.to_owned());
    }
    if target.needs_storing() {
        return match pass.fleet.refused_revisions.get(target.name) {
            Some(why) => (RECONCILING, Reason::WriteRefused, why.clone()),
            None => (RECONCILING, Reason::Progressing, "storing the revision".to_owned()),
        };
    }

    let progress = if target.config.deleting || (counts.selected == 0 && counts.removing > 0) {
        format!("{} left to revert", nodes(counts.removing))
    } else {
        let done = if target.enforces() { "ready" } else { "audited" };
        let drifted = if counts.drifted > 0 {
            format!(", {} drifted", counts.drifted)
        } else {
            String::new()
        };
        format!("{} of {} {done}{drifted}", counts.ready, nodes(counts.selected))
    };
    let named = tally.failures.iter().zip(failures).chain(tally.waits.iter().zip(waits));
    let first = named.map(|(&(reason, _), note)| (reason, cite(note))).next();
    let skipped = counts.ready + counts.unreachable == counts.selected + counts.removing;
    let excused = skipped && (counts.ready > 0 || counts.selected == 0) && !target.config.deleting;
    match first {
        Some((_, cause)) if rollout.halted => {
            let allowed = target.spec.rollout.max_failures;
            let failed = nodes(counts.failed);
            (
                STALLED,
                Reason::RolloutHalted,
                format!("{failed} failed (maxFailures is {allowed}); {cause}"),
            )
        }
        Some((Reason::Conflict, cause)) if is_in_conflict(rollout) => {
            (STALLED, Reason::Conflict, cause)
        }
        Some((Reason::Conflict, cause)) => {
            (RECONCILING, Reason::Progressing, format!("{progress}; before this change, {cause}"))
        }
        Some((reason, cause)) if !excused => (RECONCILING, reason, format!("{progress}; {cause}")),
        _ if target.config.deleting => (RECONCILING, Reason::Removing, progress),
        _ if counts.selected == 0 => {
            (READY, Reason::NoNodesSelected, "the config selects no node; compare its nodeSelector with: kubectl get nodes --show-labels".to_owned())
        }
        _ => {
            let reason = if target.enforces() { Reason::Converged } else { Reason::Audited };
            let note = format!("; skipped {} that can't be reached", nodes(counts.unreachable));
            let progress = if counts.unreachable > 0 { progress + &note } else { progress };
            (READY, reason, progress + &audit_hint(target.name, counts))
        }
    }
}

/// A conflict on a node that still has an earlier revision does not count, as the latest may end it.
fn is_in_conflict(rollout: &Rollout<'_>) -> bool {
    rollout.places.iter().any(|it| it.is_current() && it.progress == Some(Progress::Conflict))
}

/// Every node may be Ready while there is more to come.
fn unfinished(pass: &Pass<'_>, rollout: &Rollout<'_>, round: &Round, verdict: Verdict) -> Verdict {
    let refused =
        pass.fleet.refused_revisions.get(rollout.target.name).filter(|_| round.freeze.is_some());
    // The round may bring what ends a halt.
    let may_move = verdict.0 == READY || verdict.1 == Reason::RolloutHalted;
    match (refused, round.awaited.filter(|_| may_move && !rollout.target.spec.suspend)) {
        (Some(why), _) => (RECONCILING, Reason::WriteRefused, why.clone()),
        (_, Some(0)) => (RECONCILING, Reason::CollectingUpdates, "freezing the updates".to_owned()),
        (_, Some(count)) => {
            let awaited = nodes(count);
            (
                RECONCILING,
                Reason::CollectingUpdates,
                format!("waiting for {awaited} to report the pending updates"),
            )
        }
        _ if verdict.0 == READY && rollout.soak.holds_back() => {
            (RECONCILING, Reason::CanarySoaking, notes::soaking(rollout.soak))
        }
        _ => verdict,
    }
}

/// An undone config is Stalled however well its nodes are doing, as they don't have what the spec says.
/// A problem with the spec is reported in place of this.
pub fn of_undo(target: &Target<'_>, of_rollout: &Verdict) -> Option<Verdict> {
    if target.config.deleting || target.problem.is_some() {
        return None;
    }
    let (number, progress) = (target.undone_to?.number, &of_rollout.2);
    let message = format!("undone to revision {number} until there is a new revision; {progress}");
    Some((STALLED, Reason::Undone, message))
}

pub fn audit_hint(config: &str, counts: &NodeCounts) -> String {
    if counts.drifted > 0 {
        format!("; see: kubectl hostconfig audit {config}")
    } else {
        String::new()
    }
}

fn cite(note: &NodeNote) -> String {
    match note.resource.as_ref().filter(|resource| !note.message.contains(*resource)) {
        Some(resource) => format!("{}: {resource}: {}", note.node, note.message),
        None => format!("{}: {}", note.node, note.message),
    }
}

pub fn nodes(count: u32) -> String {
    hostconfig_text::count(count as usize, "node")
}
