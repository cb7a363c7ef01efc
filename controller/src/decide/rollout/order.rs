//! `rollout.after`: holds a config's new revision back until other configs have finished on all their nodes.

use std::time::Duration;

use super::{
    attribution,
    member::{Change, Member, NextStep, Unfinished, Wait},
    soak::Soak,
    state::Rollout,
    suspects,
};
use crate::decide::{host::Host, pass::Pass};

/// Configs that are applied together arrive one by one, so a new revision waits this long for the others' edits.
const ARRIVAL_GRACE: Duration = Duration::from_secs(5);

/// Makes the nodes wait whose revision is not yet due. Call this before any node is admitted.
pub fn hold_back<'a>(pass: &Pass<'a>, rollouts: &mut [Rollout<'a>], hosts: &[Host<'a>]) {
    for at in 0..rollouts.len() {
        let Some(wait) = wait_of(pass, &rollouts[at], rollouts, hosts) else { continue };
        let rollout = &mut rollouts[at];
        let target = rollout.target;
        rollout.held_by = Some(wait);
        for member in &mut rollout.members {
            let host = &hosts[member.host];
            let is_fix = || {
                member.urgent
                    || (member.has_failed() && attribution::is_own_failure(target, host))
                    || suspects::has_harmed(pass, host, target.name)
            };
            if matches!(member.next_step, NextStep::Take(Change::Assign(_))) && !is_fix() {
                member.next_step = NextStep::Wait(wait);
            }
        }
    }
}

fn wait_of<'a>(
    pass: &Pass<'a>,
    rollout: &Rollout<'a>,
    all: &[Rollout<'a>],
    hosts: &[Host<'a>],
) -> Option<Wait<'a>> {
    let target = rollout.target;
    let after = &target.spec.rollout.after;
    let is_going_back = target.undone_to.is_some() || target.is_base_proven();
    if after.is_empty() || !target.enforces() || is_going_back {
        return None;
    }
    let blocked = after.iter().find_map(|earlier| {
        let why = match all.iter().find(|it| it.target.name == earlier.name) {
            Some(other) => unfinished(pass, other, hosts)?,
            None => Unfinished::Missing,
        };
        Some(Wait::After(&earlier.name, why))
    });
    let is_early = || !pass.clock.has_passed(target.resolution.since, ARRIVAL_GRACE);
    blocked.or_else(|| is_early().then_some(Wait::Preparing))
}

/// Reads the nodes and not the config's status, which may describe an earlier spec.
fn unfinished(pass: &Pass<'_>, rollout: &Rollout<'_>, hosts: &[Host<'_>]) -> Option<Unfinished> {
    let target = rollout.target;
    let selected = || rollout.members.iter().filter(|member| member.selected);
    let is_down = |member: &Member<'_>| member.is_skipped() && !hosts[member.host].node.ready;
    let is_collecting = target.config.status.updates.as_ref().is_some_and(|it| it.collecting);
    if target.config.deleting {
        Some(Unfinished::Missing)
    } else if target.problem.is_some() || target.undone_to.is_some() {
        Some(Unfinished::Stalled)
    } else if target.spec.suspend {
        Some(Unfinished::Suspended)
    } else if !target.enforces() {
        Some(Unfinished::InAudit)
    } else if selected().all(is_down) {
        Some(Unfinished::WithoutNodes)
    } else if selected().any(|member| member.is_current() && member.has_failed()) {
        Some(Unfinished::Failed)
    } else if is_collecting
        || selected().any(|member| !member.is_done() && !is_down(member))
        || Soak::of(pass, target, &rollout.members, hosts).holds_back()
    {
        Some(Unfinished::Rolling)
    } else {
        None
    }
}
