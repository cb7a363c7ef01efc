//! Which nodes are drained next: one queue for all configs.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use hostconfig_crds::host_state::{Admission, Drain, Phase};

use super::{
    drain::{DrainLimits, Need, empty, hold},
    drain_pace::DrainPace,
    host::{DrainWait, Host, Presence},
    pass::Pass,
    place::{Step, Wait},
    progress::Progress,
    removal,
    rollout::Rollout,
    zone::Zone,
};
use crate::fleet::Node;

/// Returns the nodes to evict pods from.
pub fn advance<'a>(
    pass: &Pass<'a>,
    limits: &DrainLimits,
    rollouts: &[Rollout<'a>],
    hosts: &mut [Host<'a>],
) -> Vec<String> {
    let mut needs = needs(pass, rollouts, hosts);
    // Counted before anything is released, since a release is not certain until it is written.
    let is_out = |host: &&Host<'_>| host.is_out(pass.fleet);
    let serving = hosts.iter().filter(is_out).filter(|it| !it.node.is_starting());
    let (mut out, mut out_nodes): (Vec<&str>, Vec<&Node>) =
        serving.map(|it| (it.name, it.node)).unzip();
    let asking = BTreeSet::from_iter(needs.values().flatten().filter_map(|need| need.rollout));
    let mut paces = BTreeMap::from_iter(
        asking.into_iter().map(|at| (at, DrainPace::new(&rollouts[at], hosts))),
    );
    let control_plane = || hosts.iter().filter(|host| host.node.is_control_plane());
    let (mut control_plane_out, control_plane_down) = if needs.is_empty() {
        (None, None)
    } else {
        let down = control_plane().find(|host| !host.node.ready && !host.node.is_starting());
        (control_plane().find(is_out).map(|host| host.name), down.map(|host| host.name))
    };

    let mut evict = Vec::new();
    let mut queue = Vec::new();
    for (index, host) in hosts.iter_mut().enumerate() {
        let needs = needs.remove(&index).unwrap_or_default();
        match host.spec().drain.clone() {
            Some(drain) if drain.granted => hold(pass, host, drain, needs),
            Some(drain) => {
                evict.extend(empty(pass, limits, host, drain, needs).then(|| host.name.to_owned()));
            }
            None if needs.is_empty() => {
                if host.spec().failed_drain.is_some() && host.has_answered() {
                    host.edit().failed_drain = None;
                }
            }
            None => queue.push((index, needs)),
        }
    }

    // Nodes that have had their try go last.
    queue.sort_by_cached_key(|(at, needs): &(usize, Vec<Need>)| {
        let zone = needs
            .iter()
            .find_map(|it| Zone::of(&rollouts[it.rollout?].target.spec.rollout, hosts[*at].node));
        (hosts[*at].spec().failed_drain.as_ref().map(|it| it.retry_at.0), zone)
    });
    for (index, mut needs) in queue {
        let host = &mut hosts[index];
        let node = host.node;
        needs.retain(|need| need.in_window);
        let failed = host.spec().failed_drain.as_ref();
        let rested = failed.is_none_or(|it| pass.clock.has_passed(it.retry_at.0, Duration::ZERO));
        if needs.is_empty() || !rested || host.is_marked(pass.fleet) {
            continue;
        }
        let peer = control_plane_out.or(control_plane_down.filter(|_| !node.is_starting()));
        if let Some(peer) = peer.filter(|_| node.is_control_plane()) {
            host.drain_wait = Some(DrainWait::ControlPlane(peer));
        } else if out.len() >= limits.concurrent && !node.is_starting() {
            host.drain_wait = out.first().copied().map(DrainWait::Limit);
        } else if let Some(wait) = paced(pass, &mut paces, &needs, node, &out_nodes) {
            host.drain_wait = Some(wait);
        } else {
            let assignments = needs.into_iter().map(|need| need.id).collect();
            out_nodes.extend((!node.is_starting()).then_some(node));
            out.extend((!node.is_starting()).then_some(host.name));
            control_plane_out = control_plane_out.or(node.is_control_plane().then_some(host.name));
            let (spec, started_at) = (host.edit(), pass.clock.stamp());
            spec.drain = Some(Drain { assignments, granted: false, started_at, granted_at: None });
            spec.failed_drain = None;
        }
    }
    evict
}

/// What the drain must wait for, unless one of the configs that need it may have it now.
fn paced<'a>(
    pass: &Pass<'a>,
    paces: &mut BTreeMap<usize, DrainPace<'a>>,
    needs: &[Need],
    node: &'a Node,
    out: &[&'a Node],
) -> Option<DrainWait<'a>> {
    let mut wait = None;
    for need in needs.iter().filter(|_| !node.is_starting()) {
        wait = Some(paces.get_mut(&need.rollout?)?.admit(pass, node, need.holds_slot, out).err()?);
    }
    wait
}

/// By host.
fn needs(
    pass: &Pass<'_>,
    rollouts: &[Rollout<'_>],
    hosts: &[Host<'_>],
) -> BTreeMap<usize, Vec<Need>> {
    let asks = |host: &Host<'_>, config: &str| {
        let report =
            host.report(config).filter(|it| it.needs_drain && it.phase != Phase::Paused)?;
        // A new node may not become Ready until it is configured.
        let alive = (host.node.ready || host.node.is_starting()) && host.presence != Presence::Gone;
        let can_start = report.drain_waits_for.is_none()
            || host.spec().drain.as_ref().is_some_and(|it| it.granted);
        (alive && can_start && !host.is_paused(config)).then(|| report.id.clone())
    };
    let mut needs = BTreeMap::<usize, Vec<Need>>::new();
    for (at, rollout) in rollouts.iter().enumerate().filter(|(_, it)| !it.target.spec.suspend) {
        let target = rollout.target;
        let mut open = None;
        for place in rollout.places.iter().filter(|it| it.progress != Some(Progress::Done)) {
            let host = &hosts[place.host];
            let Some(id) = asks(host, target.name) else { continue };
            // No node is drained for a revision that is failing elsewhere or about to be replaced.
            let doubtful = match place.step {
                Step::Stay => rollout.halted && !place.has_failed(),
                Step::Wait(wait) => {
                    wait.is_for_turn() || matches!(wait, Wait::Preparing | Wait::Halted)
                }
                Step::Take(_) => true,
            };
            let joined =
                host.entry(target.name).is_some_and(|it| it.admission == Admission::Joined);
            if doubtful && !joined {
                continue;
            }
            let allowed = || target.is_in_window(&pass.clock);
            let in_window = host.node.is_starting() || *open.get_or_insert_with(allowed);
            needs.entry(place.host).or_default().push(Need {
                id,
                in_window,
                rollout: Some(at),
                holds_slot: place.holds_slot,
            });
        }
    }
    for (index, host) in hosts.iter().enumerate() {
        let orphans = host.spec().removals.iter().map(|it| it.config.as_str()).filter(|config| {
            !pass.targets.contains_key(config) && removal::outlives_config(host, config)
        });
        for id in orphans.filter_map(|config| asks(host, config)) {
            needs.entry(index).or_default().push(Need {
                id,
                in_window: true,
                rollout: None,
                holds_slot: false,
            });
        }
    }
    needs
}
