//! The promise of `rollout.after`: config `b` follows config `a`.

use hostconfig_controller::{
    decide::{Plan, StateWrite},
    fleet::{Fleet, Node},
};
use hostconfig_crds::{
    host_config::Mode,
    host_state::{Admission, Phase},
};

use super::{chaos::revision_of, world::World};

impl World {
    /// A node that is in service and in order gets a new revision of `b` only if every node of `a` that is up has
    /// finished the present spec of `a`. This is asked as a write is sent, since it may land at any time.
    pub fn check_order(&mut self, fleet: &Fleet, plan: &Plan) {
        let is_ordered =
            self.configs.items.get("b").is_some_and(|it| !it.spec.rollout.after.is_empty());
        let Some(later) = fleet.configs.get("b").filter(|_| is_ordered) else { return };
        if has_finished(fleet, "a") {
            return;
        }
        for write in &plan.hosts {
            let Some(StateWrite::Put(spec)) = &write.state else { continue };
            let Some(new) = spec.assignment("b") else { continue };
            let (node, state) = (&fleet.nodes.items()[&write.name], fleet.states.get(&write.name));
            let state = state.or(fleet.lost.get(&write.name));
            let old = state.and_then(|it| it.spec.assignment("b"));
            let is_new = new.mode == Mode::Enforce
                && later.status.current_revision.as_ref() != Some(&new.revision)
                && old.is_none_or(|old| old.id != new.id)
                && !fleet.unconfirmed_states.contains_key(&write.name);
            let is_in_order = state.is_none_or(|state| {
                let is_done =
                    |id: &String| state.reports.iter().any(|it| it.id == *id && it.is_done());
                state.spec.drain.is_none()
                    && state.spec.removal("b").is_none()
                    && state.reports.iter().all(|it| it.phase != Phase::Failed)
                    && old.is_none_or(|old| is_done(&old.id))
            });
            let is_starting = node.is_starting() && new.admission == Admission::Joined;
            let is_early = is_new && is_in_order && node.ready && !is_starting;
            self.oracle.require(!is_early, "the configs go out of order", &write.name);
        }
    }
}

fn has_finished(fleet: &Fleet, name: &str) -> bool {
    let Some(config) = fleet.configs.get(name) else { return false };
    let is_done = |(node, _): (&String, &Node)| {
        let Some(state) = fleet.states.get(node).or(fleet.lost.get(node)) else { return false };
        state.spec.assignment(name).is_some_and(|it| {
            (&it.revision, it.mode) == (revision_of(config), Mode::Enforce)
                && state.reports.iter().any(|report| report.id == it.id && report.is_done())
        })
    };
    let nodes = fleet.nodes.items().iter();
    nodes.filter(|(_, node)| node.ready && config.spec.selects(&node.labels)).all(is_done)
}
