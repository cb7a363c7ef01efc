//! Admission: which nodes take a config's next change now.

use hostconfig_crds::{host_config::Mode, host_state::Admission};

use super::{
    Pass,
    host::Host,
    orders,
    progress::Progress,
    removal, slots,
    survey::{self, Change, Place, Step, Wait},
    target::{Revision, Target},
};

pub struct Rollout<'a> {
    pub target: &'a Target<'a>,
    /// The nodes that it selects or is still on.
    pub places: Vec<Place<'a>>,
    pub budget: usize,
    pub halted: bool,
}

impl<'a> Rollout<'a> {
    pub fn new(target: &'a Target<'a>) -> Self {
        Self { target, places: Vec::new(), budget: 1, halted: false }
    }

    pub fn advance(&mut self, pass: &Pass<'a>, hosts: &mut [Host<'a>]) {
        let target = self.target;
        let selected = if target.config.deleting {
            hosts.iter().filter(|host| target.spec.selects(&host.node.labels)).count()
        } else {
            self.count(|place| place.selected)
        };
        self.budget = target.spec.rollout.budget(selected).unwrap_or(1);

        // Audit needs no slot. Nor does the revert of a node that is down, which it may bring back.
        for place in &mut self.places {
            let host = &mut hosts[place.host];
            if let Step::Take(change) = place.step
                && (!target.enforces() || (matches!(change, Change::Remove) && !host.node.ready))
            {
                let admission = slots::admission(place, host);
                admit(pass, target, place, host, change, admission);
            }
        }
        let failures = self.count(|place| place.is_current() && place.has_failed());
        self.halted = failures > target.spec.rollout.max_failures as usize;

        self.welcome_new_nodes(pass, hosts);
        // Finished removals leave no trace, but a deletion knows how many nodes it began with.
        let removed = selected.saturating_sub(self.places.len());
        let finished = self.count(Place::is_done) + removed;
        slots::hand_out(pass, self, hosts, finished);
        self.leave_word_for_the_dead(pass, hosts);
    }

    pub fn count(&self, wanted: impl Fn(&Place<'a>) -> bool) -> usize {
        self.places.iter().filter(|place| wanted(place)).count()
    }

    fn welcome_new_nodes(&mut self, pass: &Pass<'a>, hosts: &mut [Host<'a>]) {
        let target = self.target;
        let Some(first) = self.first_revision(hosts) else { return };
        for place in self.places.iter_mut().filter(|it| it.selected && it.progress.is_none()) {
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

    fn first_revision(&self, hosts: &[Host<'a>]) -> Option<Revision<'a>> {
        let target = self.target;
        if !target.enforces() || target.spec.suspend {
            return None;
        }
        // A spec with a problem can't be what first puts a revision in force.
        let in_force = |update: &Revision<'_>| {
            let mut assigned = hosts.iter().filter_map(|host| host.assignment(target.name));
            target.problem.is_none()
                || assigned.any(|it| it.revision == update.name && it.mode == Mode::Enforce)
        };
        target.proven.or_else(|| target.update.filter(|update| !self.halted && in_force(update)))
    }

    /// Once a deletion has only dead nodes left, each gets a removal that outlives the config.
    fn leave_word_for_the_dead(&mut self, pass: &Pass<'a>, hosts: &mut [Host<'a>]) {
        let target = self.target;
        let is_dead = |place: &Place<'_>| {
            let host = &hosts[place.host];
            let rebooting = place.holds_slot && host.spec().drain.is_some();
            (!host.node.ready && !rebooting) || matches!(place.step, Step::Wait(Wait::NoAgent))
        };
        if !target.config.deleting || target.spec.suspend || !self.places.iter().all(is_dead) {
            return;
        }
        self.places.retain(|place| {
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
}

/// A drained node that has failed holds up every other drain. If the change that would mend it waits
/// for a dependency, which in turn waits for a drain elsewhere, nothing would ever move.
pub fn mark_urgent(rollouts: &mut [Rollout<'_>], index: usize, host: &Host<'_>) {
    let mut needed = Vec::new();
    for rollout in rollouts.iter().filter(|_| host.spec().drain.is_some()) {
        let name = rollout.target.name;
        let place = rollout.places.last().filter(|place| place.host == index);
        let stuck =
            place.is_some_and(|it| it.has_failed() || it.progress == Some(Progress::Conflict));
        let granted = host.entry(name).is_some_and(|entry| host.is_granted(entry.id));
        needed.extend((stuck && granted).then_some(name));
    }
    while let Some(name) = needed.pop() {
        let rollout = rollouts.iter_mut().find(|rollout| rollout.target.name == name);
        let place = rollout.and_then(|rollout| rollout.places.last_mut());
        if let Some(place) = place.filter(|place| place.host == index && !place.urgent) {
            place.urgent = true;
            if let Step::Wait(Wait::Dependency(dependency, _)) = place.step {
                needed.push(dependency);
            }
        }
    }
}

pub fn admit<'a>(
    pass: &Pass<'a>,
    target: &Target<'a>,
    place: &mut Place<'a>,
    host: &mut Host<'a>,
    change: Change<'a>,
    admission: Admission,
) {
    orders::give(pass, target, host, change, admission);
    let behind = host.assignment(target.name).is_some_and(|it| !target.is_met_by(it, host.node));
    place.step = if behind { Step::Wait(Wait::Budget) } else { Step::Stay };
    place.progress = Some(Progress::Unanswered);
    place.holds_slot = target.enforces() && admission != Admission::Joined;
}
