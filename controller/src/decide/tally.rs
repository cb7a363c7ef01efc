//! Counting a config's nodes, and picking the few that its status names.

use hostconfig_crds::config_status::{FleetReason as Reason, NodeCounts};

use super::{
    host::Host,
    pass::Pass,
    place::{Place, Step, Wait},
    reasons,
    rollout::Rollout,
    target::Target,
};

/// How many nodes each list names.
pub const NAMED: usize = 5;

/// Reasons, each with the index of its place, most pressing first.
pub type Firsts = Vec<(Reason, usize)>;

#[derive(Default)]
pub struct Tally {
    pub counts: NodeCounts,
    /// Nodes that have said whether they have drifted.
    pub audited: u32,
    pub failures: Firsts,
    pub waits: Firsts,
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

pub fn of(pass: &Pass<'_>, rollout: &Rollout<'_>, hosts: &[Host<'_>]) -> Tally {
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
        let Some(reason) = reasons::of(pass, rollout, place, host) else {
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
