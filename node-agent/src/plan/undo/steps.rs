//! Puts undo steps in order, and makes resources of them.

use std::{collections::HashSet, rc::Rc};

use hostconfig_crds::reference::ResourceId;

use crate::{
    kinds::{RenderedResource, UndoOrder},
    model::{How, Records, journal::Trigger, places::is_within},
    packages::SOURCE_PATHS,
    plan::configs::{Origin, ResourceState, Role},
};

pub struct Step {
    pub resource: RenderedResource,
    pub role: Role,
    pub notifies: Vec<(ResourceId, Trigger)>,
    /// A change that was made later has a higher number.
    pub sequence: usize,
    /// The step is a script's `revert`, and other steps trigger that script.
    pub is_triggered: bool,
    /// The entry of the checkpoint that the step carries out.
    pub restore: Option<How>,
}

/// The steps run in this order.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Phase {
    RevokeAccess,
    Stop,
    /// An old version of a package may only be in the old repository.
    PackageSources,
    Restore,
    Start,
    AnswerTriggers,
}

impl Step {
    pub fn into_resource(self) -> ResourceState {
        let mut resource = ResourceState::new(Rc::new(self.resource), self.role, String::new());
        (resource.notifies, resource.restore) = (self.notifies, self.restore.map(Box::new));
        resource
    }

    /// Within a phase, the latest change is undone first. What a Revert starts or triggers goes in
    /// the config's own order.
    fn rank(&self, records: &Records) -> (Phase, i64) {
        let (desired, forwards) = (&self.resource.desired, self.sequence as i64);
        let is_source = || desired.path().is_some_and(|path| is_within(path, &SOURCE_PATHS));
        match (self.role, desired.undo_order(records)) {
            (Role::RevokeAccess, _) => (Phase::RevokeAccess, forwards),
            (Role::AnswerTriggers(_), _) => (Phase::AnswerTriggers, forwards),
            _ if self.is_triggered => (Phase::AnswerTriggers, forwards),
            (_, UndoOrder::First) => (Phase::Stop, -forwards),
            (Role::Undo(Origin::Checkpoint), _) if is_source() => {
                (Phase::PackageSources, -forwards)
            }
            (Role::Undo(Origin::Checkpoint), UndoOrder::Last) => (Phase::Start, -forwards),
            (_, UndoOrder::Last) => (Phase::Start, forwards),
            _ => (Phase::Restore, -forwards),
        }
    }
}

pub fn into_resources(records: &Records, mut steps: Vec<Step>) -> Vec<ResourceState> {
    steps.sort_by_cached_key(|step| step.rank(records));
    // The parts of one resource, such as the keys of an edit, are undone in one change.
    steps.dedup_by(|next, first| {
        next.sequence == first.sequence && first.resource.desired.absorb(&*next.resource.desired)
    });
    let mut resources = Vec::from_iter(steps.into_iter().map(Step::into_resource));
    chain(records, &mut resources);
    resources
}

/// Groups the steps that can share a batch, and makes each group wait for the group before it.
fn chain(records: &Records, resources: &mut [ResourceState]) {
    let (mut previous, mut group_start, mut members) = (0..0, 0, HashSet::new());
    for at in 0..resources.len() {
        let (desired, id) = (resources[at].desired(), resources[at].id());
        let is_alone = !desired.batches()
            || desired.undo_order(records) == UndoOrder::BackwardsAlone
            || members.contains(id);
        if at > 0 && (resources[at - 1].kind() != resources[at].kind() || is_alone) {
            (previous, group_start) = (group_start..at, at);
            members.clear();
        }
        members.insert(id.clone());
        resources[at].needs = previous.clone().collect();
        // A user who keeps the agent from removing a key must not hold up any other step.
        if resources[at].role == Role::RevokeAccess {
            (previous, group_start) = (0..0, at + 1);
            members.clear();
        }
    }
}
