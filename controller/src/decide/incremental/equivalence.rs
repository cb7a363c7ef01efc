//! Everything that a pass reads about an ordinary node after evaluating it. Nodes with equal keys can represent
//! each other, so a stage that starts to read more about a node must add that input here.

use hostconfig_crds::config_status::FleetReason;

use crate::decide::{
    host::Host,
    pass::Pass,
    patching::NodeUpdates,
    rollout::{self, Member, NextStep, Progress, Rollout},
    stages,
    status::{self, Drift, Subject},
    target::Target,
};
use crate::fleet::Node;

/// For each config: whether it is being deleted and its selector matches the node, and the node's part in it.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct EquivalenceKey(Vec<(bool, Option<MemberKey>)>);

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct MemberKey {
    selected: bool,
    progress: Option<Progress>,
    holds_slot: bool,
    wants_slot: bool,
    is_current: bool,
    agent_format: Option<u32>,
    is_skipped: bool,
    reason: Option<FleetReason>,
    is_canary: bool,
    zone: Option<String>,
    has_relapsed: bool,
    is_in_force: bool,
    has_to_revert: bool,
    drift: Drift,
    updates: Option<NodeUpdates>,
}

impl EquivalenceKey {
    /// Returns `None` for a node that every pass must see: a control-plane node, or a node with a failure, a
    /// drain or a pending write.
    pub fn of<'a>(pass: &Pass<'a>, name: &'a str, node: &'a Node) -> Option<Self> {
        let mut host = rollout::load_host(pass, name, node);
        if !is_ordinary(pass, &host) {
            return None;
        }
        let mut keys = Vec::with_capacity(pass.targets.len());
        for target in pass.targets.values() {
            let key = match rollout::evaluate(pass, target, 0, &mut host) {
                Some(member) => Some(MemberKey::of(pass, target, &member, &host)?),
                None => None,
            };
            keys.push((target.config.deleting && target.spec.selects(&node.labels), key));
        }
        (!host.is_edited() && stages::node_patch(pass, &host).is_none()).then_some(Self(keys))
    }
}

fn is_ordinary(pass: &Pass<'_>, host: &Host<'_>) -> bool {
    let (node, spec) = (host.node, host.spec());

    host.is_settled()
        && host.agent().is_some()
        && node.ready
        && !node.is_control_plane()
        && !node.is_starting()
        && spec.joining.is_empty()
        && spec.failed_drain.is_none()
        && !host.is_out_of_service(pass.fleet)
        && !host.view().reports.iter().any(|report| report.needs_drain)
}

impl MemberKey {
    fn of(
        pass: &Pass<'_>,
        target: &Target<'_>,
        member: &Member<'_>,
        host: &Host<'_>,
    ) -> Option<Self> {
        let is_canary = target.is_canary(host);
        // A canary soak and the expiry of a one-off depend on the time at which each node finished.
        let is_timed = (is_canary && target.soak().is_some()) || target.config.one_off.is_some();
        if is_timed || member.has_failed() || member.progress == Some(Progress::Conflict) {
            return None;
        }
        let zone = target.spec.rollout.topology_key.as_ref();
        let empty = Rollout::new(target);
        let has_finalizer = !target.config.finalizers.is_empty();
        Some(Self {
            selected: member.selected,
            progress: member.progress,
            holds_slot: member.holds_slot,
            wants_slot: matches!(member.next_step, NextStep::Take(_)),
            is_current: member.is_current(),
            agent_format: host.agent().map(|agent| agent.format),
            is_skipped: member.is_skipped(),
            reason: status::node_reason(Subject { pass, rollout: &empty, member, host }),
            is_canary,
            zone: zone.and_then(|key| host.node.labels.get(key)).cloned(),
            has_relapsed: member.holds_slot && rollout::has_relapsed_at_proven(target, host),
            is_in_force: target.problem.is_some() && target.is_in_force_on(host),
            has_to_revert: has_finalizer && rollout::has_to_revert(pass, target, host),
            drift: Drift::of(target, member, host),
            updates: target.spec.updates.is_some().then(|| NodeUpdates::of(target, host)),
        })
    }
}
