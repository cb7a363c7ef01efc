//! Drains: one queue for all configs, and each drain's way from its start to its release.

use std::{collections::BTreeMap, time::Duration};

use hostconfig_crds::{
    conditions::api_time,
    host_config::Mode,
    host_state::{Admission, Drain, FailedDrain, Phase},
};

use super::{
    clock::after,
    host::{DrainWait, Host, Presence},
    pass::Pass,
    place::{Step, Wait},
    progress::Progress,
    removal,
    rollout::Rollout,
};
use crate::fleet::{DRAIN_ANNOTATION, Eviction};

#[derive(Clone, Debug)]
pub struct DrainLimits {
    /// How many nodes may be drained at once, over all configs.
    pub concurrent: usize,
    pub timeout: Duration,
    pub retry_after: Duration,
}

/// An entry with work that needs the node drained.
struct Need {
    id: String,
    in_window: bool,
}

/// Returns the nodes to evict pods from.
pub fn advance<'a>(
    pass: &Pass<'a>,
    limits: &DrainLimits,
    rollouts: &[Rollout<'a>],
    hosts: &mut [Host<'a>],
) -> Vec<String> {
    let mut needs = needs(pass, rollouts, hosts);
    // Counted before anything is released, since a release is not certain until it is written.
    let is_out = |host: &&Host<'_>| {
        let drained =
            host.spec().drain.is_some() || host.earlier_orders().any(|it| it.drain.is_some());
        drained || is_marked(pass, host)
    };
    let mut out: Vec<&str> =
        hosts.iter().filter(is_out).filter(|it| !it.node.is_starting()).map(|it| it.name).collect();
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
    queue.sort_by_key(|(at, _)| hosts[*at].spec().failed_drain.as_ref().map(|it| it.retry_at.0));
    for (index, needs) in queue {
        let host = &mut hosts[index];
        let node = host.node;
        let assignments: Vec<String> =
            needs.into_iter().filter(|need| need.in_window).map(|need| need.id).collect();
        let failed = host.spec().failed_drain.as_ref();
        let rested = failed.is_none_or(|it| pass.clock.has_passed(it.retry_at.0, Duration::ZERO));
        if assignments.is_empty() || !rested || is_marked(pass, host) {
            continue;
        }
        let peer = control_plane_out.or(control_plane_down.filter(|_| !node.is_starting()));
        if let Some(peer) = peer.filter(|_| node.is_control_plane()) {
            host.drain_wait = Some(DrainWait::ControlPlane(peer));
        } else if out.len() >= limits.concurrent && !node.is_starting() {
            host.drain_wait = out.first().copied().map(DrainWait::Limit);
        } else {
            out.extend((!node.is_starting()).then_some(host.name));
            control_plane_out = control_plane_out.or(node.is_control_plane().then_some(host.name));
            let (spec, started_at) = (host.edit(), pass.clock.stamp());
            spec.drain = Some(Drain { assignments, granted: false, started_at, granted_at: None });
            spec.failed_drain = None;
        }
    }
    evict
}

