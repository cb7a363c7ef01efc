//! Restarts kubelet and the container runtime after a change to a file that they read at start.
//!
//! Such a change queues an ordinary trigger. If the config has no service to answer that trigger, one is added
//! at the end of its resources, and stays finished between restarts.

use std::rc::Rc;

use hostconfig_crds::{
    reference::{Kind, ResourceId},
    resources::Disruption,
};

use crate::{
    kinds::{Desired, RenderedResource, Service},
    model::{Records, places::short_name},
    plan::configs::{Origin, ResourceState, Revision, Role, Status},
};

/// Returns the services to restart for a change of the resource. `readers` are the units that read its files.
pub fn due(
    records: &Records,
    revision: Option<&Revision>,
    resource: &ResourceState,
    readers: &[String],
) -> Vec<ResourceId> {
    // The checkpoint has the restarts of a rollback, which are those of the change that is taken back.
    let is_rollback = resource.role == Role::Undo(Origin::Checkpoint);
    if readers.is_empty() || is_rollback || resource.rendered.disruption == Some(Disruption::Reboot)
    {
        return Vec::new();
    }
    let mut exempt = revision.map(Revision::unrestarted_units).unwrap_or_default();
    // The revision that declared a dropped resource has a say in its Revert too.
    if resource.role.is_undo() {
        let steps = revision.iter().flat_map(|it| &it.undo).filter(|it| it.id == *resource.id());
        exempt.extend(steps.flat_map(|step| step.claim.unrestarted.clone()));
    }
    let daemons = records.critical.daemons().filter(|it| readers.contains(&it.unit));
    let restarted = daemons.filter(|it| !exempt.iter().any(|name| it.names.contains(name)));
    let mut ids = Vec::from_iter(restarted.map(|it| id_of(&it.unit)));
    ids.dedup();
    ids
}

/// Makes sure that the resources answer each restart of a daemon that the config owes.
pub fn answer_owed(records: &Records, config: &str, resources: &mut Vec<ResourceState>) {
    let triggers = &records.journal.of(config).triggers;
    answer(records, resources, |id| triggers.contains_key(id));
}

/// Both daemons are added together, so that the runtime restarts first whichever is triggered first.
pub(super) fn answer(
    records: &Records,
    resources: &mut Vec<ResourceState>,
    is_triggered: impl Fn(&ResourceId) -> bool,
) {
    let ids = Vec::from_iter(records.critical.daemons().map(|it| id_of(&it.unit)));
    if !ids.iter().any(&is_triggered) {
        return;
    }
    for id in ids {
        let answers = |it: &ResourceState| {
            *it.id() == id && !it.role.is_undo() && (it.status != Status::Finished || is_added(it))
        };
        if !resources.iter().any(answers) {
            resources.push(restart_of(id, resources));
        }
    }
    for resource in resources.iter_mut().filter(|it| is_added(it) && is_triggered(it.id())) {
        if resource.status == Status::Finished {
            (resource.status, resource.dirty) = (Status::Pending, true);
        }
    }
}

fn is_added(resource: &ResourceState) -> bool {
    resource.role == Role::RestartDaemon
}

fn restart_of(id: ResourceId, earlier: &[ResourceState]) -> ResourceState {
    let service = Desired::Service(Service { name: id.key.clone(), ..Service::default() });
    let rendered = Rc::new(RenderedResource::undoing(id, service));
    let mut resource = ResourceState::new(rendered, Role::RestartDaemon, String::new());
    // A new setting may name any other file of the config, so the restart waits for all of those files.
    let is_needed = |it: &ResourceState| {
        matches!(it.kind(), Kind::File | Kind::FileEdit | Kind::Tree) || is_added(it)
    };
    resource.needs = (0..earlier.len()).filter(|at| is_needed(&earlier[*at])).collect();
    resource.status = Status::Finished;
    resource
}

fn id_of(unit: &str) -> ResourceId {
    ResourceId::new(Kind::Service, short_name(unit))
}
