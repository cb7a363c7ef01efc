//! Admission: which nodes take a config's next change now.

use hostconfig_crds::host_state::Admission;

use super::{
    control_plane::ControlPlane,
    entries,
    evaluate::{evaluate, load_host, obstacle},
    member::{Change, Member, NextStep, Wait},
    order, removal, slots,
    soak::Soak,
    state::{Rollout, admit, mark_urgent},
};
use crate::decide::{host::Host, pass::Pass, target::Revision};
use crate::fleet::Node;

/// Evaluates each node for each config, then admits nodes. `nodes` come in name order, each with its weight.
pub fn advance<'a, 'n: 'a>(
    pass: &'a Pass<'a>,
    nodes: impl Iterator<Item = (&'n str, &'n Node, u32)>,
) -> (Vec<Rollout<'a>>, Vec<Host<'a>>) {
    let mut rollouts: Vec<Rollout<'a>> = pass.targets.values().map(Rollout::new).collect();
    let mut hosts = Vec::new();
    for (index, (name, node, weight)) in nodes.enumerate() {
        let mut host = load_host(pass, name, node);
        host.weight = weight;
        for rollout in &mut rollouts {
            rollout.members.extend(evaluate(pass, rollout.target, index, &mut host));
        }
        mark_urgent(&mut rollouts, index, &host);
        hosts.push(host);
    }
    order::hold_back(pass, &mut rollouts, &hosts);
    let mut control_plane = ControlPlane::of(pass, &rollouts, &hosts);
    for rollout in &mut rollouts {
        admit_nodes(pass, rollout, &mut hosts, &mut control_plane);
    }
    (rollouts, hosts)
}

fn admit_nodes<'a>(
    pass: &Pass<'a>,
    rollout: &mut Rollout<'a>,
    hosts: &mut [Host<'a>],
    control_plane: &mut ControlPlane<'a>,
) {
    let target = rollout.target;
    let selected = if target.config.deleting {
        let matching = hosts.iter().filter(|host| target.spec.selects(&host.node.labels));
        matching.map(|host| host.weight as usize).sum()
    } else {
        rollout.count(|member| member.selected)
    };
    rollout.budget = target.spec.rollout.budget(selected).unwrap_or(1);

    // An audit needs no slot. A revert on a node that is down needs none either, and may bring the node back.
    for member in &mut rollout.members {
        let host = &mut hosts[member.host];
        if let NextStep::Take(change) = member.next_step
            && (!target.enforces() || (matches!(change, Change::Remove) && !host.node.ready))
        {
            let admission = slots::admission(member, host);
            admit(pass, target, member, host, change, admission);
        }
    }
    let failures = rollout.count(|member| member.is_current() && member.has_failed());
    rollout.halted = failures > target.spec.rollout.max_failures as usize;

    rollout.soak = Soak::of(pass, target, &rollout.members, hosts);
    admit_new_nodes(pass, rollout, hosts);
    // A node that has finished its removal is no longer a member, so count those nodes from the selector.
    let removed = selected.saturating_sub(rollout.count(|_| true));
    let finished = rollout.count(Member::is_done) + removed;
    // The nodes that were admitted above needed no slot, but they are changing now.
    control_plane.note_rollout(rollout, hosts);
    slots::hand_out(pass, rollout, hosts, control_plane, finished);
    leave_removals_for_dead_nodes(pass, rollout, hosts);
}

fn admit_new_nodes<'a>(pass: &Pass<'a>, rollout: &mut Rollout<'a>, hosts: &mut [Host<'a>]) {
    let target = rollout.target;
    let Some(revision) = revision_for_new_nodes(pass, rollout, hosts) else { return };
    let is_untried = target.proven.is_none() && rollout.is_untried();
    // Only the startup taint lets a node pass `rollout.after`, because the earlier config may need that node's room.
    let is_early = target.proven.is_none() && rollout.held_by.is_some();
    for member in rollout.members.iter_mut().filter(|it| it.selected && it.progress.is_none()) {
        let host = &mut hosts[member.host];
        let listed = host.spec().joining.iter().any(|config| config == target.name);
        let held = host.is_paused(target.name) || host.is_unreadable();
        if held || !((listed && !is_early) || host.node.is_starting()) {
            continue;
        }
        match obstacle(pass, target, host, revision, true) {
            Some(wait) if host.node.ready => member.next_step = NextStep::Wait(wait),
            Some(_) => {}
            None => {
                admit(pass, target, member, host, Change::Assign(revision), Admission::Joined);
                entries::skip_window(target, host);
                if is_untried {
                    entries::mark_first(target, host);
                }
            }
        }
    }
}

fn revision_for_new_nodes<'a>(
    pass: &Pass<'a>,
    rollout: &Rollout<'a>,
    hosts: &[Host<'a>],
) -> Option<Revision<'a>> {
    let target = rollout.target;
    if !target.enforces() || target.spec.suspend {
        return None;
    }
    // While the spec has a problem, a new node gets only a revision that another node enforces already.
    let in_force = || target.problem.is_none() || hosts.iter().any(|it| target.is_in_force_on(it));
    // The latest lists of nodes are worth a short wait for their revision, because they have the new node.
    let can_store = target.update.is_some()
        || (target.needs_storing() && !pass.fleet.refused_revisions.contains_key(target.name));
    match target.proven {
        Some(_) if target.is_base_proven() && !rollout.halted && can_store => target.update,
        None if !rollout.halted && in_force() => target.update,
        proven => proven,
    }
}

/// When a deleted config is left only on dead nodes, gives each of them a removal that outlives the config.
fn leave_removals_for_dead_nodes<'a>(
    pass: &Pass<'a>,
    rollout: &mut Rollout<'a>,
    hosts: &mut [Host<'a>],
) {
    let target = rollout.target;
    let is_dead = |member: &Member<'_>| {
        let host = &hosts[member.host];
        let rebooting = member.holds_slot && host.spec().drain.is_some();
        (!host.node.ready && !rebooting)
            || matches!(member.next_step, NextStep::Wait(Wait::NoAgent))
    };
    if !target.config.deleting || target.spec.suspend || !rollout.members.iter().all(is_dead) {
        return;
    }
    rollout.members.retain(|member| {
        let host = &mut hosts[member.host];
        if host.removal_outlives_config(target.name) {
            return host.is_edited();
        }
        if !removal::must_wait(pass, target, host, Change::Remove) {
            entries::set_entry(pass, target, host, Change::Remove, Admission::Unreachable);
        }
        true
    });
}
