//! Which nodes are drained next: one queue for all configs.

use std::{collections::BTreeMap, time::Duration};

use hostconfig_crds::host_state::{Admission, Drain, Phase};

use super::{
    hooks,
    lifecycle::{DrainLimits, DrainRequest, advance_evicting, advance_granted, ready_configs},
    pacing::DrainPace,
};
use crate::decide::{
    host::{DrainWait, Host, Presence},
    pass::Pass,
    peer::PeerState,
    rollout::{ControlPlane, NextStep, Progress, Rollout, Wait, may_drain_at_any_time},
};
use crate::fleet::Node;

/// Advances the drains that are under way, and starts new ones. Returns the nodes to evict pods from.
pub fn advance<'a>(
    pass: &Pass<'a>,
    limits: &DrainLimits,
    rollouts: &[Rollout<'a>],
    hosts: &mut [Host<'a>],
) -> Vec<String> {
    let mut requests = requests(pass, rollouts, hosts);
    // Count the drained nodes before any drain is ended, because the write that ends a drain may fail.
    let is_out_of_service = |host: &&Host<'_>| host.is_out_of_service(pass.fleet);
    let serving = hosts.iter().filter(is_out_of_service).filter(|it| !it.node.is_starting());
    let (mut out, mut out_nodes): (Vec<&str>, Vec<&Node>) =
        serving.map(|it| (it.name, it.node)).unzip();
    let mut paces = BTreeMap::new();
    for at in requests.values().flatten().filter_map(|request| request.rollout) {
        paces.entry(at).or_insert_with(|| DrainPace::new(&rollouts[at], hosts));
    }
    let mut control_plane = ControlPlane::of(pass, rollouts, hosts);

    let mut evict = Vec::new();
    let mut queue = Vec::new();
    for (index, host) in hosts.iter_mut().enumerate() {
        let requests = requests.remove(&index).unwrap_or_default();
        hooks::collect(pass, limits.retry_after, host);
        match host.spec().drain.clone() {
            Some(drain) if drain.granted => advance_granted(pass, host, drain, requests),
            Some(drain) => {
                if advance_evicting(pass, limits, host, drain, requests) {
                    evict.push(host.name.to_owned());
                }
            }
            None if requests.is_empty() => {
                if host.spec().failed_drain.is_some() && host.has_answered() {
                    host.edit().failed_drain = None;
                }
            }
            None => queue.push((index, requests)),
        }
        hooks::start_next(pass, host);
    }

    // Nodes whose last drain has failed go last.
    queue.sort_by_cached_key(|(at, requests): &(usize, Vec<DrainRequest<'_>>)| {
        let host = &hosts[*at];
        let zone = requests.iter().find_map(|it| rollouts[it.rollout?].target.zone(host.node));
        (host.spec().failed_drain.as_ref().map(|it| it.retry_at.0), zone)
    });
    for (index, mut requests) in queue {
        let host = &mut hosts[index];
        let node = host.node;
        requests.retain(|request| request.in_window);
        let failed = host.spec().failed_drain.as_ref();
        let may_retry =
            failed.is_none_or(|it| pass.clock.has_passed(it.retry_at.0, Duration::ZERO));
        let is_busy = host.is_marked(pass.fleet) || !host.spec().hooks.is_empty();
        if requests.is_empty() || !may_retry || is_busy {
            continue;
        }
        if node.is_being_removed() {
            host.drain_wait = Some(DrainWait::Leaving);
        } else if let Some(peer) = control_plane.ahead_of_drain(host) {
            host.drain_wait = Some(DrainWait::ControlPlane(peer));
        } else if out.len() >= limits.concurrent && !node.is_starting() {
            host.drain_wait = out.first().copied().map(DrainWait::Limit);
        } else if let Some(wait) = pacing_wait(pass, &mut paces, &requests, node, &out_nodes) {
            host.drain_wait = Some(wait);
        } else {
            if !node.is_starting() {
                out_nodes.push(node);
                out.push(host.name);
            }
            control_plane.note(host, PeerState::Evicting);
            start(pass, host, &requests);
        }
    }
    evict
}

fn start(pass: &Pass<'_>, host: &mut Host<'_>, requests: &[DrainRequest<'_>]) {
    let mut drain = Drain {
        assignments: requests.iter().map(|request| request.id.clone()).collect(),
        granted: false,
        started_at: pass.clock.stamp(),
        granted_at: None,
        ready_before: ready_configs(host, None),
        hooked: Vec::new(),
    };
    requests.iter().flat_map(|it| it.target).for_each(|it| hooks::queue(it, host, &mut drain));
    let spec = host.edit();
    (spec.drain, spec.failed_drain) = (Some(drain), None);
    hooks::start_next(pass, host);
}

/// What the node's drain must wait for, or `None` if any config that needs the drain allows it now.
fn pacing_wait<'a>(
    pass: &Pass<'a>,
    paces: &mut BTreeMap<usize, DrainPace<'a>>,
    requests: &[DrainRequest<'_>],
    node: &'a Node,
    out: &[&'a Node],
) -> Option<DrainWait<'a>> {
    if node.is_starting() {
        return None;
    }
    let mut wait = None;
    for request in requests {
        let pace = paces.get_mut(&request.rollout?)?;
        wait = Some(pace.admit(pass, node, request.holds_slot, out).err()?);
    }
    wait
}

/// The entries that need a drain, by the index of their host.
fn requests<'a>(
    pass: &Pass<'_>,
    rollouts: &[Rollout<'a>],
    hosts: &[Host<'_>],
) -> BTreeMap<usize, Vec<DrainRequest<'a>>> {
    let asks = |host: &Host<'_>, config: &str| {
        let report =
            host.report(config).filter(|it| it.needs_drain && it.phase != Phase::Paused)?;
        // A new node may not become Ready until it is configured.
        let alive = (host.node.ready || host.node.is_starting()) && host.presence != Presence::Gone;
        let can_start = report.drain_waits_for.is_none()
            || host.spec().drain.as_ref().is_some_and(|it| it.granted);
        (alive && can_start && !host.is_paused(config)).then(|| report.id.clone())
    };
    let mut requests = BTreeMap::<usize, Vec<DrainRequest<'a>>>::new();
    for (at, rollout) in rollouts.iter().enumerate().filter(|(_, it)| !it.target.spec.suspend) {
        let target = rollout.target;
        let mut open = None;
        for member in rollout.members.iter().filter(|it| it.progress != Some(Progress::Done)) {
            let host = &hosts[member.host];
            let Some(id) = asks(host, target.name) else { continue };
            // No node is drained for a revision that is failing elsewhere or about to be replaced.
            let is_in_doubt = match member.next_step {
                NextStep::Stay => rollout.halted && !member.has_failed(),
                NextStep::Wait(wait) => {
                    wait.is_for_turn()
                        || matches!(wait, Wait::Preparing | Wait::Halted | Wait::Window)
                }
                NextStep::Take(_) => true,
            };
            let joined =
                host.entry(target.name).is_some_and(|it| it.admission == Admission::Joined);
            let cannot_read_hooks =
                host.agent_is_outdated() && !target.spec.rollout.hooks.is_empty();
            if (is_in_doubt && !joined) || cannot_read_hooks {
                continue;
            }
            let allowed = || target.is_in_window(&pass.clock);
            let is_exempt = host.node.is_starting()
                || host.is_held_by(target.name)
                || may_drain_at_any_time(host, target.name);
            let in_window = is_exempt || *open.get_or_insert_with(allowed);
            let (rollout, holds_slot) = (Some(at), member.holds_slot);
            let request = DrainRequest { id, target: Some(target), in_window, rollout, holds_slot };
            requests.entry(member.host).or_default().push(request);
        }
    }
    for (index, host) in hosts.iter().enumerate() {
        let orphans = host.spec().removals.iter().map(|it| it.config.as_str()).filter(|config| {
            !pass.targets.contains_key(config) && host.removal_outlives_config(config)
        });
        for id in orphans.filter_map(|config| asks(host, config)) {
            let request = DrainRequest {
                id,
                target: None,
                in_window: true,
                rollout: None,
                holds_slot: false,
            };
            requests.entry(index).or_default().push(request);
        }
    }
    requests
}
