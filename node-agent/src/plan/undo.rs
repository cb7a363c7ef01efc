//! Revert. What a config lets go of is put back by ordinary resources, made from the ledger alone.

use std::{
    collections::{BTreeMap, HashSet},
    rc::Rc,
};

use hostconfig_crds::{
    host_state::Assignment,
    reason::Reason,
    reference::{Kind, ResourceId},
    resources::RemovalPolicy,
};

use super::{
    handover::{self, is_handed_over},
    resource::{ResourceState, Role},
};
use crate::{
    kinds::{self, Desired, Rendered, RenderedResource, UndoOrder},
    model::{
        ledger::{Claim, UndoStep},
        records::Records,
    },
};

/// What `assignment`, which keeps only the resources `kept`, has to undo. Unfinished steps come along.
pub fn steps(
    records: &Records,
    assignment: &Assignment,
    rendered: &Rendered,
    kept: &HashSet<ResourceId>,
) -> Vec<UndoStep> {
    let config = &assignment.config;
    let (inherited, beside) = handover::inherited(records, rendered);
    let unfinished = records.ledger.undo.get(config).into_iter().flatten().chain(inherited);
    let unfinished = unfinished.map(|step| (&step.id, &step.claim));
    let entries = records.ledger.claims_beyond(config, kept).then_some(&records.ledger.entries);
    let claimed = entries.into_iter().flatten().filter_map(|(id, entry)| {
        Some((id, entry.claims.iter().find(|claim| claim.config == *config)?))
    });
    let dropped: BTreeMap<&ResourceId, &Claim> =
        unfinished.chain(claimed).filter(|(id, _)| !kept.contains(*id)).collect();
    // A handover goes by name, and two edits or scripts can share one. Once the heir is here, its
    // claims tell what it really wants.
    let mut arrived = HashSet::new();
    let entries = (!assignment.handover.is_empty()).then_some(&records.ledger.entries);
    for (id, entry) in entries.into_iter().flatten() {
        let others = entry.claims.iter().filter(|claim| claim.config != *config);
        arrived.extend(others.map(|claim| claim.written.as_ref().unwrap_or(id)));
    }
    let awaits_heir = |id: &ResourceId, claim: &Claim| {
        is_handed_over(assignment, id, claim)
            && !arrived.contains(claim.written.as_ref().unwrap_or(id))
    };
    let reverts = |id: &ResourceId, claim: &Claim| {
        // A unit's file or drop-in that its service no longer has.
        let is_cut = claim.written.as_ref().is_some_and(|written| {
            (id.kind, written.kind) == (Kind::File, Kind::Service)
                && rendered.resources.iter().any(|it| it.written == *written)
        });
        let is_superseded = claim.written.as_ref().is_some_and(|written| {
            let mut same = rendered.resources.iter().filter(|it| it.written == *written);
            same.any(|it| it.desired.supersedes(id, records))
        });
        let is_renamed = || {
            claim.kept.is_some() && rendered.resources.iter().any(|it| it.desired.continues(claim))
        };
        is_cut
            || is_superseded
            || (claim.policy.unwrap_or(assignment.removal_policy) == RemovalPolicy::Revert
                && !is_renamed()
                && !awaits_heir(id, claim))
    };

    let step = |id: &ResourceId, claim: &Claim, restores: bool| UndoStep {
        id: id.clone(),
        restores,
        claim: claim.clone(),
    };
    let restoring = dropped
        .iter()
        .filter(|(id, claim)| reverts(id, claim) && !is_claimed_elsewhere(records, id, claim));
    let mut steps: Vec<UndoStep> = restoring.map(|(id, claim)| step(id, claim, true)).collect();

    // Access goes under every policy, unless a whole config is retained. A step that restores sees to it too.
    let granting = dropped.iter().filter(|(id, _)| kinds::of(id.kind).traits().grants_access);
    for (id, claim) in granting.filter(|(id, claim)| !awaits_heir(id, claim)) {
        let is_retained_whole = assignment.revision.is_empty() && !reverts(id, claim);
        let is_restored = steps.iter().any(|it| it.id == **id && desired(records, it).is_some());
        let revoking = step(id, claim, false);
        if !is_retained_whole && !is_restored && desired(records, &revoking).is_some() {
            steps.retain(|it| it.id != **id);
            steps.push(revoking);
        }
    }

    // A trigger that is pending already stays so. One that is fired can fire others in turn.
    let pending = records
        .journal
        .of(config)
        .triggers
        .keys()
        .filter(|id| dropped.get(id).is_some_and(|claim| reverts(id, claim)));
    let changing = steps.iter().filter(|step| desired(records, step).is_some());
    let mut triggered: Vec<&ResourceId> = changing
        .flat_map(|step| &dropped[&step.id].notifies)
        .map(|(target, _)| target)
        .chain(pending)
        .collect();
    let (mut seen, mut tail) = (HashSet::new(), Vec::new());
    while let Some(target) = triggered.pop() {
        let anothers = || {
            beside.iter().find(|it| it.id == *target && !kept.contains(target)).map(|it| &it.claim)
        };
        let claim = dropped.get(target).copied().or_else(anothers);
        let Some(claim) = claim.filter(|_| seen.insert(target)) else { continue };
        triggered.extend(claim.notifies.iter().map(|(next, _)| next));
        // A script's own `revert` takes the place of running it again.
        let has_own = kinds::of(target.kind).traits().per_config
            && steps.iter().any(|step| step.id == *target && desired(records, step).is_some());
        tail.extend((!has_own).then(|| step(target, claim, false)));
    }
    steps.extend(tail);

    // Backwards, except that units stop first, and whatever starts or answers a trigger goes last.
    steps.sort_by_cached_key(|step| {
        let position = step.claim.position as i64;
        let is_triggered = kinds::of(step.id.kind).traits().per_config && seen.contains(&step.id);
        match desired(records, step).map(|it| it.undo_order(records)) {
            _ if !step.restores && kinds::of(step.id.kind).traits().grants_access => (-1, position),
            _ if !step.restores => (3, position),
            Some(_) if is_triggered => (3, position),
            Some(UndoOrder::Last) => (2, position),
            Some(UndoOrder::First) => (0, -position),
            _ => (1, -position),
        }
    });
    steps
}

