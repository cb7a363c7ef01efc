//! Moves a config's claims in the ledger.

use std::collections::{BTreeSet, HashMap, HashSet};

use hostconfig_crds::reference::ResourceId;

use super::{aliases, handover, removal::RemovalRule};
use crate::{
    kinds,
    model::{Claim, Names, Records, UndoStep},
    plan::configs::{ResourceSet, ResourceState, Revision},
};

/// Makes the config claim just what the revision declares. Returns true if the ledger has changed.
pub fn take(records: &mut Records, names: &Names, revision: &Revision, set: &ResourceSet) -> bool {
    let (assignment, config) = (&revision.assignment, &revision.assignment.config);
    let declared = || set.resources.iter().enumerate().filter(|(_, it)| it.is_declared());
    let kept = declared().flat_map(|(_, it)| it.claims.iter().cloned()).collect();
    aliases::pass_on(records, names, config, &kept);
    handover::keep(records, revision, &kept);
    declared().for_each(|(_, it)| it.desired().activated(records, config));
    let unrestarted = &revision.unrestarted_units();
    let claims = Vec::from_iter(declared().flat_map(|(position, it)| {
        it.claims.iter().map(move |id| {
            (
                id.clone(),
                Claim { unrestarted: unrestarted.clone(), ..claim(config, position, it, id) },
            )
        })
    }));
    if revision.undo.is_empty() && records.ledger.has_only(config, &claims) {
        return false;
    }

    let steps = revision.undo.iter().cloned();
    let (needed, needless): (Vec<_>, Vec<UndoStep>) =
        steps.partition(|step| kinds::of(step.id.kind).undo(step, records).is_some());
    let why_left = |step: &UndoStep| kinds::of(step.id.kind).why_not_undone(step, records);
    let needless = needless.iter().filter(|it| it.restores);
    let needless = Vec::from_iter(needless.map(|it| (&it.id, why_left(it))));
    let rule = RemovalRule::new(&records.ledger, config, assignment);
    let dropped_fields = dropped_fields(records, &rule, config, set);
    let renamed = renamed(records, revision, &kept);
    let ledger = records.ledger.edit();
    ledger.set_undo(config, needed);
    ledger.set_claims(config, claims, |id, claim| {
        rule.reverts(claim) || handover::is_handed_over(assignment, id, claim)
    });
    for (id, why) in needless {
        ledger.undone(config, id, why.map(str::to_owned));
    }
    // The new name stands for the resource from now on, so nothing is retained under the old name.
    for id in &renamed {
        ledger.undone(config, id, None);
    }
    for (id, fields) in dropped_fields {
        if let Some(entry) = ledger.entries.get_mut(&id).filter(|it| !it.claims.is_empty()) {
            entry.dropped_fields = fields;
        }
    }
    // An heir revokes a handed-over user's access only once. After that the user is simply retained.
    let inherited = revision.undo.iter().filter(|step| step.claim.config != *config);
    for step in inherited.filter(|step| kinds::of(step.id.kind).traits().grants_access) {
        if let Some(released) = ledger.entries.get_mut(&step.id).and_then(|it| it.released.as_mut())
        {
            released.transferable &= step.restores;
        }
    }
    true
}

/// Lists the config's claims that the revision continues under another name.
fn renamed(records: &Records, revision: &Revision, kept: &HashSet<ResourceId>) -> Vec<ResourceId> {
    let (assignment, resources) = (&revision.assignment, &revision.source.rendered.resources);
    let is_renamed = |id: &&ResourceId| {
        records.ledger.claim(&assignment.config, id).is_some_and(|claim| {
            claim.kept.is_some()
                && !handover::is_handed_over(assignment, id, claim)
                && resources.iter().any(|it| it.desired.continues(claim))
        })
    };
    let dropped = records.ledger.entries.keys().filter(|id| !kept.contains(*id));
    dropped.filter(is_renamed).cloned().collect()
}

/// Returns the fields to revert of each resource that the config claims now, and that we have changed.
fn dropped_fields(
    records: &Records,
    rule: &RemovalRule,
    config: &str,
    set: &ResourceSet,
) -> Vec<(ResourceId, BTreeSet<String>)> {
    let declared = set.resources.iter().filter(|it| it.is_declared());
    let next: HashMap<_, _> = declared.map(|it| (&it.claims[0], &*it.rendered)).collect();
    let ledger = &records.ledger;
    let changed =
        |id: &&ResourceId| ledger.claim(config, id).is_some() && ledger.original(id).is_some();
    let of = |id: &ResourceId| (id.clone(), rule.dropped_fields(ledger, id, next.get(id).copied()));
    ledger.entries.keys().filter(changed).map(of).filter(|it| !it.1.is_empty()).collect()
}

/// Releases all of a config's claims, and changes nothing on the host. With `may_resume`, the claims
/// are kept for [`resume`].
pub fn release(records: &mut Records, names: &Names, config: &str, may_resume: bool) {
    aliases::pass_on(records, names, config, &HashSet::new());
    let left = Vec::from_iter(records.ledger.all_left_to(config).map(|(id, _)| id.clone()));
    let ledger = records.ledger.edit();
    left.iter().for_each(|id| ledger.resume(id));
    ledger.set_undo(config, Vec::new());
    ledger.unfinished.remove(config);
    if may_resume {
        ledger.suspend(config);
    } else {
        ledger.set_claims(config, Vec::new(), |_, _| false);
    }
}

/// Gives their claims back to the configs that an earlier `apply` left out, and that are now enforced again.
pub fn resume(records: &mut Records, is_enforced: impl Fn(&str) -> bool) {
    let ledger = &mut records.ledger;
    for id in ledger.displaced(&is_enforced) {
        let and = |first, later| kinds::of(id.kind).merge(first, later);
        ledger.edit().rejoin(&id, &is_enforced, and);
    }
    let is_back = |id: &&ResourceId| ledger.suspended_by(id).is_some_and(&is_enforced);
    for id in Vec::from_iter(ledger.census().unclaimed.iter().filter(is_back).cloned()) {
        ledger.edit().resume(&id);
    }
}

fn claim(config: &str, position: usize, resource: &ResourceState, id: &ResourceId) -> Claim {
    let rendered = &resource.rendered;
    Claim {
        config: config.to_owned(),
        position,
        written: (rendered.written != *id).then(|| rendered.written.clone()),
        policy: rendered.policy,
        disruption: rendered.disruption,
        reboot_if: rendered.reboot_if.clone(),
        notifies: resource.notifies.clone(),
        kept: rendered.desired.kept(),
        fields: rendered.desired.fields().into_iter().map(|field| (field, 0)).collect(),
        ..Claim::default()
    }
}
