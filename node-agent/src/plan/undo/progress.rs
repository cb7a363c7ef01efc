//! How an undo step ends: it is done, another config needs it left out, or it can't be done.

use std::rc::Rc;

use hostconfig_crds::reason::Reason;

use super::{checkpoint, from_ledger};
use crate::{
    kinds::RenderedResource,
    model::{Names, NotUndone, Problem},
    plan::{
        configs::{At, Config, Configs, Origin, Role, Status},
        context::Context,
        effect::Log,
        findings::{shown_output, withholding_note},
        ownership::sharers,
    },
};

/// Ends a step. `left` says why the resource had to be left as it is.
pub fn finish(cx: &mut Context, config: &mut Config, position: usize, left: Option<NotUndone>) {
    let resource = &mut config.resources_mut()[position];
    (resource.status, resource.failure, resource.in_flight) = (Status::Finished, None, None);
    let (name, resource) = (&*config.name, &config.resources()[position]);
    let id = resource.id();
    match resource.role {
        Role::Undo(Origin::Ledger) => {
            let why = left.map(|it| it.why);
            for claim in &resource.claims {
                cx.records.ledger.edit().undone(name, claim, why.clone());
            }
            // A step that was handed over undoes a claim of another config.
            let step = config.revision.iter().flat_map(|it| &it.undo).find(|step| step.id == *id);
            resource.desired().undone(cx.records, name, step.map_or(name, |it| &it.claim.config));
        }
        Role::Undo(Origin::Checkpoint) => {
            resource.desired().undone(cx.records, name, name);
            let Some(trial) = cx.records.trials.edit().get_mut(name) else { return };
            for restore in trial.checkpoint.restores.iter_mut().filter(|it| it.id == *id) {
                restore.is_done |= resource.restore.as_deref() == Some(&restore.how);
            }
            trial.not_undone.extend(left.map(|why| (id.to_string(), why)));
        }
        _ => {}
    }
}

/// Ends the config's Revert, once all of its steps are Ready.
pub fn finish_revert(cx: &mut Context, config: &mut Config) {
    let (Some(revision), Some(set)) = (&mut config.revision, &mut config.in_force) else { return };
    let count = set.resources.iter().take_while(|it| it.role.is_of_revert()).count();
    let steps = &mut set.resources[..count];
    if !revision.undo.is_empty() && steps.iter().all(|step| step.is_ready()) {
        steps.iter_mut().for_each(|step| step.status = Status::Finished);
        revision.undo.clear();
        cx.records.ledger.edit().set_undo(&config.name, Vec::new());
        cx.request_garbage_collection();
    }
}

/// Ends a step that would undo what another config wants. Returns true if it has ended the step.
pub fn skip_if_unwanted(cx: &mut Context, configs: &mut Configs, names: &Names, at: At) -> bool {
    let left = match configs[at].role {
        Role::Undo(Origin::Ledger) => {
            let steps = configs[at.config].revision.as_ref().map_or(&[][..], |it| &it.undo);
            if !from_ledger::is_taken_over(cx.records, steps, &configs[at]) {
                return false;
            }
            None
        }
        Role::Undo(Origin::Checkpoint) | Role::AnswerTriggers(Origin::Checkpoint) => {
            let Some(why) = give_way(cx, configs, names, at) else { return false };
            Some(why)
        }
        _ => return false,
    };
    finish(cx, &mut configs[at.config], at.position, left);
    true
}

