//! Hands out a config's slots, which limit how many nodes change at once. Each pass counts them again.

use std::cmp::Reverse;

use hostconfig_crds::host_state::Admission;

use super::{
    attribution::{self, has_relapsed_at_proven},
    control_plane::ControlPlane,
    entries,
    evaluate::is_too_old,
    exceptions,
    member::{Change, Member, NextStep, Wait},
    state::{Rollout, admit},
    zone_order::ZoneOrder,
};
use crate::decide::{
    host::Host,
    pass::{Gates, Pass},
    peer::PeerState,
    target::Target,
};

/// Admits the waiting nodes that the rollout's limits allow. `finished` nodes have completed the change.
pub fn hand_out<'a>(
    pass: &Pass<'a>,
    rollout: &mut Rollout<'a>,
    hosts: &mut [Host<'a>],
    control_plane: &mut ControlPlane<'a>,
    finished: usize,
) {
    let (target, budget) = (rollout.target, rollout.budget);
    let queue = queue(rollout, hosts);
    if queue.is_empty() {
        return;
    }
    let canaries = |wanted: fn(&Member<'_>) -> bool| {
        rollout.count(|it| wanted(it) && is_canary(target, it, &hosts[it.host])) > 0
    };
    let canaries_left = canaries(|it| !it.is_done() && !it.is_skipped());
    let mut canary_at_work = canaries(is_started);
    let mut zones = ZoneOrder::new(pass, rollout, hosts);
    let canary_waits_for_zone = rollout.members.iter().any(|member| {
        let host = &hosts[member.host];
        is_canary(target, member, host)
            && !member.is_current()
            && zones.ahead_of(member, host).is_some()
    });
    let is_untried = rollout.is_untried();
    let is_closed = target.waits_for_window(&pass.clock);
    let deadlocked = exceptions::deadlocked(rollout, hosts, control_plane, &zones);
    let mut held = rollout.count(|member| member.holds_slot);
    let mut started = rollout.count(is_started);
    let failed = rollout.count(|it| is_started(it) && it.has_failed());
    // The rollout starts with one node and allows one more for each that ends, so it doubles up to the budget.
    let ramp_limit = |failed: usize| budget.min(finished + 1 + failed);

    let relapsed = |member: &Member<'_>| has_relapsed_at_proven(target, &hosts[member.host]);
    // A node that has just been unselected may still be applying the change.
    let leaving = |member: &Member<'_>| member.holds_slot && !member.selected;
    let is_trying = |member: &Member<'_>| {
        (leaving(member) && !member.has_failed()) || (is_started(member) && !relapsed(member))
    };
    let mut trying = rollout.count(is_trying);
    let failed_trying = rollout.count(|it| is_trying(it) && it.has_failed());
    // Unselected nodes that failed keep retrying the change until they get their revert. They count against the
    // selected nodes only, so that a revert never waits for them.
    let retrying = rollout.count(|member| {
        let host = &hosts[member.host];
        let has_it = host.assignment(target.name).is_some_and(|it| target.is_met_by(it, host.node));
        leaving(member) && member.has_failed() && has_it && !relapsed(member)
    });

    for at in queue {
        let member = &mut rollout.members[at];
        let host = &mut hosts[member.host];
        let NextStep::Take(change) = member.next_step else { continue };
        let canary = is_canary(target, member, host);
        let is_fix = target.has_windows() && exceptions::is_fix(pass, target, member, host);
        // A fix does not wait behind a canary or a zone that is itself waiting for a window or a config.
        let jumps_line = (is_closed && is_fix) || (rollout.held_by.is_some() && member.selected);
        let canary_is_ahead =
            if canaries_left { canary_at_work || !jumps_line } else { rollout.soak.holds_back() };
        let behind_canary = canary_is_ahead && member.selected && !canary;
        let zone_ahead =
            if jumps_line { zones.disrupted_beside(host) } else { zones.ahead_of(member, host) };
        let is_deadlocked = deadlocked.contains(&at);
        let for_canary = if canaries_left { Wait::Canary } else { Wait::Soak };
        // A node that can't finish its old entry must not sit on the slot, or the zone, that a canary needs.
        let starves_canary = canaries_left
            && !canary_at_work
            && (held >= budget || (canary_waits_for_zone && member.has_failed()));
        // The following waits hold a node back even when its turn has come.
        let last_hurdle = if is_closed && !is_fix && !exceptions::is_blank(member) {
            Some(Wait::Window)
        } else if matches!(change, Change::Assign(it) if is_too_old(target, host, it)) {
            Some(Wait::AgentTooOld)
        } else {
            control_plane.ahead_of_change(target, host).map(Wait::ControlPlane)
        };
        let wait = if member.has_failed() {
            // A failed node needs no free slot, or a fix could never reach it. But the fix may be worse than
            // the failure, so only a limited number of nodes try it at once.
            let by_change = failed_by_change(target, member, host);
            if host.spec().drain.is_some() {
                // This drained node blocks every other drain, so it gets the fix at once.
                None
            } else if !by_change && failed_trying > target.spec.rollout.max_failures as usize {
                Some(Wait::Halted)
            } else if is_deadlocked {
                None
            } else if behind_canary && (canary_at_work || !(by_change || starves_canary)) {
                Some(for_canary)
            } else {
                let trying = trying + if member.selected { retrying } else { 0 };
                (trying >= if by_change { budget } else { ramp_limit(failed_trying) })
                    .then_some(Wait::Budget)
            }
        } else {
            let stuck = member.is_stuck();
            // A slot holder that is not stuck may be healthy, so it must still fit in the budget.
            let has_room = stuck || held + usize::from(!member.holds_slot) <= budget;
            if rollout.halted {
                Some(Wait::Halted)
            } else if member.urgent || is_deadlocked {
                None
            } else if behind_canary && !(stuck && starves_canary && started == 0) {
                Some(for_canary)
            } else if let Some(zone) = zone_ahead {
                Some(Wait::Zone(zone))
            } else if !has_room || started >= ramp_limit(failed) {
                Some(Wait::Budget)
            } else if last_hurdle.is_some() {
                last_hurdle
            } else if host.spec().drain.is_some() {
                // Skip the gates for a drained node, because its drain may be what closed them.
                None
            } else {
                match pass.check_gates(target) {
                    Gates::Open => None,
                    Gates::Unread => Some(Wait::Preparing),
                    Gates::Closed(why) => Some(Wait::Gate(why)),
                }
            }
        };
        if let Some(wait) = wait.or(last_hurdle) {
            member.next_step = NextStep::Wait(wait);
            continue;
        }
        held += usize::from(!member.holds_slot);
        (started, trying) = (started + 1, trying + 1);
        canary_at_work |= canary;
        zones.disrupt(host);
        let admission = admission(member, host);
        admit(pass, target, member, host, change, admission);
        control_plane.note(host, PeerState::Changing(target.name));
        if is_fix || target.undone_to.is_some() {
            entries::skip_window(target, host);
        }
        if is_untried {
            entries::mark_first(target, host);
        }
    }
}

