//! After a commit: keeping what was recorded ahead for the changes that happened, and only that.

use hostconfig_crds::{reason::Reason, reference::ResourceId};

use super::{
    batch, checkpoint,
    effect::Ticket,
    outcome,
    resource::{Role, Status},
    state::{Batch, ChangeRecord, Member, Progress, Step},
    trial,
};
use crate::{kinds::Outcome, model::problem::Problem};

pub fn take(step: &mut Step<'_>, ticket: Ticket, outcomes: Vec<Result<Outcome, Problem>>) {
    let Some(Batch { members, progress: Progress::Committing(records, _), .. }) =
        batch::take(step, ticket)
    else {
        return;
    };
    batch::release_walks(step, ticket);
    // One that failed may have got half way.
    let has_changed =
        |outcome: &Result<Outcome, Problem>| !matches!(outcome, Ok(Outcome::Untouched(_)));
    let made = records.iter().zip(&outcomes).filter(|(_, outcome)| has_changed(outcome));
    let mut fired: Vec<(String, ResourceId)> = Vec::new();
    for (config, target, _) in made.flat_map(|(record, _)| &record.triggers) {
        if !fired.iter().any(|it| (&it.0, &it.1) == (config, target)) {
            fired.push((config.clone(), target.clone()));
            rouse(step, config, target);
        }
    }
    for ((member, record), outcome) in members.into_iter().zip(records).zip(outcomes) {
        if !has_changed(&outcome) {
            take_back(step, record, &fired);
        } else if outcome.is_ok() {
            forget_superseded(step, &record);
        }
        conclude(step, member, has_changed(&outcome), outcome);
    }
}

fn forget_superseded(step: &mut Step<'_>, record: &ChangeRecord) {
    for (claim, _) in &record.earlier_originals {
        if step.records.superseded.contains_key(claim) {
            step.records.superseded.edit().remove(claim);
        }
    }
}

/// A new trigger is a new reason to try, and no sign that the last try fell short.
fn rouse(step: &mut Step<'_>, config: &str, target: &ResourceId) {
    for config in step.state.configs.iter_mut().filter(|it| it.name() == config) {
        config.wants_walk = true;
        for resource in config.resources_mut().iter_mut().filter(|it| it.id() == target) {
            resource.retry_now(step.now);
            resource.in_flight = None;
            if matches!(resource.status, Status::Ready(_)) {
                resource.status = Status::Pending;
            }
        }
    }
}

/// A change that didn't happen triggers nothing, and what it found need not be what our first change will find.
fn take_back(step: &mut Step<'_>, record: ChangeRecord, fired: &[(String, ResourceId)]) {
    for (config, target, _) in record.triggers.into_iter().filter(|(.., is_new)| *is_new) {
        if !fired.iter().any(|it| (&it.0, &it.1) == (&config, &target)) {
            step.records.journal.edit().of_mut(&config).triggers.remove(&target);
        }
    }
    record.checkpointed.into_iter().for_each(|it| checkpoint::take_back(step.records, it));
    for (claim, earlier) in record.earlier_originals {
        step.records
            .ledger
            .edit()
            .entries
            .entry(claim)
            .and_modify(|entry| entry.original = earlier);
    }
}

fn conclude(
    step: &mut Step<'_>,
    member: Member,
    has_changed: bool,
    outcome: Result<Outcome, Problem>,
) {
    let Some(index) = step.state.locate(member) else { return };
    let resource = step.state.resource(index);
    let is_plain = resource.disruption.is_none() && resource.role == Role::Declared;
    if resource.desired().makes_alias() {
        (step.state.stale.node, step.state.stale.conflicts) = (true, true);
    }
    if has_changed && !step.state.resource(index).is_repair() {
        trial::note_change(step, index.0);
    }
    if has_changed {
        for revision in step.state.configs[index.0].in_force.iter_mut() {
            revision.health.invalidate();
            revision.assertions.is_current = false;
        }
    }
    match outcome {
        Ok(Outcome::Done) if is_plain => {
            outcome::note_change(step, index);
            outcome::converged(step, index, None);
        }
        Ok(Outcome::Done | Outcome::Started) => {
            outcome::note_change(step, index);
            step.state.resource_mut(index).in_flight.iter_mut().for_each(|it| it.is_made = true);
            outcome::waiting(
                step,
                index,
                Problem::new(Reason::Applying, "changed, and being checked"),
            );
            step.state.configs[index.0].return_to(index.1);
        }
        Ok(Outcome::Submitted) => outcome::waiting(
            step,
            index,
            Problem::new(Reason::Applying, "the package manager is at work"),
        ),
        Ok(Outcome::Untouched(problem)) | Err(problem) => outcome::failed(step, index, problem),
    }
}
