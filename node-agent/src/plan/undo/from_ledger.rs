//! The steps of a Revert. They are made from the ledger alone, so they need no earlier revision.

use std::collections::{BTreeMap, HashSet};

use hostconfig_crds::{
    host_state::Assignment,
    reference::{Kind, ResourceId},
};

use super::steps::{self, Step};
use crate::{
    kinds::{self, Desired, Rendered, RenderedResource},
    model::{Claim, Records, UndoStep, places::unit_name},
    plan::{
        configs::{Origin, ResourceState, Role},
        ownership::{handover, removal::RemovalRule},
    },
};

/// What an assignment drops, and what decides whether that is reverted.
struct Dropped<'a> {
    records: &'a Records,
    assignment: &'a Assignment,
    rendered: &'a Rendered,
    claims: BTreeMap<&'a ResourceId, &'a Claim>,
    /// The names that other configs claim. This is only filled in if the assignment hands anything over.
    claimed_by_others: HashSet<&'a ResourceId>,
}

/// Works out what a config must revert when it keeps only the claims `kept`. Unfinished steps are included.
/// Returns the steps as the ledger stores them, and as resources.
pub fn revert(
    records: &Records,
    assignment: &Assignment,
    rendered: &Rendered,
    kept: &HashSet<ResourceId>,
) -> (Vec<UndoStep>, Vec<ResourceState>) {
    let (ledger, config) = (&records.ledger, &assignment.config);
    let (inherited, mut beside) = handover::inherited(records, rendered);
    beside.retain(|step| !kept.contains(&step.id));
    let unfinished = ledger.undo.get(config).into_iter().flatten().chain(inherited);
    let mut claims = BTreeMap::from_iter(unfinished.map(|step| (&step.id, &step.claim)));
    if ledger.claims_beyond(config, kept) {
        claims.extend(ledger.entries.keys().filter_map(|id| Some((id, ledger.claim(config, id)?))));
    }
    // The revision that a rollback has gone back to leaves these to the next assignment.
    if records.assignments.in_force.get(config).is_some_and(|it| it.id != assignment.id) {
        claims.extend(ledger.all_left_to(config));
    }
    claims.retain(|id, _| !kept.contains(*id));
    let mut claimed_by_others = HashSet::new();
    if !assignment.handover.is_empty() {
        for (id, entry) in &ledger.entries {
            let others = entry.claims.iter().filter(|claim| claim.config != *config);
            claimed_by_others.extend(others.map(|claim| claim.written.as_ref().unwrap_or(id)));
        }
    }

    let dropped = Dropped { records, assignment, rendered, claims, claimed_by_others };
    let mut stored = dropped.restoring();
    dropped.add_revocations(&mut stored);
    let triggered = dropped.add_triggered(&mut stored, &beside);
    let steps = stored.iter().filter_map(|step| as_step(records, step, &triggered));
    let resources = steps::into_resources(records, steps.collect());
    (stored, resources)
}

