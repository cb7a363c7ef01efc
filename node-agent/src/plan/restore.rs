//! A checkpoint as resources: first those that put things back, and then, behind the previous
//! revision's own, those that answer the triggers.

use std::rc::Rc;

use hostconfig_crds::{
    host_state::{Assignment, Phase},
    reason::Reason,
};

use super::{
    conflicts,
    headline::phase_of,
    input::RenderedRevision,
    output::{shown_output, withholding},
    resource::{ResourceState, Role, Status},
    revision::LoadedRevision,
    state::{ResourceIndex, Step},
    trial, undo,
};
use crate::{
    kinds::{self, Desired, RenderedResource, UndoOrder},
    model::{
        checkpoint::{How, Restore},
        places::is_within,
        records::Records,
        trial::{NotUndone, Stage, Trial},
    },
    packages::SOURCE_PATHS,
};

/// The steps that are left. They need no revision, so nothing can keep them from being loaded.
pub fn putting_back(step: &mut Step<'_>, at: usize) -> Vec<ResourceState> {
    let (records, Some(trial)) = (&*step.records, trial::of(step, at)) else { return Vec::new() };
    let baselines: Vec<Desired> = answers_of(trial).map(|(_, desired)| desired).collect();
    let is_overruled = |desired: &Desired| {
        baselines.iter().any(|it| it.id() == desired.id() && it.clash(desired).is_some())
    };
    let left = trial
        .checkpoint
        .restores
        .iter()
        .enumerate()
        .rev()
        .filter(|(_, it)| it.is_left_to_put_back());
    let mut resources: Vec<ResourceState> = left
        .filter_map(|(number, restore)| {
            let desired = desired_of(restore).filter(|it| !is_overruled(it))?;
            let mut resource = resource(restore, desired, Role::Restore);
            resource.restore = Some(number);
            Some(resource)
        })
        .collect();
    resources.sort_by_cached_key(|resource| match resource.desired().undo_order(records) {
        UndoOrder::First => 0,
        // An old version may be had only from the old repository.
        _ if resource.desired().path().is_some_and(|it| is_within(it, &SOURCE_PATHS)) => 1,
        UndoOrder::Backwards | UndoOrder::BackwardsAlone => 2,
        UndoOrder::Last => 3,
    });
    undo::chain(records, &mut resources);
    resources
}

/// Adds those that the previous revision's `resources` don't stand in for.
pub fn add_answers(records: &Records, config: &str, resources: &mut Vec<ResourceState>) {
    let rolling_back =
        records.trials.configs.get(config).filter(|it| it.stage == Stage::RollingBack);
    for (restore, desired) in rolling_back.into_iter().flat_map(answers_of) {
        let declared =
            resources.iter().position(|it| it.role == Role::Declared && *it.id() == restore.id);
        let is_needless = declared
            .map(|at| &resources[at])
            .is_some_and(|it| it.traits().per_config || it.desired().clash(&desired).is_some());
        if !is_needless {
            resources.push_mut(resource(restore, desired, Role::Answer)).needs.extend(declared);
        }
    }
}

/// A revision that claims nothing, and is only these.
pub fn detached(step: &mut Step<'_>, at: usize, resources: Vec<ResourceState>) -> LoadedRevision {
    let assignment = Assignment { config: step.name(at), ..Assignment::default() };
    let facts = step.state.node.facts.clone();
    let source = Rc::new(RenderedRevision { rendered: Default::default(), facts });
    LoadedRevision::new(step.state.next_serial(), assignment, source, resources)
}

fn answers_of(trial: &Trial) -> impl Iterator<Item = (&Restore, Desired)> {
    let answers = trial.checkpoint.restores.iter().filter(|it| matches!(it.how, How::Answer(_)));
    answers.filter_map(|restore| Some((restore, desired_of(restore)?)))
}

pub fn desired_of(restore: &Restore) -> Option<Desired> {
    let (How::PutBack(stored) | How::Answer(stored)) = &restore.how else { return None };
    kinds::of(restore.id.kind).parse(stored)
}

/// It asks for no drain: the change that it takes back had what it needed, and the API server may be gone.
fn resource(restore: &Restore, desired: Desired, role: Role) -> ResourceState {
    let rendered = RenderedResource::undoing(restore.id.clone(), desired);
    let mut resource = ResourceState::new(Rc::new(rendered), role, String::new());
    resource.notifies.clone_from(&restore.notifies);
    resource
}

/// Ends a step that would go against another config, and says whether it has.
pub fn yields(step: &mut Step<'_>, index: ResourceIndex) -> bool {
    let Some(rival) = conflicts::rival_of(step.state, index) else { return false };
    let why = format!("the config {rival} wants it as it is now");
    end(
        step,
        index,
        Some(NotUndone::because(why)).filter(|_| step.state.resource(index).role == Role::Restore),
    );
    true
}

/// Ends a step that has failed for good, so that the rest is still put back.
pub fn give_up_if_hopeless(step: &mut Step<'_>, index: ResourceIndex) {
    let Some(failure) = &step.state.resource(index).failure else { return };
    let reason = failure.problem.reason;
    let is_hopeless = phase_of(step, failure) == Phase::Failed
        || undo::gives_up_on(reason)
        || reason == Reason::VersionNotFound;
    // Without room nothing can be recorded, so no other step would get further.
    if is_hopeless && reason != Reason::DiskFull {
        end(step, index, not_undone(step, index.0, step.state.resource(index)));
    }
}

/// Where it has failed.
pub fn not_undone(step: &Step<'_>, at: usize, resource: &ResourceState) -> Option<NotUndone> {
    let problem = &resource.failure.as_ref()?.problem;
    let output = problem.output.as_ref();
    Some(match output.and(withholding(step, step.state.configs[at].name(), resource)) {
        Some(withheld) => NotUndone::because(format!("{} {withheld}", problem.to_string())),
        None => NotUndone {
            why: problem.to_string(),
            output: output.map(|it| shown_output(step.state, it)),
        },
    })
}

pub fn end(step: &mut Step<'_>, index: ResourceIndex, not_undone: Option<NotUndone>) {
    let config = step.name(index.0);
    let resource = step.state.resource_mut(index);
    (resource.status, resource.failure, resource.in_flight) = (Status::Retired, None, None);
    let (rendered, Some(number)) = (resource.rendered.clone(), resource.restore) else { return };
    rendered.desired.undone(step.records, &config, &config);
    if let Some(trial) = trial::edit(step, index.0) {
        trial.checkpoint.restores.get_mut(number).into_iter().for_each(|it| it.is_done = true);
        trial.not_undone.extend(not_undone.map(|why| (rendered.id.to_string(), why)));
    }
}
