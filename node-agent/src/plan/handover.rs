//! A resource that moves to another config is not undone. That is settled by name, before the other
//! config has reached the node, so whatever it turns out not to want is undone when it does.

use std::collections::HashSet;

use hostconfig_crds::{host_state::Assignment, reference::ResourceId, resources::RemovalPolicy};

use super::revision::LoadedRevision;
use crate::{
    kinds::{self, Rendered},
    model::{
        ledger::{Claim, UndoStep},
        records::Records,
    },
};

pub fn is_handed_over(assignment: &Assignment, id: &ResourceId, claim: &Claim) -> bool {
    let names = |id: &ResourceId| {
        assignment
            .handover
            .iter()
            .any(|entry| *entry == id.to_string() || *entry == format!("{id}.service"))
    };
    names(id) || claim.written.as_ref().is_some_and(names)
}

/// Keeps what it takes to undo the claims that `revision` is about to hand over.
pub fn keep(records: &mut Records, revision: &LoadedRevision, kept: &HashSet<ResourceId>) {
    let assignment = &revision.assignment;
    if assignment.handover.is_empty() {
        return;
    }
    let dropped = records.ledger.entries.keys().filter(|id| !kept.contains(*id));
    let step = |id: &ResourceId| {
        let claim = records.ledger.claim(&assignment.config, id)?;
        let policy = claim.policy.unwrap_or(assignment.removal_policy);
        let revokes = kinds::of(id.kind).traits().grants_access && !assignment.revision.is_empty();
        let restores = (policy == RemovalPolicy::Revert || revokes)
            && is_handed_over(assignment, id, claim)
            && !revision.undo.iter().any(|step| step.restores && step.id == *id);
        let claim = Claim { policy: Some(policy), ..claim.clone() };
        // The others are kept for the triggers that they would answer.
        (restores || kinds::of(id.kind).traits().answers_triggers).then(|| UndoStep {
            id: id.clone(),
            restores,
            claim,
        })
    };
    let steps: Vec<UndoStep> = dropped.filter_map(step).collect();
    if steps.iter().any(|step| step.restores) {
        let known = records.handovers.edit().entry(assignment.config.clone()).or_default();
        known.retain(|old| steps.iter().all(|new| new.id != old.id));
        known.extend(steps);
    }
}

/// The steps that other configs have left for one that has these names, whether or not it claims
/// them. Then those configs' other steps, which may have to answer triggers.
pub fn inherited<'a>(
    records: &'a Records,
    rendered: &Rendered,
) -> (Vec<&'a UndoStep>, Vec<&'a UndoStep>) {
    let is_named = |step: &UndoStep| {
        let mut names = rendered.resources.iter().map(|it| &it.written).chain(&rendered.skipped);
        names.any(|name| name == step.claim.written.as_ref().unwrap_or(&step.id))
    };
    let (mut left, mut beside) = (Vec::new(), Vec::new());
    for (giver, steps) in records.handovers.iter() {
        let (open, others): (Vec<_>, Vec<_>) = steps.iter().partition(|step| {
            step.restores && records.ledger.awaits_heir(giver, &step.id) && is_named(step)
        });
        beside.extend(others.into_iter().filter(|_| !open.is_empty()));
        left.extend(open);
    }
    (left, beside)
}
