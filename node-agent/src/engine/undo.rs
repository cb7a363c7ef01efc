//! Revert. What a config lets go of is put back by ordinary resources, made from the ledger alone.

use std::{
    collections::{BTreeMap, HashSet},
    path::Path,
    rc::Rc,
};

use hostconfig_crds::{
    host_state::Assignment,
    reason::Reason,
    reference::{Kind, ResourceId},
    resources::{RemovalPolicy, ServiceState},
};

use super::{
    handover::{self, is_handed_over},
    slot::{Role, Slot},
};
use crate::{
    render::{Item, Rendered},
    resource::{Body, file::Shape, service::Service},
    store::{
        Store,
        ledger::{Claim, UndoStep},
    },
};

/// What `order`, which keeps only the resources `kept`, has to undo. Unfinished steps come along.
pub fn steps(
    store: &Store,
    order: &Assignment,
    rendered: &Rendered,
    kept: &HashSet<ResourceId>,
) -> Vec<UndoStep> {
    let config = &order.config;
    let (inherited, beside) = handover::inherited(store, rendered);
    let unfinished = store.ledger.undo.get(config).into_iter().flatten().chain(inherited);
    let unfinished = unfinished.map(|step| (&step.id, &step.claim));
    let claimed = store.ledger.entries.iter().filter_map(|(id, entry)| {
        Some((id, entry.claims.iter().find(|claim| claim.config == *config)?))
    });
    let dropped: BTreeMap<&ResourceId, &Claim> =
        unfinished.chain(claimed).filter(|(id, _)| !kept.contains(*id)).collect();
    // A handover goes by name, and two edits or scripts can share one. Once the heir is here, its
    // claims tell what it really wants.
    let mut arrived = HashSet::new();
    for (id, entry) in store.ledger.entries.iter().filter(|_| !order.handover.is_empty()) {
        let others = entry.claims.iter().filter(|claim| claim.config != *config);
        arrived.extend(others.map(|claim| claim.written.as_ref().unwrap_or(id)));
    }
    let reverts = |id: &ResourceId, claim: &Claim| {
        let awaits_heir = is_handed_over(order, id, claim)
            && !arrived.contains(claim.written.as_ref().unwrap_or(id));
        claim.policy.unwrap_or(order.removal_policy) == RemovalPolicy::Revert && !awaits_heir
    };

    let step = |id: &ResourceId, claim: &Claim, restores: bool| UndoStep {
        id: id.clone(),
        restores,
        claim: claim.clone(),
    };
    let restoring = dropped
        .iter()
        .filter(|(id, claim)| reverts(id, claim) && !is_claimed_elsewhere(store, id, claim));
    let mut steps: Vec<UndoStep> = restoring.map(|(id, claim)| step(id, claim, true)).collect();

    // A trigger that is owed already stays owed. One that is fired can fire others in turn.
    let owed = store
        .journal
        .of(config)
        .debts
        .keys()
        .filter(|id| dropped.get(id).is_some_and(|claim| reverts(id, claim)));
    let changing = steps.iter().filter(|step| body(store, step).is_some());
    let mut triggered: Vec<&ResourceId> = changing
        .flat_map(|step| &dropped[&step.id].notifies)
        .map(|(target, _)| target)
        .chain(owed)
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
        let has_own = target.kind == Kind::Script
            && steps.iter().any(|step| step.id == *target && body(store, step).is_some());
        tail.extend((!has_own).then(|| step(target, claim, false)));
    }
    steps.extend(tail);

    // Backwards, except that units stop first, and whatever starts or answers a trigger goes last.
    steps.sort_by_cached_key(|step| {
        let position = step.claim.position as i64;
        match body(store, step) {
            _ if !step.restores => (3, position),
            Some(Body::Service(service)) if service.state == Some(ServiceState::Running) => {
                (2, position)
            }
            Some(Body::Service(_)) => (0, -position),
            Some(Body::Script(_)) if seen.contains(&step.id) => (3, position),
            _ => (1, -position),
        }
    });
    steps
}

/// Whether another config has come to want it since the step was planned, under whatever name.
pub fn is_taken_over(store: &Store, step: &UndoStep) -> bool {
    let has_passed_on = step.id.kind != Kind::Script && store.ledger.original(&step.id).is_none();
    has_passed_on || is_claimed_elsewhere(store, &step.id, &step.claim)
}

/// Scripts of one name are the same resource only if they are undone the same way.
fn is_claimed_elsewhere(store: &Store, id: &ResourceId, claim: &Claim) -> bool {
    let script = |claim: &Claim| claim.script.as_deref().cloned().unwrap_or_default();
    let mut claims = store.ledger.entries.get(id).into_iter().flat_map(|entry| &entry.claims);
    claims.any(|other| other.config != claim.config && script(other).is_undone_like(&script(claim)))
}

/// Nothing, where we never changed the resource or a script has no `revert`.
pub fn body(store: &Store, step: &UndoStep) -> Option<Body> {
    let script = step.claim.script.as_ref();
    match (step.id.kind, step.restores) {
        (Kind::Script, true) => script
            .filter(|script| {
                store.journal.of(&step.claim.config).scripts.contains_key(&script.name)
            })?
            .undo()
            .map(Body::Script),
        (Kind::Script, false) => Some(Body::Script(script?.only_when_triggered())),
        (_, true) => Some(store.ledger.original(&step.id)?.restore(&step.id)),
        (_, false) => {
            Some(Body::Service(Service { name: step.id.key.clone(), ..Service::default() }))
        }
    }
}

/// Each group of like steps waits for the group before it.
pub fn slots(store: &Store, steps: &[UndoStep]) -> Vec<Slot> {
    let mut slots: Vec<Slot> = Vec::new();
    let (mut previous, mut group) = (0..0, 0);
    let mut bodies: Vec<(&UndoStep, Body)> =
        steps.iter().filter_map(|step| Some((step, body(store, step)?))).collect();
    bodies.dedup_by(|(step, body), (first_step, first)| match (first, body) {
        (Body::FileEdit(first), Body::FileEdit(edit)) => {
            step.claim.position == first_step.claim.position && first.absorb(edit)
        }
        _ => false,
    });
    for (step, body) in bodies {
        let removes_directory = matches!(&body, Body::File(file) if file.shape == Shape::Absent)
            && body.path().is_some_and(Path::is_dir);
        if slots.last().is_some_and(|last| {
            last.item.id.kind != step.id.kind || !body.batches() || removes_directory
        }) {
            (previous, group) = (group..slots.len(), slots.len());
        }
        let item = Item {
            id: step.id.clone(),
            written: step.id.clone(),
            secret_fed: matches!(&body, Body::Script(script) if script.secret_fed),
            body,
            needs: Vec::new(),
            disruption: step.claim.disruption,
            reboot_if: step.claim.reboot_if.clone(),
            policy: None,
        };
        let mut slot = Slot::new(
            Rc::new(item),
            if step.restores { Role::Undo } else { Role::UndoTrigger },
            String::new(),
        );
        (slot.needs, slot.notifies) = (previous.clone().collect(), step.claim.notifies.clone());
        slots.push(slot);
    }
    slots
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
    )
}
