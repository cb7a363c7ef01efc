//! The nodes that may pass a closed window, or go out of turn, because waiting would keep a fix from them.

use super::{
    control_plane::ControlPlane,
    member::{Change, Member, NextStep},
    state::Rollout,
    suspects,
    zone_order::ZoneOrder,
};
use crate::decide::{host::Host, pass::Pass, target::Target};

/// Whether the node's next change may mend it, or the node is not in service anyway.
pub fn is_fix(pass: &Pass<'_>, target: &Target<'_>, member: &Member<'_>, host: &Host<'_>) -> bool {
    member.has_failed()
        || member.urgent
        || host.node.is_starting()
        || host.is_drained_for(target.name)
        || host.is_held_by(target.name)
        || suspects::has_harmed(pass, host, target.name)
}

/// Whether the change only introduces a config with `updates` that has had no round, and so changes nothing.
pub fn is_blank(member: &Member<'_>) -> bool {
    let is_empty = |change| matches!(change, Change::Assign(revision) if revision.stored.is_blank);
    member.progress.is_none() && matches!(member.next_step, NextStep::Take(it) if is_empty(it))
}

/// The indexes of the unhealthy control-plane members whose turn would never come, because a healthy
/// control-plane node is ahead of them and waits for them.
pub fn deadlocked<'a>(
    rollout: &Rollout<'a>,
    hosts: &[Host<'a>],
    control_plane: &ControlPlane<'a>,
    zones: &ZoneOrder<'a>,
) -> Vec<usize> {
    let (target, members) = (rollout.target, &rollout.members);
    let is_waiting = |member: &Member<'_>| {
        let host = &hosts[member.host];
        let is_left = !member.is_done() && !member.is_skipped();
        let has_to_start = !member.is_current() || member.is_stuck();
        is_left && has_to_start && host.node.is_control_plane() && !control_plane.needs_fix(host)
    };
    let is_ahead = |other: &Member<'_>, member: &Member<'_>| {
        let (theirs, own) = (&hosts[other.host], &hosts[member.host]);
        let zone = zones.ahead_of(member, own);
        other.holds_slot
            || (other.selected && target.is_canary(theirs))
            || (zone.is_some() && zone == target.zone(theirs.node))
    };
    let is_deadlocked = |at: &usize| {
        let member = &members[*at];
        control_plane.needs_fix(&hosts[member.host])
            && members.iter().any(|other| is_waiting(other) && is_ahead(other, member))
    };
    (0..members.len()).filter(is_deadlocked).collect()
}