/// Takes the fields that other configs declare out of a rollback's step. If the step still disagrees with
/// one of those configs, this returns the reason to skip it.
fn give_way(cx: &mut Context, configs: &mut Configs, names: &Names, at: At) -> Option<NotUndone> {
    let sharers = sharers(configs, names, at);
    if sharers.is_empty() {
        return None;
    }
    let (id, mut desired) = (configs[at].id().clone(), configs[at].desired().clone());
    let (mut left, mut is_skipped, mut adopters) = (None, false, Vec::new());
    for (other, position) in sharers {
        let theirs = &configs[At { config: &other, position }];
        let has_yielded = desired.yield_to(&**theirs.desired());
        let still_clashes = desired.clash(theirs.desired()).is_some();
        if has_yielded || still_clashes {
            left = Some(NotUndone::because(format!(
                "the config {other} declares the resource as it is now"
            )));
            is_skipped |= still_clashes;
            adopters.extend(
                (!theirs.has_been_reached(cx.records, &other)).then_some((other, position)),
            );
        }
    }
    for (other, position) in adopters {
        checkpoint::adopt_shared_changes(cx, &mut configs[&*other], position);
    }
    if is_skipped {
        return left;
    }
    if configs[at].role.is_undo()
        && let Some(why) = left
        && let Some(trial) = cx.records.trials.edit().get_mut(at.config)
    {
        trial.not_undone.insert(id.to_string(), why);
    }
    configs[at].rendered = Rc::new(RenderedResource::undoing(id, desired));
    None
}

/// Ends a step whose failure no retry would get past, so that the other steps are still taken.
/// A Revert can wait for the user, so it keeps retrying more kinds of failure than a rollback does.
pub fn give_up_if_hopeless(cx: &mut Context, configs: &mut Configs, at: At) -> bool {
    let resource = &configs[at];
    let Some(failure) = &resource.failure else { return false };
    let problem = &failure.problem;
    let origin = match resource.role {
        Role::Undo(origin) => origin,
        // A service that the config has dropped may refuse every restart, and no edit could then clear it.
        Role::AnswerTriggers(Origin::Ledger) if problem.reason == Reason::Unsupported => {
            let (config, resource) = (at.config.to_owned(), resource.id().clone());
            cx.records.journal.edit().of_mut(&config).triggers.remove(&resource);
            cx.log(Log::NotReverted { config, resource, problem: problem.clone() });
            finish(cx, &mut configs[at.config], at.position, None);
            return true;
        }
        _ => return false,
    };
    let left = match origin {
        Origin::Ledger if would_harm_or_never_work(problem) => {
            let (config, resource) = (at.config.to_owned(), resource.id().clone());
            cx.log(Log::NotReverted { config, resource, problem: problem.clone() });
            Some(NotUndone::because(problem.to_string()))
        }
        // A full disk would fail the other steps too, and a step that is given up is never tried again.
        Origin::Checkpoint if problem.reason == Reason::DiskFull => return false,
        Origin::Checkpoint
            if failure.is_final(cx.mode)
                || would_harm_or_never_work(problem)
                || problem.reason == Reason::VersionNotFound =>
        {
            not_undone(cx, configs, at)
        }
        _ => return false,
    };
    finish(cx, &mut configs[at.config], at.position, left);
    true
}

/// Describes the resource's failure for the rollback's report. Returns `None` if it has not failed.
pub fn not_undone(cx: &Context, configs: &Configs, at: At) -> Option<NotUndone> {
    let problem = &configs[at].failure.as_ref()?.problem;
    let Some(output) = &problem.output else {
        return Some(NotUndone::because(problem.to_string()));
    };
    Some(match withholding_note(cx, configs, at.config, &configs[at]) {
        Some(note) => NotUndone::because(format!("{problem} {note}")),
        None => {
            NotUndone { why: problem.to_string(), output: Some(shown_output(cx.redactor, output)) }
        }
    })
}

pub fn would_harm_or_never_work(problem: &Problem) -> bool {
    use Reason::*;
    matches!(
        problem.reason,
        Conflict
            | NotFound
            | WrongType
            | DirectoryNotEmpty
            | Protected
            | PackageHeld
            | PackageNotFound
            | WouldRemovePackages
            | UnitNotFound
            | UnitMasked
            | SocketActivated
            | ModuleInUse
            | ParseError
            | FileBusy
            | ValueRefused
            | InUse
            | IdTaken
            | DeviceNotBlank
    )
}
