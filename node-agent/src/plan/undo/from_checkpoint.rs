//! The steps of a rollback. First the checkpoint is put back. Then the previous revision is applied,
//! and the triggers that all this has fired are answered.

use hostconfig_crds::resources::Disruption;

use super::steps::{self, Step};
use crate::{
    kinds::{self, Desired, RenderedResource},
    model::{How, Records, Restore, Trial},
    plan::configs::{Origin, ResourceState, Role},
};

/// Returns the steps that are left to put the checkpoint back. They need no revision, so they always load.
pub fn restoring(records: &Records, trial: &Trial) -> Vec<ResourceState> {
    // The state that a unit had before the trial overrules what any later change found.
    let baselines = Vec::from_iter(answering(trial).map(|step| step.resource.desired));
    let is_overruled = |desired: &Desired| {
        baselines.iter().any(|it| it.id() == desired.id() && it.clash(desired).is_some())
    };
    let left = steps_of(trial, Role::Undo(Origin::Checkpoint), Restore::is_left_to_put_back);
    steps::into_resources(records, left.filter(|it| !is_overruled(&it.resource.desired)).collect())
}

/// Adapts the resources of the previous revision to a rollback.
pub fn add_to_previous(trial: &Trial, resources: &mut Vec<ResourceState>) {
    // The previous revision needs no new drain for what the failed revision has already disrupted.
    for resource in resources.iter_mut() {
        let has = |id| trial.checkpoint.changed.contains(id);
        let is_changed = has(resource.id()) || resource.claims.iter().any(has);
        if is_changed || (trial.is_drained && resource.disruption == Some(Disruption::Drain)) {
            resource.disruption = None;
        }
    }
    for step in answering(trial) {
        let RenderedResource { id, desired, .. } = &step.resource;
        let declared = resources.iter().position(|it| it.is_declared() && it.id() == id);
        let is_replaced = declared.map(|at| &resources[at]).is_some_and(|declared| {
            declared.traits().per_config || declared.desired().clash(desired).is_some()
        });
        if !is_replaced {
            resources.push_mut(step.into_resource()).needs.extend(declared);
        }
    }
}

pub fn desired_of(restore: &Restore) -> Option<Desired> {
    let (How::PutBack(stored) | How::Answer(stored)) = &restore.how else { return None };
    kinds::of(restore.id.kind).parse(stored)
}

fn answering(trial: &Trial) -> impl Iterator<Item = Step> {
    steps_of(trial, Role::AnswerTriggers(Origin::Checkpoint), |it| matches!(it.how, How::Answer(_)))
}

/// No step asks for a drain. The change that it takes back had its drain, and the API server may be gone.
fn steps_of(
    trial: &Trial,
    role: Role,
    is_wanted: fn(&Restore) -> bool,
) -> impl Iterator<Item = Step> {
    let restores = trial.checkpoint.restores.iter().enumerate();
    restores.filter(move |(_, restore)| is_wanted(restore)).filter_map(
        move |(sequence, restore)| {
            Some(Step {
                resource: RenderedResource::undoing(restore.id.clone(), desired_of(restore)?),
                role,
                notifies: restore.notifies.clone(),
                sequence,
                is_triggered: false,
                restore: role.is_undo().then(|| restore.how.clone()),
            })
        },
    )
}
