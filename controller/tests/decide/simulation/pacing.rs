//! What the oracle needs to know of zones and gates.

use hostconfig_controller::{
    decide::{Plan, StateWrite},
    fleet::Fleet,
};
use hostconfig_crds::{host_config::Mode, host_state::Admission};

use super::world::World;
use crate::objects::{ZONE, entries};

impl World {
    /// True too where the config has no `topologyKey`.
    pub fn are_zones_shared(&self, config: &str, one: &str, other: &str) -> bool {
        let has_key =
            self.configs.items.get(config).is_some_and(|it| it.spec.rollout.topology_key.is_some());
        let zone = |node: &str| self.nodes.items.get(node).map(|it| it.labels.get(ZONE));
        !has_key || zone(one) == zone(other)
    }

    /// A gate that was closed when it could last be read lets no node go that is in service and in
    /// order. This is asked as a write is sent, since it may land at any time.
    pub fn check_gates(&mut self, fleet: &Fleet, plan: &Plan) {
        let was_closed = std::mem::replace(&mut self.oracle.was_gate_closed, self.is_gate_closed);
        let is_gated = |name: &String| {
            fleet.configs.get(name).is_some_and(|it| !it.spec.rollout.gates.is_empty())
        };
        for write in plan
            .hosts
            .iter()
            .filter(|it| was_closed && !fleet.unconfirmed_states.contains_key(&it.name))
        {
            let (Some(StateWrite::Put(spec)), Some(state)) =
                (&write.state, fleet.states.get(&write.name))
            else {
                continue;
            };
            let node = &fleet.nodes.items()[&write.name];
            if state.spec.drain.is_some() || node.is_starting() || !node.ready {
                continue;
            }
            let is_in_order = |config: &String| {
                let mut old = entries(&state.spec).filter(|it| it.0 == config);
                let is_done = |id: &String| {
                    state.reports.iter().any(|it| {
                        it.id == *id
                            && it.is_done()
                            && self.now > it.since + crate::objects::seconds(5)
                    })
                };
                old.all(|it| is_done(it.1))
            };
            let mut slots = spec
                .assignments
                .iter()
                .filter(|it| (it.admission, it.mode) == (Admission::Slot, Mode::Enforce));
            let is_admitted = slots.any(|it| {
                is_gated(&it.config)
                    && is_in_order(&it.config)
                    && !entries(&state.spec).any(|old| *old.1 == it.id)
            });
            let is_drained = spec.drain.as_ref().is_some_and(|drain| {
                entries(spec).filter(|it| drain.assignments.contains(it.1)).all(|it| is_gated(it.0))
            });
            self.oracle.require(
                !is_admitted && !is_drained,
                "a closed gate has let it through",
                &write.name,
            );
        }
    }
}
