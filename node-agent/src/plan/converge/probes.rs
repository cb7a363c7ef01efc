//! Decides when a config's health checks and assertions run.

use crate::{
    model::{Problem, Unhealthy},
    plan::{
        configs::{Config, Configs, ResourceState},
        context::Context,
        effect::{Probe, Ticket, Work},
        node::Node,
    },
};

/// Starts the next health check after a walk, if the config is applied or audited.
pub(super) fn continue_health_checks(cx: &mut Context, config: &mut Config, node: &Node) {
    let is_applied = config.is_applied() && !config.needs_reboot(cx.records);
    let (name, may_run) =
        (config.name.clone(), !config.paused && (config.is_audit() || is_applied));
    let Some(health) = config.probed_set().map(|set| &mut set.health) else { return };
    if !may_run {
        return health.invalidate();
    }
    if !health.is_due(cx) {
        return;
    }
    let awaits_reload = node.daemon_reload.is_due(cx, node.jobs.has_exclusive(cx.records));
    let probe = match health.current() {
        _ if awaits_reload && !health.has_passed() => None,
        Some(check) => Some(Probe::Command { check: check.clone(), config: name.to_string() }),
        None if node.units.is_searching() => None,
        None if cx.mode.in_cluster() => Some(node.units.probe(node.agent_start)),
        // Outside a cluster the host is no node, so the last check has nothing to look at.
        None => {
            health.finished(cx, &name, Ok(()));
            config.wants_walk = true;
            return;
        }
    };
    match probe {
        Some(probe) => health.start(cx, probe),
        None => config.has_postponed = true,
    }
}

pub fn health_checked(
    cx: &mut Context,
    configs: &mut Configs,
    ticket: Ticket,
    result: Result<(), Unhealthy>,
) {
    for config in configs.iter_mut() {
        let name = config.name.clone();
        if let Some(set) = config.probed_set().filter(|set| set.health.awaits(ticket)) {
            set.health.finished(cx, &name, result);
            config.wants_walk = true;
            return;
        }
    }
}

pub fn start_assertions(cx: &mut Context, configs: &mut Configs, node: &Node) {
    if cx.mode.is_guard() || node.jobs.has_exclusive(cx.records) {
        return;
    }
    for config in configs.iter_mut().filter(|config| is_settled(config)) {
        let name = config.name.clone();
        if let Some(set) = config.probed_set() {
            let config = name.to_string();
            set.assertions.start_next(cx, |assertion| Work::Assert { assertion, config });
        }
    }
}

/// With a `result` of `None`, the assertion is run again.
pub fn asserted(configs: &mut Configs, ticket: Ticket, result: Option<Result<(), Problem>>) {
    let mut sets = configs.iter_mut().filter_map(Config::probed_set);
    if let Some(set) = sets.find(|set| set.assertions.awaits(ticket)) {
        set.assertions.finished(result);
    }
}

/// Whether the config's resources have got as far as they will for now, whether or not they have failed.
fn is_settled(config: &Config) -> bool {
    !config.paused
        && match &config.in_force {
            Some(set) => {
                set.is_between_walks() && !set.resources.iter().any(ResourceState::is_working)
            }
            None => config.candidate().is_some_and(|candidate| candidate.plan.is_some()),
        }
}
