//! The loop around `decide`, over watches that lag and a network that loses requests and answers.

use fastrand::Rng;
use hostconfig_controller::{
    decide::{Decider, DrainLimits, HostWrite, Plan, StateWrite, decide},
    fleet::{Change, Deletion, Eviction, Fleet, Node, StoredRevision},
};

use super::{
    Guard,
    chaos::revision_of,
    world::{Request, World},
};
use crate::objects::{CONTROL_PLANE, ZONE, read_gates, resolution, set_finalizer};

pub struct Leader {
    fleet: Fleet,
    decider: Decider,
    /// Requests that timed out, and may still land.
    late: Vec<Request>,
}

impl Leader {
    pub fn elect(world: &mut World) -> Self {
        world.log(format_args!("new leader"));
        let fleet = Fleet { deletion: Deletion::ByUser, ..Fleet::default() };
        let (mut leader, now) =
            (Self { fleet, decider: Decider::default(), late: Vec::new() }, world.now);
        leader.fleet.configs.update(world.configs.list(now), now);
        leader.fleet.revisions.update(world.revisions.list(now), now);
        leader.fleet.update_states(world.states.list(now), now);
        let nodes = world.nodes.list(now);
        leader.see_nodes(nodes, world);
        leader
    }

    /// `share` says how many of a watch's queued changes arrive.
    pub fn watch(&mut self, world: &mut World, mut share: impl FnMut(usize) -> usize) {
        let (fleet, now) = (&mut self.fleet, world.now);
        let count = share(world.configs.undelivered.len());
        world.configs.undelivered.drain(..count).for_each(|it| drop(fleet.configs.update(it, now)));
        let count = share(world.revisions.undelivered.len());
        world
            .revisions
            .undelivered
            .drain(..count)
            .for_each(|it| drop(fleet.revisions.update(it, now)));
        for change in world.states.undelivered.drain(..share(world.states.undelivered.len())) {
            fleet.update_states(change, now);
        }
        let count = share(world.nodes.undelivered.len());
        for change in world.nodes.undelivered.drain(..count).collect::<Vec<_>>() {
            self.see_nodes(change, world);
        }
    }

    fn see_nodes(&mut self, mut change: Change<Node>, world: &World) {
        let hidden = match world.without {
            Some(Guard::KnowControlPlane | Guard::KnowControlPlaneInDrains) => Some(CONTROL_PLANE),
            Some(Guard::KnowZones) => Some(ZONE),
            _ => None,
        };
        if let Some(label) = hidden {
            let hide = |node: &mut Node| drop(node.labels.remove(label));
            match &mut change {
                Change::Seen(_, node) | Change::Answered(_, Some(node)) => hide(node),
                Change::Listed(_, nodes) => nodes.values_mut().for_each(hide),
                _ => {}
            }
        }
        self.fleet.update_nodes(change, world.now);
    }

    pub fn land_late_writes(&mut self, world: &mut World, mut lands: impl FnMut() -> bool) {
        for request in self.late.extract_if(.., |_| lands()) {
            world.serve(&request);
        }
    }

