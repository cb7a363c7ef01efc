//! The steps of one drain, from evicting the pods to releasing the node.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use hostconfig_crds::{
    conditions::api_time,
    host_config::Mode,
    host_state::{Drain, FailedDrain, Phase},
};

use super::hooks;
use crate::decide::{clock::after, host::Host, pass::Pass, target::Target};
use crate::fleet::Eviction;

/// How long a cloud's load balancers are given to stop sending connections to a drained node.
const LOAD_BALANCER_DELAY: Duration = Duration::from_secs(30);

#[derive(Clone, Debug)]
pub struct DrainLimits {
    /// How many nodes may be drained at once, over all configs.
    pub concurrent: usize,
    pub timeout: Duration,
    pub retry_after: Duration,
}

/// An entry with work that needs the node drained.
pub struct DrainRequest<'a> {
    pub id: String,
    /// The config, unless it has been deleted.
    pub target: Option<&'a Target<'a>>,
    pub in_window: bool,
    /// The index of the config's rollout, or `None` if the config has been deleted.
    pub rollout: Option<usize>,
    pub holds_slot: bool,
}

/// Advances a drain that is not granted yet. Returns whether pods should be evicted now.
pub fn advance_evicting(
    pass: &Pass<'_>,
    limits: &DrainLimits,
    host: &mut Host<'_>,
    mut drain: Drain,
    mut requests: Vec<DrainRequest<'_>>,
) -> bool {
    requests.retain(|it| it.in_window || drain.assignments.contains(&it.id));
    requests.iter().flat_map(|it| it.target).for_each(|it| hooks::queue(it, host, &mut drain));
    let own_timeout = |it: &DrainRequest<'_>| it.target?.spec.rollout.drain.timeout;
    let timeouts = requests.iter().map(|it| own_timeout(it).map_or(limits.timeout, |it| it.0));
    let timeout = timeouts.max().unwrap_or(limits.timeout);
    drain.assignments = requests.into_iter().map(|request| request.id).collect();
    let cordoned = host.node.cordoned && host.node.is_marked_for_drain();
    let eviction = if cordoned { pass.fleet.evictions.get(host.name) } else { None };
    // Waiting for a pod to finish is not a failure, so the timeout starts when that wait ends.
    let waited = pass.fleet.waited_until.get(host.name).copied();
    let began = drain.started_at.0.max(waited.unwrap_or(pass.fleet.waits_known_from));
    let is_waiting = matches!(
        eviction,
        Some(Eviction::Awaiting(_) | Eviction::Detaching { .. } | Eviction::Done)
    );
    let is_out_of_rotation = || {
        !host.node.is_leaving_load_balancers()
            || pass.clock.has_passed(drain.started_at.0, LOAD_BALANCER_DELAY)
    };
    if drain.assignments.is_empty() {
        set_drain(host, None);
    } else if host.spec().has_hooks_before_drain() {
        set_drain(host, Some(drain));
    } else if eviction == Some(&Eviction::Done) && is_out_of_rotation() {
        (drain.granted, drain.granted_at) = (true, Some(pass.clock.stamp()));
        drain.ready_before = ready_configs(host, drain.ready_before.take());
        set_drain(host, Some(drain));
    } else if !is_waiting && pass.clock.has_passed(began, timeout) {
        let message = match eviction {
            Some(Eviction::Blocked(why) | Eviction::Terminating(why)) => why.clone(),
            _ => "its pods could not be evicted in time".to_owned(),
        };
        let retry_at = api_time(after(pass.clock.now, limits.retry_after));
        host.edit().failed_drain =
            Some(Box::new(FailedDrain { message, retry_at, by_hook: false }));
        set_drain(host, None);
    } else {
        set_drain(host, Some(drain));
        return cordoned;
    }
    false
}

/// Adds the configs that are Ready now to `earlier`. An outdated agent could not read the list, so it gets none.
pub fn ready_configs(host: &Host<'_>, earlier: Option<Vec<String>>) -> Option<Vec<String>> {
    let enforced = host.spec().assignments.iter().filter(|it| it.mode == Mode::Enforce);
    let ready = enforced.map(|it| &it.config).filter(|config| host.is_fit_for_service(config));
    let all = BTreeSet::from_iter(ready.cloned().chain(earlier.into_iter().flatten()));
    (!host.agent_is_outdated()).then(|| all.into_iter().collect())
}

/// A granted drain lasts until all of its work has succeeded or been rolled back, the node is back, and each config
/// that was Ready before is Ready again or has left the node.
pub fn advance_granted(
    pass: &Pass<'_>,
    host: &mut Host<'_>,
    mut drain: Drain,
    requests: Vec<DrainRequest<'_>>,
) {
    let entries = host.spec().entries().map(|(id, config)| (id.clone(), config.clone()));
    let entries = BTreeMap::from_iter(entries);
    drain.assignments.retain(|id| entries.contains_key(id));
    for request in requests {
        if request.in_window && host.node.cordoned && !drain.assignments.contains(&request.id) {
            request.target.inspect(|it| hooks::queue(it, host, &mut drain));
            let mut own =
                host.spec().hooks.iter().filter(|it| Some(&it.config) == entries.get(&request.id));
            if !own.any(|it| it.is_before_drain()) {
                drain.assignments.push(request.id);
                drain.granted_at = Some(pass.clock.stamp());
            }
        }
    }
    let succeeded = |id: &String| {
        let report = entries.get(id).and_then(|config| host.report(config));
        report.is_some_and(|it| it.is_done() || it.is_restored)
    };
    // The agent may still be rebooting for a dropped entry until it has seen the current spec.
    let back = host.has_answered() && (host.node.ready || host.node.is_starting());
    let unharmed = match &drain.ready_before {
        Some(configs) => !configs.iter().any(|config| host.is_held_by(config)),
        None => drain.assignments.is_empty() || !has_broken_another_config(host, &drain),
    };
    let over = back && unharmed && drain.assignments.iter().all(succeeded);
    set_drain(host, (!over).then_some(drain));
}

/// Whether a config that was assigned before the drain has become unready during the drain. This is all that can be
/// known of a drain that has no `readyBefore`.
fn has_broken_another_config(host: &Host<'_>, drain: &Drain) -> bool {
    let start = drain.started_at.0;
    host.spec().assignments.iter().any(|assignment| {
        let is_older = assignment.assigned_at.as_ref().is_some_and(|time| time.0 < start);
        let is_broken = host.report(&assignment.config).is_some_and(|report| {
            matches!(report.phase, Phase::Applying | Phase::Retrying | Phase::Failed)
                && report.since > start
                && !report.is_restored
        });
        assignment.mode == Mode::Enforce && is_older && is_broken
    })
}

fn set_drain(host: &mut Host<'_>, drain: Option<Drain>) {
    if host.spec().drain != drain {
        host.edit().drain = drain;
    }
}
