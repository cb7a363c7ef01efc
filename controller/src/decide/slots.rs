//! Who gets a config's slots. They are counted afresh on each pass.

use std::cmp::Reverse;

use hostconfig_crds::host_state::Admission;

use super::{
    blame,
    gates::{self, Gates},
    host::Host,
    pass::Pass,
    place::{Place, Step, Wait},
    rollout::{Rollout, admit},
    target::Target,
    zone::Zone,
    zones::Zones,
};

/// `finished` is how many nodes are through with the change.
pub fn hand_out<'a>(
    pass: &Pass<'a>,
    rollout: &mut Rollout<'a>,
    hosts: &mut [Host<'a>],
    finished: usize,
) {
    let (target, budget) = (rollout.target, rollout.budget);
    let queue = queue(rollout, hosts);
    if queue.is_empty() {
        return;
    }
    let canaries = |wanted: fn(&Place<'_>) -> bool| {
        rollout.count(|it| wanted(it) && is_canary(target, it, &hosts[it.host])) > 0
    };
    let canaries_left = canaries(|it| !it.is_done() && !it.is_passed_over());
    let mut canary_at_work = canaries(is_started);
    let mut zones = Zones::survey(pass, target, &rollout.places, hosts);
    let canary_is_fenced = rollout.places.iter().any(|place| {
        let host = &hosts[place.host];
        is_canary(target, place, host)
            && !place.is_current()
            && zones.ahead_of(target, place, host).is_some()
    });
    let mut held = rollout.count(|place| place.holds_slot);
    let mut started = rollout.count(is_started);
    let failed = rollout.count(|it| is_started(it) && it.has_failed());
    // One node, then two, then four.
    let pace = |failed: usize| budget.min(finished + 1 + failed);

    let relapsed = |place: &Place<'_>| has_relapsed_at_proven(target, &hosts[place.host]);
    // One that has just been unselected may still be at work on it.
    let leaving = |place: &Place<'_>| place.holds_slot && !place.selected;
    let is_trying = |place: &Place<'_>| {
        (leaving(place) && !place.has_failed()) || (is_started(place) && !relapsed(place))
    };
    let mut trying = rollout.count(is_trying);
    let refuted = rollout.count(|it| is_trying(it) && it.has_failed());
    // These go on trying it until they get their revert, which must not wait for them in turn.
    let retrying = rollout.count(|place| {
        let host = &hosts[place.host];
        let has_it = host.assignment(target.name).is_some_and(|it| target.is_met_by(it, host.node));
        leaving(place) && place.has_failed() && has_it && !relapsed(place)
    });

    for at in queue {
        let place = &mut rollout.places[at];
        let host = &mut hosts[place.host];
        let Step::Take(change) = place.step else { continue };
        let canary = is_canary(target, place, host);
        let behind_canary =
            (canaries_left || rollout.soak.holds_back()) && place.selected && !canary;
        let for_canary = if canaries_left { Wait::Canary } else { Wait::Soak };
        // A node that can't finish its old entry must not sit on the slot, or the zone, that a canary needs.
        let starves_canary = canaries_left
            && !canary_at_work
            && (held >= budget || (canary_is_fenced && place.has_failed()));
        let wait = if place.has_failed() {
            // It is out already and needs no free slot, or the fix could never ship. But the fix
            // may be worse than the failure, so only so many try it at once.
            let casualty = is_casualty(target, place, host);
            if host.spec().drain.is_some() {
                // It holds up every other drain, which the fix may need elsewhere.
                None
            } else if !casualty && refuted > target.spec.rollout.max_failures as usize {
                Some(Wait::Halted)
            } else if behind_canary && (canary_at_work || !(casualty || starves_canary)) {
                Some(for_canary)
            } else {
                let trying = trying + if place.selected { retrying } else { 0 };
                (trying >= if casualty { budget } else { pace(refuted) }).then_some(Wait::Budget)
            }
        } else {
            let stuck = place.is_stuck();
            // Any other may be healthy after all, and its slot one too many.
            let has_room = stuck || held + usize::from(!place.holds_slot) <= budget;
            if rollout.halted {
                Some(Wait::Halted)
            } else if place.urgent {
                None
            } else if behind_canary && !(stuck && starves_canary && started == 0) {
                Some(for_canary)
            } else if let Some(zone) = zones.ahead_of(target, place, host) {
                Some(Wait::Zone(zone))
            } else if !has_room || started >= pace(failed) {
                Some(Wait::Budget)
            } else if host.spec().drain.is_some() {
                // It is out already, and may be what has closed the gate.
                None
            } else {
                match gates::ask(pass, target) {
                    Gates::Open => None,
                    Gates::Unread => Some(Wait::Preparing),
                    Gates::Closed(why) => Some(Wait::Gate(why)),
                }
            }
        };
        if let Some(wait) = wait {
            place.step = Step::Wait(wait);
            continue;
        }
        held += usize::from(!place.holds_slot);
        (started, trying) = (started + 1, trying + 1);
        canary_at_work |= canary;
        zones.disrupt(target, host);
        let admission = admission(place, host);
        admit(pass, target, place, host, change, admission);
    }
}

/// Such a node says nothing about the change that others await.
pub fn has_relapsed_at_proven(target: &Target<'_>, host: &Host<'_>) -> bool {
    blame::is_proven(target, host) && blame::has_relapsed(target, host)
}

/// One that may never answer holds its slot only briefly.
pub fn admission(place: &Place<'_>, host: &Host<'_>) -> Admission {
    if host.node.ready && !place.silent { Admission::Slot } else { Admission::Unreachable }
}

/// The places that want a slot: what the last change broke, canaries, nodes that are disturbed
/// already, then those that have nothing in force.
fn queue(rollout: &Rollout<'_>, hosts: &[Host<'_>]) -> Vec<usize> {
    let (target, places) = (rollout.target, &rollout.places);
    let mut queue: Vec<usize> =
        (0..places.len()).filter(|&at| matches!(places[at].step, Step::Take(_))).collect();
    queue.sort_by_cached_key(|&at| {
        let (place, host) = (&places[at], &hosts[places[at].host]);
        let drained = host.spec().drain.is_some();
        let pressing = Reverse([
            place.has_failed() && drained,
            is_casualty(target, place, host),
            is_canary(target, place, host),
            place.has_failed(),
            admission(place, host) == Admission::Slot,
            place.holds_slot,
            drained,
            place.progress.is_none(),
        ]);
        (pressing, Zone::of(&target.spec.rollout, host.node))
    });
    queue
}

fn is_started(place: &Place<'_>) -> bool {
    place.holds_slot && place.is_current()
}

fn is_canary(target: &Target<'_>, place: &Place<'_>, host: &Host<'_>) -> bool {
    place.selected && target.is_canary(host)
}

/// It has failed by this config's last change, as against some fault from outside.
fn is_casualty(target: &Target<'_>, place: &Place<'_>, host: &Host<'_>) -> bool {
    let never_worked = || !blame::is_proven(target, host) && !blame::has_relapsed(target, host);
    place.has_failed() && (never_worked() || blame::lost_from(target, host).is_some())
}
