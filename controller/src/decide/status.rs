//! A config's status, finished in one place.

use std::time::Duration;

use hostconfig_crds::{
    conditions::{Conditions, DRIFTED, READY, RECONCILING, STALLED},
    config_status::{FleetReason as Reason, HostConfigStatus, NodeCounts, NodeNote},
    host_state::Admission,
};

use super::{
    blame, history,
    host::Host,
    notes,
    pass::Pass,
    place::{Place, Step, Wait},
    rollout::Rollout,
    rounds::Round,
    soak::Soak,
    target::Target,
};

/// How many nodes each list names.
pub const NAMED: usize = 5;
/// A source that is applied along with its config may arrive just after it.
const SOURCE_GRACE: Duration = Duration::from_secs(2);

/// Reasons, each with the index of its place, most pressing first.
type Firsts = Vec<(Reason, usize)>;

#[derive(Default)]
struct Tally {
    counts: NodeCounts,
    /// Nodes that have said whether they have drifted.
    audited: u32,
    failures: Firsts,
    waits: Firsts,
}

/// What an audit, or a config's assertions, have found on one node.
#[derive(Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Findings {
    has_drifted: bool,
    is_audited: bool,
}

impl Findings {
    pub fn of(target: &Target<'_>, place: &Place<'_>, host: &Host<'_>) -> Self {
        if (target.enforces() && target.spec.assertions.is_empty()) || !place.is_current() {
            return Self::default();
        }
        let report = host.report(target.name);
        let lacks_updates = !target.enforces()
            && host.pending(target.name).is_some_and(|it| !it.releases.is_empty());
        Self {
            has_drifted: lacks_updates || report.is_some_and(|it| it.drifted),
            is_audited: report.is_some_and(|it| it.is_audited),
        }
    }
}