/// A node that is down or has no agent is admitted as `Unreachable`, so that it holds its slot only briefly.
pub fn admission(member: &Member<'_>, host: &Host<'_>) -> Admission {
    if host.node.ready && !member.agent_is_gone { Admission::Slot } else { Admission::Unreachable }
}

/// The indexes of the members that want a slot, in order: nodes that the last change broke, canaries, nodes
/// that are already disturbed, nodes that don't have the config yet, and then the rest.
fn queue(rollout: &Rollout<'_>, hosts: &[Host<'_>]) -> Vec<usize> {
    let (target, members) = (rollout.target, &rollout.members);
    let mut queue: Vec<usize> = (0..members.len())
        .filter(|&at| matches!(members[at].next_step, NextStep::Take(_)))
        .collect();
    queue.sort_by_cached_key(|&at| {
        let (member, host) = (&members[at], &hosts[members[at].host]);
        let drained = host.spec().drain.is_some();
        let priority = Reverse([
            member.has_failed() && drained,
            failed_by_change(target, member, host),
            is_canary(target, member, host),
            member.has_failed(),
            admission(member, host) == Admission::Slot,
            member.holds_slot,
            drained,
            member.progress.is_none(),
        ]);
        (priority, target.zone(host.node))
    });
    queue
}

fn is_started(member: &Member<'_>) -> bool {
    member.holds_slot && member.is_current()
}

fn is_canary(target: &Target<'_>, member: &Member<'_>, host: &Host<'_>) -> bool {
    member.selected && target.is_canary(host)
}

/// Whether the node failed because of this config's last change, and not because of an outside fault.
fn failed_by_change(target: &Target<'_>, member: &Member<'_>, host: &Host<'_>) -> bool {
    member.has_failed() && attribution::is_own_failure(target, host)
}
