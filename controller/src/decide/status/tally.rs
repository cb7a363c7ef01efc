//! Counts a config's nodes, and picks the few that its status names.

use hostconfig_crds::config_status::{FleetReason as Reason, NodeCounts};

use super::reasons::{Subject, node_reason};
use crate::decide::{
    host::Host,
    pass::Pass,
    rollout::{Member, NextStep, Rollout, Wait},
    target::Target,
};

/// The most nodes that `status.failures` and `status.waits` each name.
pub const MAX_NAMED: usize = 5;

/// The reason and the member's index for each node that a list names, the most urgent first.
pub type NamedNodes = Vec<(Reason, usize)>;

#[derive(Default)]
pub struct Tally {
    pub counts: NodeCounts,
    /// How many nodes have reported whether they have drifted.
    pub audited: u32,
    pub failures: NamedNodes,
    pub waits: NamedNodes,
}

/// What an audit, or a config's assertions, have found on one node.
#[derive(Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Drift {
    has_drifted: bool,
    is_audited: bool,
}

impl Drift {
    pub fn of(target: &Target<'_>, member: &Member<'_>, host: &Host<'_>) -> Self {
        if (target.enforces() && target.spec.assertions.is_empty()) || !member.is_current() {
            return Self::default();
        }
        let pending = host.pending(target.name).map_or(0, |it| it.releases.len());
        Self {
            has_drifted: host.view().has_drifted(target.name, target.spec.mode, pending),
            is_audited: host.report(target.name).is_some_and(|it| it.is_audited),
        }
    }
}

pub fn count(pass: &Pass<'_>, rollout: &Rollout<'_>, hosts: &[Host<'_>]) -> Tally {
    let Tally { mut counts, mut audited, mut failures, mut waits } = Tally::default();
    let target = rollout.target;
    for (at, member) in rollout.members.iter().enumerate() {
        let (host, nodes) = (&hosts[member.host], member.weight);
        let if_so = |holds: bool| if holds { nodes } else { 0 };
        counts.selected += if_so(member.selected);
        counts.removing += if_so(!member.selected);
        counts.updated += if_so(member.selected && member.is_current());
        let drift = Drift::of(target, member, host);
        counts.drifted += if_so(drift.has_drifted);
        audited += if_so(drift.is_audited);
        let Some(reason) = node_reason(Subject { pass, rollout, member, host }) else {
            counts.ready += nodes;
            continue;
        };
        *match reason {
            _ if member.has_failed() => &mut counts.failed,
            Reason::Conflict => &mut counts.conflicted,
            Reason::AgentDown => &mut counts.unknown,
            Reason::NodePaused => &mut counts.paused,
            Reason::NodeUnreachable => &mut counts.unreachable,
            _ if member.is_current() || member.holds_slot => &mut counts.progressing,
            _ => &mut counts.pending,
        } += nodes;
        let named = match reason {
            Reason::NodeFailing
            | Reason::NodeLost
            | Reason::ProgressDeadlineExceeded
            | Reason::Conflict => &mut failures,
            // A node that waits for a stalled rollout is not listed, because the config's condition already explains its problem.
            Reason::WaitingForBudget
                if matches!(member.next_step, NextStep::Wait(Wait::Stalled)) =>
            {
                continue;
            }
            _ => &mut waits,
        };
        let rank = |&(reason, at): &(Reason, usize)| {
            let member = &rollout.members[at];
            (!member.has_failed(), member.has_failed() && !member.is_current(), reason.rank())
        };
        let position = named.partition_point(|earlier| rank(earlier) <= rank(&(reason, at)));
        if position < MAX_NAMED {
            named.insert(position, (reason, at));
            named.truncate(MAX_NAMED);
        }
    }
    Tally { counts, audited, failures, waits }
}