/// Marks that may have been written count.
fn is_marked(pass: &Pass<'_>, host: &Host<'_>) -> bool {
    let unsure = pass.fleet.unsure_nodes.get(host.name);
    host.node.is_marked_for_drain()
        || unsure.is_some_and(|it| it.annotations.contains_key(DRAIN_ANNOTATION))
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
        (alive && !host.is_paused(config)).then(|| report.id.clone())
    };
    let mut needs = BTreeMap::<usize, Vec<Need>>::new();
    for rollout in rollouts.iter().filter(|rollout| !rollout.target.spec.suspend) {
        let target = rollout.target;
        let mut open = None;
        for place in rollout.places.iter().filter(|it| it.progress != Some(Progress::Done)) {
            let host = &hosts[place.host];
            let Some(id) = asks(host, target.name) else { continue };
            // No node is drained for a revision that is failing elsewhere or about to be replaced.
            let doubtful = match place.step {
                Step::Stay => rollout.halted && !place.has_failed(),
                Step::Wait(wait) => {
                    matches!(wait, Wait::Preparing | Wait::Budget | Wait::Canary | Wait::Halted)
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
            needs.entry(place.host).or_default().push(Need { id, in_window });
        }
    }
    for (index, host) in hosts.iter().enumerate() {
        let orphans = host.spec().removals.iter().map(|it| it.config.as_str()).filter(|config| {
            !pass.targets.contains_key(config) && removal::outlives_config(host, config)
        });
        for id in orphans.filter_map(|config| asks(host, config)) {
            needs.entry(index).or_default().push(Need { id, in_window: true });
        }
    }
    needs
}

/// A drain that is not yet granted. Returns whether pods are to be evicted now.
fn empty(
    pass: &Pass<'_>,
    limits: &DrainLimits,
    host: &mut Host<'_>,
    mut drain: Drain,
    needs: Vec<Need>,
) -> bool {
    let ids = needs.into_iter().filter(|it| it.in_window || drain.assignments.contains(&it.id));
    drain.assignments = ids.map(|need| need.id).collect();
    let cordoned = host.node.cordoned && host.node.is_marked_for_drain();
    let eviction = pass.fleet.evictions.get(host.name).filter(|_| cordoned);
    if drain.assignments.is_empty() {
        set(host, None);
    } else if eviction == Some(&Eviction::Done) {
        set(host, Some(Drain { granted: true, granted_at: Some(pass.clock.stamp()), ..drain }));
    } else if pass.clock.has_passed(drain.started_at.0, limits.timeout) {
        let message = match eviction {
            Some(Eviction::Blocked(why) | Eviction::Terminating(why)) => why.clone(),
            _ => "its pods could not be evicted in time".to_owned(),
        };
        let retry_at = api_time(after(pass.clock.now, limits.retry_after));
        host.edit().failed_drain = Some(FailedDrain { message, retry_at });
        set(host, None);
    } else {
        set(host, Some(drain));
        return cordoned;
    }
    false
}

/// A granted drain lasts until all of its work has succeeded or been rolled back, and the node is back.
fn hold(pass: &Pass<'_>, host: &mut Host<'_>, mut drain: Drain, needs: Vec<Need>) {
    let entries: BTreeMap<_, _> = host.spec().entries().collect();
    drain.assignments.retain(|id| entries.contains_key(id));
    for need in needs {
        if need.in_window && host.node.cordoned && !drain.assignments.contains(&need.id) {
            drain.assignments.push(need.id);
            drain.granted_at = Some(pass.clock.stamp());
        }
    }
    let succeeded = |id: &String| {
        let report = entries.get(id).and_then(|config| host.report(config));
        report.is_some_and(|it| it.is_done() || it.is_restored)
    };
    // Until the agent has seen that an entry is gone, it may be rebooting for it.
    let back = host.has_answered() && (host.node.ready || host.node.is_starting());
    let unharmed = drain.assignments.is_empty() || !has_upset_another(host, &drain);
    let over = back && unharmed && drain.assignments.iter().all(succeeded);
    set(host, (!over).then_some(drain));
}

/// A config that was Ready before the drain has yet to be so again, as after another's reboot.
fn has_upset_another(host: &Host<'_>, drain: &Drain) -> bool {
    let start = drain.started_at.0;
    host.spec().assignments.iter().any(|assignment| {
        let is_older = assignment.assigned_at.as_ref().is_some_and(|time| time.0 < start);
        let is_upset = host.report(&assignment.config).is_some_and(|report| {
            matches!(report.phase, Phase::Applying | Phase::Retrying | Phase::Failed)
                && report.since > start
                && !report.is_restored
        });
        assignment.mode == Mode::Enforce && is_older && is_upset
    })
}

fn set(host: &mut Host<'_>, drain: Option<Drain>) {
    if host.spec().drain != drain {
        host.edit().drain = drain;
    }
}
