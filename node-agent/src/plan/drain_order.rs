//! A drained node must not sit empty behind other work. So a drain waits for the jobs that are under
//! way, and once it is asked for, other configs' new jobs wait for it.

use std::time::Duration;

use hostconfig_crds::reason::Reason;

use super::{
    config::{Config, Next},
    package_lock,
    resource::{ResourceState, Status},
    state::Step,
};
use crate::model::{problem::Problem, records::Records};

/// Time for the controller to begin a drain that nothing stands in the way of.
const ANSWER_PATIENCE: Duration = Duration::from_secs(2);
/// A drain can wait for a pod for days.
const DRAIN_PATIENCE: Duration = Duration::from_secs(600);

pub fn follow(step: &mut Step<'_>) {
    let drain = step.state.node_spec.as_ref().and_then(|spec| spec.drain.as_ref());
    let (has_begun, is_granted) = (drain.is_some(), drain.is_some_and(|it| it.granted));
    let is_wanted = step.state.settings.in_cluster
        && step.state.configs.iter().any(|it| wants_drain(it, step.records));
    let obstacle = if is_wanted && !is_granted { obstacle(step, has_begun) } else { None };
    let (order, now) = (&mut step.state.drain_order, step.now.moment);
    order.asked_at = (is_wanted && obstacle.is_none()).then(|| order.asked_at.unwrap_or(now));
    order.begun_at = has_begun.then(|| order.begun_at.unwrap_or(now));
    order.obstacle = obstacle;
}

fn wants_drain(config: &Config, records: &Records) -> bool {
    let waits = config.candidate().and_then(|it| it.waiting.as_ref());
    !config.paused
        && (waits.is_some_and(|it| it.reason == Reason::WaitingForDrain)
            || config.resources().iter().any(|it| it.waits_for(Reason::WaitingForDrain))
            || config.needs_reboot(records))
}

fn obstacle(step: &mut Step<'_>, has_begun: bool) -> Option<String> {
    let (configs, records) = (&step.state.configs, &*step.records);
    let new_job = configs.iter().filter(|it| is_progressing(it)).find_map(|config| {
        let mut open = config
            .resources()
            .iter()
            .filter(|it| it.failure.is_none() && !it.is_ready() && !it.yields());
        let job = open
            .find(|it| is_new_job(it, config, records) && !it.waits_for(Reason::WaitingForDrain))?;
        Some(format!("{} of config {}", job.id(), config.name()))
    });
    let needs_lock = configs.iter().filter(|it| wants_drain(it, records)).any(|config| {
        let mut all = config.revisions().flat_map(|it| &it.resources);
        all.any(|it| it.traits().transacts && is_new_job(it, config, records))
    });
    // A repair or a retry is no reason to give up a drain that has begun, or it might never end.
    let writer = step.writer();
    if new_job.is_some() || writer.is_some() || !needs_lock {
        return new_job.or(writer.filter(|_| !has_begun));
    }
    match package_lock::holder(step) {
        Some(holder) => holder.map(|holder| format!("another package manager ({holder})")),
        None => step.state.drain_order.obstacle.clone(),
    }
}

fn is_progressing(config: &Config) -> bool {
    let is_moving = |it: &ResourceState| {
        it.failure.is_none() && !it.yields() && (it.is_working() || it.status == Status::Pending)
    };
    !config.paused && config.resources().iter().any(is_moving)
}

fn is_new_job(resource: &ResourceState, config: &Config, records: &Records) -> bool {
    resource.traits().starts_job && !resource.has_been_reached(records, config.name())
}

/// Keeps a candidate with a new script or package from going ahead of another config's drain.
pub fn gives_way(step: &mut Step<'_>, at: usize) -> Option<Problem> {
    let (state, records) = (&*step.state, &*step.records);
    let config = &state.configs[at];
    let has_job =
        config.candidate()?.revision.resources.iter().any(|it| is_new_job(it, config, records));
    let drained_for =
        state.node_spec.iter().flat_map(|spec| &spec.drain).flat_map(|it| &it.assignments);
    let is_listed = |config: &Config| drained_for.clone().any(|id| *id == config.assignment.id);
    if !has_job || is_listed(config) {
        return None;
    }
    let (order, mut others) =
        (&state.drain_order, state.configs.iter().filter(|it| it.name() != config.name()));
    let (first, until) = match drained_for.clone().next() {
        Some(_) => (
            others.find(|it| is_listed(it) && has_work(it, records))?,
            order.begun_at.unwrap_or(step.now.moment) + DRAIN_PATIENCE,
        ),
        None => (others.find(|it| wants_drain(it, records))?, order.asked_at? + ANSWER_PATIENCE),
    };
    let message = format!(
        "waiting for config {}, so that the node is not left drained behind this one",
        first.name()
    );
    step.is_before(until).then(|| Problem::new(Reason::Queued, message))
}

/// Its health checks may need the other config, so they don't count.
fn has_work(config: &Config, records: &Records) -> bool {
    let is_coming = matches!(config.next, Some(Next::Rendering | Next::Candidate(_)));
    let has_failed = config.resources().iter().any(|it| it.failure.is_some());
    !config.paused
        && (is_coming || (!has_failed && (is_progressing(config) || wants_drain(config, records))))
}
