//! All that a pass reads of an ordinary node once it has surveyed it. Nodes that are alike in this
//! can stand in for each other, so a step that comes to read more must add it here.

use hostconfig_crds::config_status::FleetReason;

use super::{
    host::Host,
    marks,
    pass::Pass,
    place::{Place, Step},
    progress::Progress,
    reasons, removal,
    rollout::Rollout,
    rounds::Answer,
    slots, survey,
    tally::Findings,
    target::Target,
};
use crate::fleet::Node;

/// For each config: whether it is being deleted and had selected the node, and the node's place in it.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Likeness(Vec<(bool, Option<Standing>)>);

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Standing {
    selected: bool,
    progress: Option<Progress>,
    holds_slot: bool,
    wants_slot: bool,
    is_current: bool,
    is_passed_over: bool,
    reason: Option<FleetReason>,
    is_canary: bool,
    zone: Option<String>,
    has_relapsed: bool,
    is_in_force: bool,
    has_to_revert: bool,
    findings: Findings,
    answer: Option<Answer>,
}

impl Likeness {
    /// Nothing for a node that needs a look of its own: one with trouble, a drain, or a write to come.
    pub fn of<'a>(pass: &Pass<'a>, name: &'a str, node: &'a Node) -> Option<Self> {
        let mut host = survey::host(pass, name, node);
        if !is_ordinary(pass, &host) {
            return None;
        }
        let mut standings = Vec::with_capacity(pass.targets.len());
        for target in pass.targets.values() {
            let standing = match survey::place(pass, target, 0, &mut host) {
                Some(place) => Some(Standing::of(pass, target, &place, &host)?),
                None => None,
            };
            standings.push((target.config.deleting && target.spec.selects(&node.labels), standing));
        }
        (!host.is_edited() && marks::patch(pass, &host).is_none()).then_some(Self(standings))
    }
}

fn is_ordinary(pass: &Pass<'_>, host: &Host<'_>) -> bool {
    let (node, spec) = (host.node, host.spec());
    let mut reports = host.state.iter().flat_map(|state| &state.reports);
    host.is_settled()
        && host.agent().is_some()
        && node.ready
        && !node.is_starting()
        && spec.joining.is_empty()
        && spec.failed_drain.is_none()
        && !host.is_out(pass.fleet)
        && !reports.any(|report| report.needs_drain)
}

impl Standing {
    fn of(
        pass: &Pass<'_>,
        target: &Target<'_>,
        place: &Place<'_>,
        host: &Host<'_>,
    ) -> Option<Self> {
        let is_canary = target.is_canary(host);
        // A soak and a one-off's expiry go by when each node finished.
        let is_timed = (is_canary && target.soak().is_some()) || target.config.one_off.is_some();
        if is_timed || place.has_failed() || place.progress == Some(Progress::Conflict) {
            return None;
        }
        let zone = target.spec.rollout.topology_key.as_ref();
        let has_finalizer = !target.config.finalizers.is_empty();
        Some(Self {
            selected: place.selected,
            progress: place.progress,
            holds_slot: place.holds_slot,
            wants_slot: matches!(place.step, Step::Take(_)),
            is_current: place.is_current(),
            is_passed_over: place.is_passed_over(),
            reason: reasons::of(pass, &Rollout::new(target), place, host),
            is_canary,
            zone: zone.and_then(|key| host.node.labels.get(key)).cloned(),
            has_relapsed: place.holds_slot && slots::has_relapsed_at_proven(target, host),
            is_in_force: target.problem.is_some() && target.is_in_force_on(host),
            has_to_revert: has_finalizer && removal::has_to_revert(pass, target, host),
            findings: Findings::of(target, place, host),
            answer: target.spec.updates.is_some().then(|| Answer::of(target, host)),
        })
    }
}
