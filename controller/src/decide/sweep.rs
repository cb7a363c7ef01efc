//! One pass, from its first look at the nodes to the plan.

use jiff::Timestamp;

use super::{
    admission,
    drain::DrainLimits,
    drain_queue, expiry,
    host::Host,
    marks,
    pass::Pass,
    plan::{ConfigWrite, HostWrite, Plan, StateWrite},
    pruning, removal,
    rollout::{self, Rollout},
    rounds, status, survey,
};
use crate::fleet::{Fleet, Node};

/// Over every node.
pub fn decide(fleet: &Fleet, limits: &DrainLimits, now: Timestamp) -> Plan {
    let nodes = fleet.nodes.items().iter().map(|(name, node)| (name.as_str(), node, 1));
    over(nodes, fleet, limits, now)
}

/// `nodes` come in name order, each with how many it stands for.
pub fn over<'a>(
    nodes: impl Iterator<Item = (&'a str, &'a Node, u32)>,
    fleet: &'a Fleet,
    limits: &DrainLimits,
    now: Timestamp,
) -> Plan {
    let pass = Pass::new(fleet, now);
    let mut rollouts: Vec<Rollout<'_>> = pass.targets.values().map(Rollout::new).collect();
    let mut hosts = Vec::new();
    for (index, (name, node, stands_for)) in nodes.enumerate() {
        let mut host = survey::host(&pass, name, node);
        host.stands_for = stands_for;
        for rollout in &mut rollouts {
            rollout.places.extend(survey::place(&pass, rollout.target, index, &mut host));
        }
        rollout::mark_urgent(&mut rollouts, index, &host);
        hosts.push(host);
    }
    rollouts.iter_mut().for_each(|rollout| admission::advance(&pass, rollout, &mut hosts));
    let evict = drain_queue::advance(&pass, limits, &rollouts, &mut hosts);

    let configs = rollouts.iter().filter_map(|rollout| {
        let round = rounds::advance(&pass, rollout, &hosts);
        let status = status::of(&pass, rollout, &round, &hosts);
        let write = ConfigWrite {
            name: rollout.target.name.to_owned(),
            finalizer: removal::finalizer(&pass, rollout.target, &rollout.places, &hosts),
            status: (status != rollout.target.config.status).then_some(status),
            ends_undo: rollout.target.config.undo.is_some() && rollout.target.undone_to.is_none(),
            freeze: round.freeze,
        };
        (write.finalizer.is_some() || write.status.is_some() || write.ends_undo).then_some(write)
    });
    let configs = Vec::from_iter(configs);
    // A revision that is stored for new sets is in use only from the next pass on.
    let is_freezing = configs.iter().any(|write| write.freeze.is_some());
    let unstored = pass.targets.values().filter(|target| target.needs_storing());
    Plan {
        configs,
        store: unstored.map(|target| target.name.to_owned()).collect(),
        prune: if is_freezing { Vec::new() } else { pruning::unused_revisions(&pass, &hosts) },
        gates: pass.wanted_gates.take().into_iter().collect(),
        expired: expiry::expired(&pass, &rollouts, &hosts),
        evict,
        hosts: hosts.into_iter().filter_map(|host| host_write(&pass, host)).collect(),
        wake: pass.clock.take_wake(),
    }
}

fn host_write(pass: &Pass<'_>, host: Host<'_>) -> Option<HostWrite> {
    let name = host.name;
    let live = pass.fleet.states.get(name);
    let put = |spec| Some(StateWrite::Put(Box::new(spec)));
    let (state, node) = if let Some(unsure) = pass.fleet.unsure.get(name) {
        (put(unsure.clone()), None)
    } else if live.is_some_and(|state| state.owner != host.node.meta.uid) {
        (Some(StateWrite::Delete), None)
    } else if host.is_unreadable() {
        (None, None)
    } else {
        let unsure = pass.fleet.unsure_nodes.get(name).cloned();
        let node = unsure.or_else(|| marks::patch(pass, &host));
        (if live.is_none() || host.is_edited() { put(host.into_spec()) } else { None }, node)
    };
    (state.is_some() || node.is_some()).then(|| HostWrite { name: name.to_owned(), state, node })
}