/// Whether another config has come to want it since its step was planned, under whatever name. One
/// that has parts sees to this itself, part by part.
pub fn is_taken_over(records: &Records, steps: &[UndoStep], resource: &ResourceState) -> bool {
    let id = resource.id();
    let has_passed_on = !resource.traits().per_config && records.ledger.original(id).is_none();
    let mut own = steps.iter().filter(|step| step.id == *id && step.restores);
    resource.desired().parts().is_none()
        && own.any(|step| has_passed_on || is_claimed_elsewhere(records, id, &step.claim))
}

fn is_claimed_elsewhere(records: &Records, id: &ResourceId, claim: &Claim) -> bool {
    let mut others = records.ledger.claims_of(id).iter().filter(|it| it.config != claim.config);
    others.any(|other| kinds::of(id.kind).is_undone_alike(other, claim))
}

/// Nothing, where we never changed the resource or a script has no `revert`.
pub fn desired(records: &Records, step: &UndoStep) -> Option<Desired> {
    kinds::of(step.id.kind).undo(step, records)
}

pub fn resources(records: &Records, steps: &[UndoStep]) -> Vec<ResourceState> {
    let mut all: Vec<(&UndoStep, Desired)> =
        steps.iter().filter_map(|step| Some((step, desired(records, step)?))).collect();
    all.dedup_by(|(step, next), (first_step, first)| {
        step.claim.position == first_step.claim.position && first.absorb(&**next)
    });
    let resource = |(step, desired): (&UndoStep, Desired)| {
        let rendered = RenderedResource {
            disruption: step.claim.disruption,
            reboot_if: step.claim.reboot_if.clone(),
            ..RenderedResource::undoing(step.id.clone(), desired)
        };
        let role = if step.restores { Role::Undo } else { Role::UndoTrigger };
        let mut resource = ResourceState::new(Rc::new(rendered), role, String::new());
        resource.notifies.clone_from(&step.claim.notifies);
        resource
    };
    let mut resources: Vec<ResourceState> = all.into_iter().map(resource).collect();
    chain(records, &mut resources);
    resources
}

/// Has each group of like steps wait for the group before it.
pub fn chain(records: &Records, resources: &mut [ResourceState]) {
    let (mut previous, mut group, mut members) = (0..0, 0, HashSet::new());
    for at in 0..resources.len() {
        let (desired, id) = (resources[at].desired(), resources[at].id());
        let is_alone = !desired.batches()
            || desired.undo_order(records) == UndoOrder::BackwardsAlone
            || members.contains(id);
        if at > 0 && (resources[at - 1].kind() != resources[at].kind() || is_alone) {
            (previous, group) = (group..at, at);
            members.clear();
        }
        members.insert(id.clone());
        resources[at].needs = previous.clone().collect();
        // A user who keeps the agent from removing a key must not hold up any other step.
        if resources[at].role == Role::UndoTrigger && resources[at].traits().grants_access {
            (previous, group) = (0..0, at + 1);
            members.clear();
        }
    }
}

/// Where undoing would do harm, or can never work, the resource is left and listed.
pub fn gives_up_on(reason: Reason) -> bool {
    use Reason::*;
    matches!(
        reason,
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
