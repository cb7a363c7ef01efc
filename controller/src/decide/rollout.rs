//! Admission: which nodes take a config's next change now. Slots are counted afresh on each pass.

use hostconfig_crds::{host_config::Mode, host_state::Admission};

use super::{
    Pass,
    host::Host,
    orders,
    progress::Progress,
    removal,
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

        // A failed node needs no slot, or the fix could never ship. Nor does Audit.
        for place in &mut self.places {
            if let Step::Take(change) = place.step
                && (place.has_failed() || !target.enforces())
            {
                let host = &mut hosts[place.host];
                let how = if host.node.ready { Admission::Slot } else { Admission::Unreachable };
                admit(pass, target, place, host, change, how);
            }
        }
        let failures = self.count(|place| place.is_current() && place.has_failed());
        self.halted = failures > target.spec.rollout.max_failures as usize;

        self.welcome_new_nodes(pass, hosts);
        // Finished removals leave no trace, but a deletion knows how many nodes it began with.
        let removed = selected.saturating_sub(self.places.len());
        self.hand_out_slots(pass, hosts, self.count(Place::is_done) + removed);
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

    fn hand_out_slots(&mut self, pass: &Pass<'a>, hosts: &mut [Host<'a>], finished: usize) {
        let target = self.target;
        let is_canary = |place: &Place<'_>, hosts: &[Host<'_>]| {
            let canary = target.spec.rollout.canary.as_ref().filter(|_| place.selected);
            canary.is_some_and(|canary| canary.matches(&hosts[place.host].node.labels))
        };
        let mut queue: Vec<usize> = (0..self.places.len())
            .filter(|&at| matches!(self.places[at].step, Step::Take(_)))
            .collect();
        if queue.is_empty() {
            return;
        }
        // Then nodes that are disturbed already, then those that have nothing in force.
        queue.sort_by_cached_key(|&at| {
            let place = &self.places[at];
            let undrained = hosts[place.host].spec().drain.is_none();
            (!is_canary(place, hosts), !place.holds_slot, undrained, place.progress.is_some())
        });
        let canaries_left =
            self.count(|it| !it.is_done() && !it.is_passed_over() && is_canary(it, hosts)) > 0;
        let mut held = self.count(|place| place.holds_slot);
        let mut started = self.count(|place| place.holds_slot && place.is_current());
        let failed = self.count(|it| it.holds_slot && it.is_current() && it.has_failed());
        // One node, then two, then four.
        let pace = self.budget.min(finished + 1 + failed);

        for at in queue {
            let place = &mut self.places[at];
            let Step::Take(change) = place.step else { continue };
            // A node that can't finish its old entry must not sit on the slot that a canary needs.
            let stuck = place.holds_slot
                && matches!(place.progress, Some(Progress::NeedsDrain | Progress::Conflict));
            let starves_canary = stuck && started == 0 && held >= self.budget;
            // Any other may be healthy after all, and its slot one too many.
            let has_room = stuck || held + usize::from(!place.holds_slot) <= self.budget;
            let behind_canary = canaries_left && place.selected && !is_canary(place, hosts);
            if self.halted {
                place.step = Step::Wait(Wait::Halted);
            } else if behind_canary && !starves_canary && !place.urgent {
                place.step = Step::Wait(Wait::Canary);
            } else if (has_room && started < pace) || place.urgent {
                held += usize::from(!place.holds_slot);
                started += 1;
                admit(pass, target, place, &mut hosts[place.host], change, Admission::Slot);
            } else {
                place.step = Step::Wait(Wait::Budget);
            }
        }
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

fn admit<'a>(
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
