//! The promise that a control-plane node is changed only while the others are at rest and healthy.

use hostconfig_controller::{
    decide::{HostWrite, Plan, StateWrite},
    fleet::{Fleet, State},
};
use hostconfig_crds::{
    host_config::Mode,
    host_state::{Admission, HostStateSpec, Phase},
};
use jiff::Timestamp;

use super::{Guard, world::World};
use crate::objects::{entries, seconds};

/// The shortest `progressDeadline` in the histories. Work that takes longer counts as failed.
const DEADLINE: u64 = 59;

/// The ids of the enforced assignments and the removals that took a slot, each with its config and its time.
fn in_slots(spec: &HostStateSpec) -> impl Iterator<Item = (&String, &String, Timestamp)> {
    let enforced = spec.assignments.iter().filter(|it| it.mode == Mode::Enforce);
    let assigned = enforced.map(|it| (it.admission, &it.id, &it.config, &it.assigned_at));
    let removed =
        spec.removals.iter().map(|it| (it.admission, &it.id, &it.config, &it.assigned_at));
    let all = assigned.chain(removed).filter(|it| it.0 == Admission::Slot);
    all.filter_map(|(_, id, config, time)| Some((id, config, time.as_ref()?.0)))
}

impl World {
    fn is_control_plane(&self, name: &str) -> bool {
        self.without != Some(Guard::KnowControlPlaneInDrains)
            && self.nodes.items.get(name).is_some_and(|node| node.is_control_plane())
    }

    /// Checks a write that has landed against what the other nodes are really doing.
    pub fn check_control_plane_is_at_rest(&mut self, name: &str) {
        let oracle = &self.oracle;
        let is_new = in_slots(&self.states.items[name].spec).any(|it| !oracle.known.contains(it.0));
        let is_changing = |(other, state): (&String, &State)| {
            let is_excused =
                oracle.have_been_paused.contains(other) || oracle.have_been_down.contains(other);
            let is_at_work = |(id, config, since): (&String, &String, Timestamp)| {
                oracle.unfinished.contains(id)
                    && !oracle.failed.contains(id)
                    && !oracle.have_waited.contains(id)
                    && !oracle.lenient_configs.contains(config)
                    && self.now < since + seconds(DEADLINE)
            };
            other != name
                && self.is_control_plane(other)
                && !is_excused
                && in_slots(&state.spec).any(is_at_work)
        };
        let clash =
            is_new && self.is_control_plane(name) && self.states.items.iter().any(is_changing);
        self.oracle.require(!clash, "two control-plane nodes are changing", name);
    }

    /// Checks a plan against what the leader knows, because a node may fail at any time before the write lands.
    pub fn check_control_plane_is_healthy(&mut self, fleet: &Fleet, plan: &Plan) {
        let is_known = |name: &String| !fleet.unconfirmed_states.contains_key(name);
        let is_unhealthy = |name: &String| {
            let node = &fleet.nodes.items()[name];
            let is_harmed = |state: &State| {
                state.reports.iter().any(|report| {
                    let is_followed = fleet.configs.get(&report.config).is_some_and(|config| {
                        let spec = &config.spec;
                        !config.deleting
                            && !spec.suspend
                            && spec.mode == Mode::Enforce
                            && spec.selects(&node.labels)
                    });
                    report.phase == Phase::Failed
                        && report.cause.as_ref().is_some_and(|it| it.reason == "UnitFailed")
                        && entries(&state.spec).any(|it| *it.1 == report.id)
                        && is_followed
                })
            };
            let is_heard = is_known(name) && node.paused().next().is_none();
            let is_harmed = is_heard && fleet.states.get(name).is_some_and(is_harmed);
            self.is_control_plane(name) && !node.is_starting() && (!node.ready || is_harmed)
        };
        let disturbs = |write: &&HostWrite| {
            let (Some(StateWrite::Put(spec)), Some(old)) =
                (&write.state, fleet.states.get(&write.name))
            else {
                return false;
            };
            let node = &fleet.nodes.items()[&write.name];
            let is_done = |id| old.reports.iter().any(|it| it.id == id && it.is_done());
            let is_healthy = node.ready
                && !node.is_starting()
                && !node.is_marked_for_drain()
                && !fleet.unconfirmed_nodes.contains_key(&write.name)
                && old.spec.drain.is_none()
                && entries(&old.spec).all(|it| is_done(it.1.clone()));
            let is_changed = in_slots(spec).any(|it| !entries(&old.spec).any(|was| was.1 == it.0));
            self.is_control_plane(&write.name) && is_known(&write.name) && is_healthy && is_changed
        };
        let disturbed = plan.hosts.iter().find(disturbs);
        if let Some(write) = disturbed.filter(|_| fleet.nodes.items().keys().any(is_unhealthy)) {
            self.oracle.require(
                false,
                "changed while a control-plane node is unhealthy",
                &write.name,
            );
        }
    }
}
