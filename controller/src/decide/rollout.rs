//! One config's rollout during a pass.

use hostconfig_crds::host_state::Admission;

use super::{
    host::Host,
    orders,
    pass::Pass,
    place::{Change, Place, Step, Wait},
    progress::Progress,
    soak::Soak,
    target::Target,
};

pub struct Rollout<'a> {
    pub target: &'a Target<'a>,
    /// The nodes that it selects or is still on.
    pub places: Vec<Place<'a>>,
    pub budget: usize,
    pub halted: bool,
    pub soak: Soak,
}

impl<'a> Rollout<'a> {
    pub fn new(target: &'a Target<'a>) -> Self {
        Self { target, places: Vec::new(), budget: 1, halted: false, soak: Soak::default() }
    }

    pub fn count(&self, wanted: impl Fn(&Place<'a>) -> bool) -> usize {
        self.places.iter().filter(|place| wanted(place)).map(|it| it.stands_for as usize).sum()
    }

    pub fn is_through(&self) -> bool {
        let is_through =
            |place: &Place<'_>| !place.selected || place.is_done() || place.is_passed_over();
        !self.soak.holds_back() && self.places.iter().all(is_through)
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
