//! Takes the result of a commit. What was recorded ahead of a change is kept only if the change happened.

use std::collections::HashSet;

use hostconfig_crds::{reason::Reason, reference::ResourceId};

use super::{
    batch,
    batches::{Batch, Progress, QueuedTrigger, Recorded},
    outcome,
    pass::Pass,
};
use crate::{
    kinds::Outcome,
    model::{Now, Problem, Records},
    plan::{
        configs::{At, Config, Status},
        effect::Ticket,
        undo::checkpoint,
    },
};

/// A commit that returns an error may have got half way, so it counts as a change.
fn has_changed(outcome: &Result<Outcome, Problem>) -> bool {
    !matches!(outcome, Ok(Outcome::Untouched(_)))
}

pub fn finished(pass: &mut Pass, ticket: Ticket, outcomes: Vec<Result<Outcome, Problem>>) {
    let Some(Batch { members, progress: Progress::Committing { recorded, .. }, .. }) =
        pass.batches.remove(ticket)
    else {
        return;
    };
    batch::release_walks(pass.configs, ticket);
    let made = recorded.iter().zip(&outcomes).filter(|(_, outcome)| has_changed(outcome));
    let triggers = made.flat_map(|(record, _)| &record.triggers);
    let fired = HashSet::from_iter(triggers.map(|it| (it.config.clone(), it.target.clone())));
    for (config, target) in &fired {
        if let Some(config) = pass.configs.get_mut(config) {
            wake(config, target, pass.cx.now);
        }
    }
    for ((member, record), outcome) in members.iter().zip(recorded).zip(outcomes) {
        if !has_changed(&outcome) {
            take_back(pass.cx.records, record, &fired);
        } else if outcome.is_ok() {
            forget_superseded(pass.cx.records, &record);
        }
        if let Some(at) = pass.configs.locate(&member.key) {
            conclude(pass, at, outcome);
        }
    }
}

fn forget_superseded(records: &mut Records, record: &Recorded) {
    for (claim, _) in &record.earlier_originals {
        if records.superseded.contains_key(claim) {
            records.superseded.edit().remove(claim);
        }
    }
}

/// Has a triggered resource checked at once. Its last change is forgotten, because the new trigger
/// doesn't mean that the last change has failed.
fn wake(config: &mut Config, target: &ResourceId, now: Now) {
    config.wants_walk = true;
    for resource in config.resources_mut().iter_mut().filter(|it| it.id() == target) {
        resource.retry_now(now);
        resource.in_flight = None;
        if matches!(resource.status, Status::Ready(_)) {
            resource.status = Status::Pending;
        }
    }
}

/// Removes the records of a change that didn't happen. A trigger stays if another change has `fired` it.
fn take_back(records: &mut Records, record: Recorded, fired: &HashSet<(String, ResourceId)>) {
    for QueuedTrigger { config, target, is_new } in record.triggers {
        if is_new && !fired.contains(&(config.clone(), target.clone())) {
            records.journal.edit().of_mut(&config).triggers.remove(&target);
        }
    }
    if let Some(added) = record.checkpointed {
        checkpoint::cancel(records, added);
    }
    for (claim, earlier) in record.earlier_originals {
        records.ledger.edit().entries.entry(claim).and_modify(|entry| entry.original = earlier);
    }
}

fn conclude(pass: &mut Pass, at: At, outcome: Result<Outcome, Problem>) {
    let resource = &pass.configs[at];
    let is_plain = resource.disruption.is_none()
        && resource.is_declared()
        && !resource.has_dropped_fields(pass.cx.records);
    if resource.desired().makes_alias() {
        pass.node.host.invalidate();
    }
    if has_changed(&outcome) {
        checkpoint::note_change(pass.cx, &mut pass.configs[at.config], at.position);
        if let Some(set) = &mut pass.configs[at.config].in_force {
            set.health.invalidate();
            set.assertions.invalidate();
        }
    }
    let applying = |message: &str| Problem::new(Reason::Applying, message);
    match outcome {
        Ok(Outcome::Done) if is_plain => {
            outcome::report_change(pass, at);
            outcome::converged(pass, at, None);
        }
        Ok(Outcome::Done | Outcome::Started) => {
            outcome::report_change(pass, at);
            if let Some(change) = &mut pass.configs[at].in_flight {
                change.is_made = true;
            }
            outcome::waiting(
                pass,
                at,
                applying("the resource has been changed, and is being checked"),
            );
            pass.configs[at.config].return_to(at.position);
        }
        Ok(Outcome::Submitted) => {
            outcome::waiting(pass, at, applying("the package manager is at work"))
        }
        Ok(Outcome::Untouched(problem)) | Err(problem) => outcome::failed(pass, at, problem),
    }
}