    /// Returns whether there was nothing to do, now or later.
    pub fn pass(&mut self, world: &mut World, mut faults: Option<&mut Rng>) -> bool {
        let (fleet, now) = (&mut self.fleet, world.now);
        fleet.resolutions.retain(|name, _| fleet.configs.get(name).is_some());
        for (name, config) in fleet.configs.items() {
            let revision = revision_of(config);
            if fleet.resolutions.get(name).is_none_or(|it| it.revision.as_ref() != Ok(revision)) {
                fleet.resolutions.insert(name.clone(), resolution(revision.clone(), now));
            }
        }
        if world.without == Some(Guard::KnowOrder)
            && let Some(mut config) = fleet.configs.get("b").cloned()
        {
            std::sync::Arc::make_mut(&mut config.spec).rollout.after.clear();
            fleet.configs.update(Change::Answered("b".into(), None), now);
            fleet.configs.update(Change::Answered("b".into(), Some(config)), now);
        }
        let spare = usize::from(world.without == Some(Guard::LimitDrains));
        let limits = DrainLimits { concurrent: world.limits.concurrent + spare, ..world.limits };
        let plan = self.decider.decide(fleet, &limits, now);
        assert_eq!(
            plan,
            decide(fleet, &limits, now),
            "the incremental pass differs from the full one"
        );
        let idle = plan == Plan::default();
        world.check_gates(fleet, &plan);
        world.check_order(fleet, &plan);
        world.check_control_plane_is_healthy(fleet, &plan);
        if world.without != Some(Guard::ReadGatesAfresh) || !plan.gates.is_empty() {
            read_gates(fleet, &plan.gates, &world.is_gate_closed.then(String::new));
        }

        for config in &plan.store {
            let name = revision_of(&fleet.configs.items()[config]);
            if !world.revisions.items.contains_key(name) {
                let meta = world.new_meta(now);
                world.revisions.put(name, StoredRevision { meta, ..StoredRevision::default() });
            }
            fleet.revisions.update(world.revisions.get(name), now);
        }
        for name in &plan.prune {
            world.check_pruning(name);
            let version = world.next_version();
            world.revisions.delete(name, version);
            fleet.revisions.update(world.revisions.get(name), now);
        }
        for write in plan.configs {
            let seen = fleet.configs.items()[&write.name].meta.clone();
            let live = world.configs.items.get(&write.name).map(|config| config.meta.clone());
            match (write.finalizer, write.status, live) {
                (Some(present), _, Some(live)) if live == seen => {
                    world.edit_config(&write.name, |config| set_finalizer(config, present));
                }
                (None, Some(status), Some(live)) if live.uid == seen.uid => {
                    world.edit_config(&write.name, |config| config.status = status);
                }
                _ => {}
            }
            fleet.configs.update(world.configs.get(&write.name), now);
        }
        fleet.evictions.clear();
        for node in plan.evict {
            let blocked = faults.as_mut().is_some_and(|rng| rng.u8(..3) == 0);
            let outcome = if blocked { Eviction::Blocked("a pod".into()) } else { Eviction::Done };
            fleet.evictions.insert(node, outcome);
        }
        fleet.hook_jobs.clear();
        for node in plan.hook_jobs {
            let report = world.run_hook(&node, true);
            fleet.hook_jobs.extend(report.map(|it| (node, it)));
        }
        let mut hosts = plan.hosts;
        faults.iter_mut().for_each(|rng| rng.shuffle(&mut hosts));
        hosts.into_iter().for_each(|write| self.write_host(write, world, &mut faults));
        idle
    }

    fn write_host(&mut self, write: HostWrite, world: &mut World, faults: &mut Option<&mut Rng>) {
        let (name, now) = (write.name, world.now);
        let node = self.fleet.nodes.items()[&name].meta.clone();
        let overlays = world.without != Some(Guard::OverlayOwnWrites);
        if let Some(state) = write.state {
            let base = self.fleet.states.get(&name).map(|it| (it.meta.uid.clone(), it.generation));
            let request =
                Request::State { name: name.clone(), owner: node.uid, base, write: state.clone() };
            let Some(written) = self.send(request, world, faults) else {
                if let StateWrite::Put(spec) = state
                    && world.without != Some(Guard::CountTimedOutWrites)
                {
                    self.fleet.unconfirmed_states.insert(name, *spec);
                }
                return;
            };
            self.fleet.unconfirmed_states.remove(&name);
            if overlays {
                self.fleet.update_states(world.states.get(&name), now);
            }
            if !written {
                return;
            }
        }
        if let Some(patch) = write.node {
            let request =
                Request::Node { name: name.clone(), base: node.version, patch: patch.clone() };
            if self.send(request, world, faults).is_none() {
                self.fleet.unconfirmed_nodes.insert(name, patch);
            } else {
                self.fleet.unconfirmed_nodes.remove(&name);
                if overlays {
                    self.see_nodes(world.nodes.get(&name), world);
                }
            }
        }
    }

    /// Whether it was written, or `None` where no answer came.
    fn send(
        &mut self,
        request: Request,
        world: &mut World,
        faults: &mut Option<&mut Rng>,
    ) -> Option<bool> {
        // A request that is refused a second time was refused the first time too.
        let resent = match &request {
            Request::State { name, .. } => self.fleet.unconfirmed_states.contains_key(name),
            Request::Node { name, .. } => self.fleet.unconfirmed_nodes.contains_key(name),
        };
        match faults.as_mut().map(|rng| rng.u8(..16)) {
            Some(0) if !resent => return Some(false),
            Some(1) => {}
            Some(2) => self.late.push(request),
            Some(3) => drop(world.serve(&request)),
            _ => return Some(world.serve(&request)),
        }
        None
    }
}