pub fn of(
    pass: &Pass<'_>,
    rollout: &Rollout<'_>,
    round: &Round,
    hosts: &[Host<'_>],
) -> HostConfigStatus {
    let target = rollout.target;
    let previous = &target.config.status;
    let tally = tally(pass, rollout, hosts);
    let describe = |firsts: &Firsts| -> Vec<NodeNote> {
        let places = firsts.iter().map(|&(reason, at)| (reason, &rollout.places[at]));
        places.map(|(why, it)| notes::note(pass, rollout, it, &hosts[it.host], why)).collect()
    };
    let (failures, waits) = (describe(&tally.failures), describe(&tally.waits));
    let (state, reason, message) = undone(
        rollout,
        unfinished(pass, rollout, round, verdict(pass, rollout, &tally, &failures, &waits)),
    );

    let counts = tally.counts;
    let maker = Conditions {
        previous: &previous.conditions,
        generation: target.config.generation,
        now: pass.clock.now,
    };
    let mut conditions = Vec::from([READY, RECONCILING, STALLED].map(|kind| {
        let words = if kind == READY || kind == state { message.as_str() } else { "" };
        maker.make(kind, kind == state, reason.as_str(), words)
    }));
    let is_audited = match target.enforces() {
        true => !target.spec.assertions.is_empty() && tally.audited >= counts.ready,
        false => true,
    };
    if counts.drifted > 0 || (is_audited && state == READY) {
        let reason = if counts.drifted > 0 { Reason::DriftFound } else { Reason::InSync };
        let words = format!(
            "{} of {} drifted{}",
            counts.drifted,
            nodes(counts.selected),
            audit_hint(target.name, &counts)
        );
        conditions.push(maker.make(DRIFTED, counts.drifted > 0, reason.as_str(), words));
    }

    // Audit proves nothing, and nor does a rollout that reached no node.
    let finished = target.enforces() && counts.ready > 0 && rollout.is_through();
    let update_revision = target.update_revision.map(str::to_owned);
    // A rollout can finish before Kubernetes notices what it has done to the nodes.
    let refuted = rollout.places.iter().filter(|place| place.has_failed()).any(|place| {
        let host = &hosts[place.host];
        host.assignment(target.name).is_some_and(|it| it.admission == Admission::Slot)
            && blame::is_proven(target, host)
            && blame::lost_from(target, host).is_some()
    });
    let soaked = update_revision.clone().filter(|_| rollout.soak == Soak::Passed);
    let proven = previous.current_revision.clone().filter(|_| !refuted);
    HostConfigStatus {
        observed_generation: target.config.generation,
        conditions,
        current_revision: if finished { update_revision.clone() } else { proven },
        update_revision,
        summary: Some(counts.summary()),
        nodes: Some(counts),
        failures,
        waits,
        history: history::of(pass.fleet, target.config, target.resolution, pass.clock.now),
        soaked_revision: soaked.or_else(|| previous.soaked_revision.clone()),
        updates: round.status.clone(),
    }
}

fn tally(pass: &Pass<'_>, rollout: &Rollout<'_>, hosts: &[Host<'_>]) -> Tally {
    let Tally { mut counts, mut audited, mut failures, mut waits } = Tally::default();
    let target = rollout.target;
    for (at, place) in rollout.places.iter().enumerate() {
        let (host, nodes) = (&hosts[place.host], place.stands_for);
        let if_so = |holds: bool| if holds { nodes } else { 0 };
        counts.selected += if_so(place.selected);
        counts.removing += if_so(!place.selected);
        counts.updated += if_so(place.selected && place.is_current());
        let findings = Findings::of(target, place, host);
        counts.drifted += if_so(findings.has_drifted);
        audited += if_so(findings.is_audited);
        let Some(reason) = notes::reason(pass, rollout, place, host) else {
            counts.ready += nodes;
            continue;
        };
        *match reason {
            _ if place.has_failed() => &mut counts.failed,
            Reason::Conflict => &mut counts.conflicted,
            Reason::AgentDown => &mut counts.unknown,
            Reason::NodePaused => &mut counts.paused,
            Reason::NodeUnreachable => &mut counts.unreachable,
            _ if place.is_current() || place.holds_slot => &mut counts.progressing,
            _ => &mut counts.pending,
        } += nodes;
        let firsts = match reason {
            Reason::NodeFailing
            | Reason::NodeLost
            | Reason::ProgressDeadlineExceeded
            | Reason::Conflict => &mut failures,
            // The condition says what they wait for.
            Reason::WaitingForBudget if matches!(place.step, Step::Wait(Wait::Stalled)) => continue,
            _ => &mut waits,
        };
        let rank = |&(reason, at): &(Reason, usize)| {
            let place = &rollout.places[at];
            (!place.has_failed(), place.has_failed() && !place.is_current(), reason.rank())
        };
        let position = firsts.partition_point(|earlier| rank(earlier) <= rank(&(reason, at)));
        if position < NAMED {
            firsts.insert(position, (reason, at));
            firsts.truncate(NAMED);
        }
    }
    Tally { counts, audited, failures, waits }
}

/// The one condition that is true, with its reason and message.
fn verdict(
    pass: &Pass<'_>,
    rollout: &Rollout<'_>,
    tally: &Tally,
    failures: &[NodeNote],
    waits: &[NodeNote],
) -> (&'static str, Reason, String) {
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
        Some((Reason::Conflict, cause)) => (STALLED, Reason::Conflict, cause),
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

/// Every node may be Ready while there is more to come.
fn unfinished(
    pass: &Pass<'_>,
    rollout: &Rollout<'_>,
    round: &Round,
    verdict: (&'static str, Reason, String),
) -> (&'static str, Reason, String) {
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

/// Nodes that are undone don't have what the spec says, however well they are doing.
fn undone(
    rollout: &Rollout<'_>,
    verdict: (&'static str, Reason, String),
) -> (&'static str, Reason, String) {
    let target = rollout.target;
    let Some(past) = target.undone_to.filter(|_| !target.config.deleting) else { return verdict };
    let message = format!(
        "undone to revision {} until the spec or a source changes; {}",
        past.number, verdict.2
    );
    (STALLED, Reason::Undone, message)
}

fn audit_hint(config: &str, counts: &NodeCounts) -> String {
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

fn nodes(count: u32) -> String {
    format!("{count} node{}", if count == 1 { "" } else { "s" })
}
