//! A resource that moves to another config, its heir, is not reverted. The controller decides that by name,
//! before the heir reaches the node. Whatever the heir turns out not to want is reverted when it arrives.

use std::collections::HashSet;

use hostconfig_crds::{host_state::Assignment, reference::ResourceId, resources::RemovalPolicy};

use super::removal::RemovalRule;
use crate::{
    kinds::{self, Rendered},
    model::{Claim, Records, UndoStep},
    plan::configs::Revision,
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

/// Stores the undo steps for the claims that `revision` is about to hand over, in case the heir needs them.
pub fn keep(records: &mut Records, revision: &Revision, kept: &HashSet<ResourceId>) {
    let assignment = &revision.assignment;
    if assignment.handover.is_empty() {
        return;
    }
    let rule = RemovalRule::new(&records.ledger, &assignment.config, assignment);
    let dropped = records.ledger.entries.keys().filter(|id| !kept.contains(*id));
    let step = |id: &ResourceId| {
        let claim = records.ledger.claim(&assignment.config, id)?;
        // The heir has a policy of its own, so the step stores what this config has decided.
        let policy =
            if rule.reverts(claim) { RemovalPolicy::Revert } else { RemovalPolicy::Retain };
        let revokes = kinds::of(id.kind).traits().grants_access && !assignment.revision.is_empty();
        let restores = (policy == RemovalPolicy::Revert || revokes)
            && is_handed_over(assignment, id, claim)
            && !revision.undo.iter().any(|step| step.restores && step.id == *id);
        let claim = Claim { policy: Some(policy), ..claim.clone() };
        // A resource with nothing to restore is still stored if another step could trigger it.
        (restores || kinds::of(id.kind).traits().answers_triggers).then(|| UndoStep {
            is_of_deletion: false,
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

/// Returns the undo steps that other configs have left for a revision with these resource names.
/// The second list has those configs' other steps, which the first ones may trigger.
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
        if !open.is_empty() {
            beside.extend(others);
        }
        left.extend(open);
    }
    (left, beside)
}
