//! Noting how a resource has turned out.

use std::time::Duration;

use hostconfig_crds::{conditions::api_time, host_state::Repair, reason::Reason};

use super::{
    effect::{Changed, Effect, Log},
    history, output,
    resource::{Role, Status, is_under_way},
    restore,
    retry::Failure,
    state::{ResourceIndex, Step},
    trial, undo,
};
use crate::model::problem::Problem;

const REPAIRS_KEPT: usize = 10;
const BUSY_FILE_PATIENCE: Duration = Duration::from_secs(30);

pub fn converged(step: &mut Step<'_>, index: ResourceIndex, remark: Option<Problem>) {
    let has_changed = step.state.resource(index).in_flight.is_some();
    if has_changed && !step.state.resource(index).is_repair() {
        trial::note_change(step, index.0);
    }
    // A transaction shows only now that it has made the change.
    if step.state.resource(index).traits().transacts {
        note_change(step, index);
    }
    let config = &mut step.state.configs[index.0];
    let (name, Some(revision)) = (&config.assignment.config, &mut config.in_force) else { return };
    let (earlier, later) = revision.resources.split_at_mut(index.1 + 1);
    let resource = &mut earlier[index.1];
    let remark = remark.or_else(|| resource.repairs.is_contested(step.now).then(contested));
    resource.succeed(name, remark, &mut step.effects);
    if let Some(walk) = &mut revision.walk {
        walk.has_written |= has_changed && resource.desired().path().is_some();
    }
    if has_changed {
        // What it needs has changed, so what failed may work now, and a check may answer otherwise.
        later
            .iter_mut()
            .filter(|it| it.needs.contains(&index.1))
            .for_each(|it| it.retry_now(step.now));
    }
    match resource.role {
        Role::Undo => retire(step, index, None),
        Role::Restore => restore::end(step, index, None),
        Role::Declared if !resource.has_been_reached(step.records, name) => {
            if let Some(claim) = step.records.ledger.edit().claim_mut(name, &resource.claims[0]) {
                claim.reached = Some(resource.digest.clone());
            }
            step.records.ledger.edit().note_managed(&resource.claims);
        }
        Role::Declared | Role::UndoTrigger | Role::Answer => {}
    }
}

pub fn waiting(step: &mut Step<'_>, index: ResourceIndex, wait: Problem) {
    let (config, poll_at) = (step.name(index.0), step.next_poll());
    let resource = step.state.resource_mut(index);
    if !is_under_way(&wait) {
        resource.log(&config, &wait, false, &mut step.effects);
    }
    (resource.status, resource.poll_at) = (Status::Waiting(wait), poll_at);
    // The walk arranges the wake when it comes by again.
    step.state.configs[index.0].wants_walk = true;
}

pub fn failed(step: &mut Step<'_>, index: ResourceIndex, problem: Problem) {
    let (config, retries, now) = (step.name(index.0), step.state.settings.watch, step.now);
    let kept =
        output::keeping(step.state, &config, step.state.resource(index), problem.output.as_ref());
    step.effects.extend(kept);
    let resource = step.state.resource_mut(index);
    if problem.reason != Reason::FileBusy {
        resource.busy_since = None;
    } else if now.moment.since(*resource.busy_since.get_or_insert(now.moment)) < BUSY_FILE_PATIENCE
    {
        resource.in_flight = None;
        return waiting(step, index, problem);
    }
    if resource.role == Role::Undo && undo::gives_up_on(problem.reason) {
        let (resource, why) = (resource.id().clone(), problem.to_string());
        step.effects.push(Effect::Log(Log::LeftAsItIs { config, resource, why }));
        return retire(step, index, Some(problem.to_string()));
    }
    resource.log(&config, &problem, true, &mut step.effects);
    let mut failure = Failure::after(resource.failure.take().map(|it| *it), problem, now, retries);
    failure.tried = resource.in_flight.take().map(|flight| flight.summary).or(failure.tried);
    (resource.failure, resource.locked_out_since) = (Some(Box::new(failure)), None);
    still_failed(step, index);
    if step.state.resource(index).role == Role::Restore {
        restore::give_up_if_hopeless(step, index);
    }
}

pub fn still_failed(step: &mut Step<'_>, index: ResourceIndex) {
    let resource = step.state.resource_mut(index);
    (resource.status, resource.overtaken_since) = (Status::Failed, None);
    if let Some(retry_at) = resource.failure.as_ref().map(|failure| failure.retry_at) {
        step.wake_at(retry_at);
    }
}

/// Ends an undo step.
pub fn retire(step: &mut Step<'_>, index: ResourceIndex, left_because: Option<String>) {
    let config = &mut step.state.configs[index.0];
    let (name, Some(revision)) = (&config.assignment.config, &mut config.in_force) else { return };
    let resource = &mut revision.resources[index.1];
    (resource.status, resource.failure) = (Status::Retired, None);
    for claim in &resource.claims {
        step.records.ledger.edit().undone(name, claim, left_because.clone());
    }
    // One that was handed over is another config's claim.
    let undone = revision.undo.iter().find(|it| it.id == *resource.id());
    resource.desired().undone(step.records, name, undone.map_or(name, |it| &it.claim.config));
}

/// Logs and counts the change in flight as made.
pub fn note_change(step: &mut Step<'_>, index: ResourceIndex) {
    let Some(flight) = &step.state.resource(index).in_flight else { return };
    let is_rollback = step.records.trials.is_rolling_back(step.state.configs[index.0].name());
    let (resource, repair) = (step.state.resource(index), flight.repair && !is_rollback);
    let prefix = match resource.role {
        _ if is_rollback => "roll back: ",
        Role::Declared => "",
        _ => "revert: ",
    };
    let action = format!("{prefix}{}", flight.summary);
    let change =
        Changed { config: step.name(index.0), resource: resource.id().to_string(), action };
    // Retries of one failure are one repair, and one line in the log.
    let is_news = resource.failure.is_none();
    if is_news && repair {
        step.state.resource_mut(index).repairs.repaired(step.now);
        let (repairs, Changed { config, resource, action }) =
            (&mut step.state.repairs, change.clone());
        let sequence = repairs.back().map_or(1, |last| last.sequence + 1);
        repairs.push_back(Repair {
            sequence,
            time: api_time(step.now.wall),
            config,
            resource,
            action,
        });
        repairs.drain(..repairs.len().saturating_sub(REPAIRS_KEPT));
    }
    if is_news {
        history::note(step, index.0, change.resource.clone(), change.action.clone(), repair);
    }
    step.effects.push(Effect::Log(Log::Changed { change, repair, is_news }));
}

pub fn contested() -> Problem {
    Problem::new(
        Reason::Contested,
        "something keeps changing it back, so its repairs are slowing down. Find the other tool, and let only one manage it.",
    )
}
