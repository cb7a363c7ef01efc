//! Moves a config's claims in the ledger.

use std::collections::HashSet;

use hostconfig_crds::{reference::ResourceId, resources::RemovalPolicy};

use super::{aliases, handover};
use crate::{
    kinds,
    model::{Claim, Names, Records},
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
    let claims = Vec::from_iter(declared().flat_map(|(position, it)| {
        it.claims.iter().map(move |id| (id.clone(), claim(config, position, it, id)))
    }));
    if revision.undo.is_empty() && records.ledger.has_only(config, &claims) {
        return false;
    }

    let steps = revision.undo.iter().cloned();
    let (needed, needless): (Vec<_>, Vec<_>) =
        steps.partition(|step| kinds::of(step.id.kind).undo(step, records).is_some());
    let ledger = records.ledger.edit();
    ledger.set_undo(config, needed);
    ledger.set_claims(config, claims, |id, claim| {
        claim.policy.unwrap_or(assignment.removal_policy) == RemovalPolicy::Revert
            || handover::is_handed_over(assignment, id, claim)
    });
    needless.iter().filter(|it| it.restores).for_each(|it| ledger.undone(config, &it.id, None));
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

/// Releases all of a config's claims, and changes nothing on the host. With `may_resume`, the claims
/// are kept for [`resume`].
pub fn release(records: &mut Records, names: &Names, config: &str, may_resume: bool) {
    aliases::pass_on(records, names, config, &HashSet::new());
    let left = Vec::from_iter(records.ledger.all_left_to(config).map(|(id, _)| id.clone()));
    let ledger = records.ledger.edit();
    left.iter().for_each(|id| ledger.resume(id));
    ledger.set_undo(config, Vec::new());
    if may_resume {
        ledger.suspend(config);
    } else {
        ledger.set_claims(config, Vec::new(), |_, _| false);
    }
}

/// Gives their claims back to the configs that an earlier `apply` left out, and that are now enforced again.
pub fn resume(records: &mut Records, is_enforced: impl Fn(&str) -> bool) {
    let ledger = &mut records.ledger;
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
        ..Claim::default()
    }
}
