//! Runs the stages of one pass in order, and collects their writes into a plan.

use jiff::Timestamp;

use super::{
    drain::{self, DrainLimits},
    host::Host,
    pass::Pass,
    patching,
    plan::{ConfigWrite, HostWrite, Plan, StateWrite},
    rollout, status,
};
use crate::fleet::{Fleet, Node, NodePatch};

/// Makes the plan from every node of the fleet.
pub fn decide(fleet: &Fleet, limits: &DrainLimits, now: Timestamp) -> Plan {
    let nodes = fleet.nodes.items().iter().map(|(name, node)| (name.as_str(), node, 1));
    decide_for(nodes, fleet, limits, now)
}

/// Makes the plan from the given nodes. They must be sorted by name, and each comes with its weight.
pub fn decide_for<'a>(
    nodes: impl Iterator<Item = (&'a str, &'a Node, u32)>,
    fleet: &'a Fleet,
    limits: &DrainLimits,
    now: Timestamp,
) -> Plan {
    let pass = Pass::new(fleet, now);
    let (rollouts, mut hosts) = rollout::advance(&pass, nodes);
    let evict = drain::advance(&pass, limits, &rollouts, &mut hosts);

    let configs = rollouts.iter().filter_map(|rollout| {
        let round = patching::advance(&pass, rollout, &hosts);
        let status = status::config_status(&pass, rollout, &round, &hosts);
        let write = ConfigWrite {
            name: rollout.target.name.to_owned(),
            finalizer: rollout.finalizer(&pass, &hosts),
            status: (status != rollout.target.config.status).then_some(status),
            ends_undo: rollout.target.config.undo.is_some() && rollout.target.undone_to.is_none(),
            freeze: round.freeze,
        };
        (write.changes_metadata() || write.status.is_some()).then_some(write)
    });
    let configs = Vec::from_iter(configs);
    // A revision for new package sets counts as used only from the next pass, so this pass must not prune.
    let is_freezing = configs.iter().any(|write| write.freeze.is_some());
    let unstored = pass.targets.values().filter(|target| target.needs_storing());
    let has_hook_job = |host: &&Host<'_>| {
        host.spec().running_hook().is_some_and(|(queued, _)| queued.hook.run.is_none())
    };
    Plan {
        configs,
        store: unstored.map(|target| target.name.to_owned()).collect(),
        prune: if is_freezing { Vec::new() } else { rollout::unused_revisions(&pass, &hosts) },
        gates: pass.wanted_gates.take().into_iter().collect(),
        expired: rollout::expired_configs(&pass, &rollouts, &hosts),
        evict,
        hook_jobs: hosts.iter().filter(has_hook_job).map(|host| host.name.to_owned()).collect(),
        hosts: hosts.into_iter().filter_map(|host| host_write(&pass, host)).collect(),
        wake: pass.clock.take_wake(),
    }
}

pub fn node_patch(pass: &Pass<'_>, host: &Host<'_>) -> Option<NodePatch> {
    let mut patch = NodePatch::default();
    drain::mark_node(host, &mut patch);
    status::mark_node(pass, host, &mut patch);
    (patch != NodePatch::default()).then_some(patch)
}

fn host_write(pass: &Pass<'_>, host: Host<'_>) -> Option<HostWrite> {
    let name = host.name;
    let live = pass.fleet.states.get(name);
    let put = |spec| Some(StateWrite::Put(Box::new(spec)));
    let (state, node) = if let Some(unconfirmed) = pass.fleet.unconfirmed_states.get(name) {
        (put(unconfirmed.clone()), None)
    } else if live.is_some_and(|state| state.owner != host.node.meta.uid) {
        (Some(StateWrite::Delete), None)
    } else if host.is_unreadable() {
        (None, None)
    } else {
        let unconfirmed = pass.fleet.unconfirmed_nodes.get(name).cloned();
        let node = unconfirmed.or_else(|| node_patch(pass, &host));
        (if live.is_none() || host.is_edited() { put(host.into_spec()) } else { None }, node)
    };
    (state.is_some() || node.is_some()).then(|| HostWrite { name: name.to_owned(), state, node })
}
