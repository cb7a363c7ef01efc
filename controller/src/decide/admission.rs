//! Admission: which nodes take a config's next change now.

use hostconfig_crds::host_state::Admission;

use super::{
    host::Host,
    orders,
    pass::Pass,
    place::{Change, Place, Step, Wait},
    removal,
    rollout::{Rollout, admit},
    slots,
    soak::Soak,
    survey,
    target::Revision,
};

pub fn advance<'a>(pass: &Pass<'a>, rollout: &mut Rollout<'a>, hosts: &mut [Host<'a>]) {
    let target = rollout.target;
    let selected = if target.config.deleting {
        let matching = hosts.iter().filter(|host| target.spec.selects(&host.node.labels));
        matching.map(|host| host.stands_for as usize).sum()
    } else {
        rollout.count(|place| place.selected)
    };
    rollout.budget = target.spec.rollout.budget(selected).unwrap_or(1);

    // Audit needs no slot. Nor does the revert of a node that is down, which it may bring back.
    for place in &mut rollout.places {
        let host = &mut hosts[place.host];
        if let Step::Take(change) = place.step
            && (!target.enforces() || (matches!(change, Change::Remove) && !host.node.ready))
        {
            let admission = slots::admission(place, host);
            admit(pass, target, place, host, change, admission);
        }
    }
    let failures = rollout.count(|place| place.is_current() && place.has_failed());
    rollout.halted = failures > target.spec.rollout.max_failures as usize;

    rollout.soak = Soak::of(pass, target, &rollout.places, hosts);
    welcome_new_nodes(pass, rollout, hosts);
    // Finished removals leave no trace, but a deletion knows how many nodes it began with.
    let removed = selected.saturating_sub(rollout.count(|_| true));
    let finished = rollout.count(Place::is_done) + removed;
    slots::hand_out(pass, rollout, hosts, finished);
    leave_word_for_the_dead(pass, rollout, hosts);
}

fn welcome_new_nodes<'a>(pass: &Pass<'a>, rollout: &mut Rollout<'a>, hosts: &mut [Host<'a>]) {
    let target = rollout.target;
    let Some(first) = first_revision(rollout, hosts) else { return };
    for place in rollout.places.iter_mut().filter(|it| it.selected && it.progress.is_none()) {
        let host = &mut hosts[place.host];
        let listed = host.spec().joining.iter().any(|config| config == target.name);
        let held = host.is_paused(target.name) || host.is_unreadable();
        if held || !(listed || host.node.is_starting()) {
            continue;
        }
        match survey::obstacle(pass, target, host, first, true) {
            Some(wait) if host.node.ready => place.step = Step::Wait(wait),
            Some(_) => {}
            None => admit(pass, target, place, host, Change::Assign(first), Admission::Joined),
        }
    }
}

fn first_revision<'a>(rollout: &Rollout<'a>, hosts: &[Host<'a>]) -> Option<Revision<'a>> {
    let target = rollout.target;
    if !target.enforces() || target.spec.suspend {
        return None;
    }
    // A spec with a problem can't be what first puts a revision in force.
    let in_force = || target.problem.is_none() || hosts.iter().any(|it| target.is_in_force_on(it));
    target.proven.or_else(|| target.update.filter(|_| !rollout.halted && in_force()))
}

/// Once a deletion has only dead nodes left, each gets a removal that outlives the config.
fn leave_word_for_the_dead<'a>(pass: &Pass<'a>, rollout: &mut Rollout<'a>, hosts: &mut [Host<'a>]) {
    let target = rollout.target;
    let is_dead = |place: &Place<'_>| {
        let host = &hosts[place.host];
        let rebooting = place.holds_slot && host.spec().drain.is_some();
        (!host.node.ready && !rebooting) || matches!(place.step, Step::Wait(Wait::NoAgent))
    };
    if !target.config.deleting || target.spec.suspend || !rollout.places.iter().all(is_dead) {
        return;
    }
    rollout.places.retain(|place| {
        let host = &mut hosts[place.host];
        if removal::outlives_config(host, target.name) {
            return host.is_edited();
        }
        if !removal::must_wait(pass, target, host, Change::Remove) {
            orders::give(pass, target, host, Change::Remove, Admission::Unreachable);
        }
        true
    });
}