impl Dropped<'_> {
    /// A handover goes by name, and two edits or scripts can share a name. So it only holds until the heir
    /// is on the node. After that, the heir's claims say what it really wants.
    fn awaits_heir(&self, id: &ResourceId, claim: &Claim) -> bool {
        handover::is_handed_over(self.assignment, id, claim)
            && !self.claimed_by_others.contains(claim.written.as_ref().unwrap_or(id))
    }

    fn is_reverted(&self, id: &ResourceId, claim: &Claim) -> bool {
        let resources = || self.rendered.resources.iter();
        // A resource that stays may have dropped a part, as a service may drop a unit file or a drop-in.
        // Such a part is reverted under every policy.
        let is_dropped_part = claim.written.as_ref().is_some_and(|written| {
            let is_unit_file = (id.kind, written.kind) == (Kind::File, Kind::Service);
            let mut same = resources().filter(|it| it.written == *written);
            // The services of one loop share their key as written, but not their files.
            let is_of = |service: &RenderedResource| {
                let unit = unit_name(&service.id.key);
                id.key.split('/').any(|part| part.strip_suffix(".d").unwrap_or(part) == unit)
            };
            same.any(|it| (is_unit_file && is_of(it)) || it.desired.supersedes(id, self.records))
        });
        let is_renamed =
            || claim.kept.is_some() && resources().any(|it| it.desired.continues(claim));
        let rule = RemovalRule::new(&self.records.ledger, &self.assignment.config, self.assignment);
        is_dropped_part || (rule.reverts(claim) && !is_renamed() && !self.awaits_heir(id, claim))
    }

    fn restoring(&self) -> Vec<UndoStep> {
        let reverted = self.claims.iter().filter(|(id, claim)| {
            self.is_reverted(id, claim) && !is_claimed_elsewhere(self.records, id, claim)
        });
        let is_of_deletion = self.assignment.revision.is_empty();
        reverted
            .map(|(id, claim)| UndoStep { is_of_deletion, ..stored_step(id, claim, true) })
            .collect()
    }

    fn has_work(&self, steps: &[UndoStep], id: &ResourceId) -> bool {
        steps.iter().any(|step| step.id == *id && desired(self.records, step).is_some())
    }

    /// A dropped user loses access under every policy, unless a whole config is deleted and retained.
    fn add_revocations(&self, steps: &mut Vec<UndoStep>) {
        for (id, claim) in &self.claims {
            if !kinds::of(id.kind).traits().grants_access || self.awaits_heir(id, claim) {
                continue;
            }
            let is_retained = self.assignment.revision.is_empty() && !self.is_reverted(id, claim);
            let revocation = stored_step(id, claim, false);
            // A step that restores the user takes the access away too.
            if !is_retained
                && !self.has_work(steps, id)
                && desired(self.records, &revocation).is_some()
            {
                steps.retain(|step| step.id != **id);
                steps.push(revocation);
            }
        }
    }

    /// Adds a step for each dropped resource that the steps trigger, directly or through another, or that has
    /// a trigger pending. `beside` has such resources of configs that handed something over. Returns their ids.
    fn add_triggered(
        &self,
        steps: &mut Vec<UndoStep>,
        beside: &[&UndoStep],
    ) -> HashSet<ResourceId> {
        let targets = |claim: &Claim| Vec::from_iter(claim.notifies.iter().map(|it| it.0.clone()));
        let pending = self.records.journal.of(&self.assignment.config).triggers.keys();
        let pending =
            pending.filter(|id| self.claims.get(id).is_some_and(|it| self.is_reverted(id, it)));
        let changing = steps.iter().filter(|step| desired(self.records, step).is_some());
        let mut queue =
            Vec::from_iter(changing.flat_map(|it| targets(&it.claim)).chain(pending.cloned()));
        let (mut triggered, mut added) = (HashSet::new(), Vec::new());
        while let Some(target) = queue.pop() {
            let anothers = || beside.iter().find(|step| step.id == target).map(|step| &step.claim);
            let Some(claim) = self.claims.get(&target).copied().or_else(anothers) else { continue };
            if !triggered.insert(target.clone()) {
                continue;
            }
            queue.extend(targets(claim));
            // A script that has a `revert` runs that, and is not run again itself.
            if !(kinds::of(target.kind).traits().per_config && self.has_work(steps, &target)) {
                added.push(stored_step(&target, claim, false));
            }
        }
        steps.extend(added);
        triggered
    }
}

fn stored_step(id: &ResourceId, claim: &Claim, restores: bool) -> UndoStep {
    UndoStep { restores, claim: claim.clone(), ..UndoStep::restoring(id) }
}

fn as_step(records: &Records, step: &UndoStep, triggered: &HashSet<ResourceId>) -> Option<Step> {
    let (claim, traits) = (&step.claim, kinds::of(step.id.kind).traits());
    Some(Step {
        resource: RenderedResource {
            disruption: claim.disruption,
            reboot_if: claim.reboot_if.clone(),
            ..RenderedResource::undoing(step.id.clone(), desired(records, step)?)
        },
        role: match (step.restores, traits.grants_access) {
            (true, _) => Role::Undo(Origin::Ledger),
            (false, true) => Role::RevokeAccess,
            (false, false) => Role::AnswerTriggers(Origin::Ledger),
        },
        notifies: claim.notifies.clone(),
        sequence: claim.position,
        is_triggered: traits.per_config && triggered.contains(&step.id),
        restore: None,
    })
}

/// Returns `None` if there is nothing to do, because we never changed the resource or a script has no `revert`.
fn desired(records: &Records, step: &UndoStep) -> Option<Desired> {
    kinds::of(step.id.kind).undo(step, records)
}

/// Whether another config has claimed the step's resource since the step was planned, under any name.
/// A resource with parts, such as an edit, checks that itself for each part.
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
