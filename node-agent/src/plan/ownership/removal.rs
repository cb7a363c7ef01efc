//! Decides whether something that a config no longer declares is reverted: a whole resource, or one field.

use std::collections::BTreeSet;

use hostconfig_crds::{host_state::Assignment, reference::ResourceId, resources::RemovalPolicy};

use crate::{
    kinds::RenderedResource,
    model::{Claim, Ledger, Records},
    plan::configs::Configs,
};

pub struct RemovalRule<'a> {
    assignment: &'a Assignment,
    config: &'a str,
    /// What was claimed at this time or later comes from a revision that has never finished on this node.
    unfinished_since: Option<u64>,
}

impl<'a> RemovalRule<'a> {
    /// `config` is the assignment's own config, or the config that a preview stands in for.
    pub fn new(ledger: &Ledger, config: &'a str, assignment: &'a Assignment) -> Self {
        Self { assignment, config, unfinished_since: ledger.unfinished.get(config).copied() }
    }

    /// Whether the claim's resource is reverted, now that the assignment lacks it.
    pub fn reverts(&self, claim: &Claim) -> bool {
        self.reverts_part(claim, claim.policy, claim.since)
    }

    fn reverts_part(&self, claim: &Claim, own: Option<RemovalPolicy>, since: u64) -> bool {
        let policy = own.unwrap_or(self.assignment.removal_policy);
        if self.assignment.revision.is_empty() {
            return policy == RemovalPolicy::Revert;
        }
        let was_added = claim.config == self.config && !(claim.is_adopted && since == claim.since);
        let is_taken_back =
            self.assignment.undoes || self.unfinished_since.is_some_and(|it| since >= it);
        policy != RemovalPolicy::Retain || (was_added && is_taken_back)
    }

    /// Returns the fields of the entry `id` that are to be reverted once the config declares it as `next`, or
    /// not at all. A field stays while any config declares it.
    pub fn dropped_fields(
        &self,
        ledger: &Ledger,
        id: &ResourceId,
        next: Option<&RenderedResource>,
    ) -> BTreeSet<String> {
        let Some(entry) = ledger.entries.get(id) else { return BTreeSet::new() };
        let mut dropped = entry.dropped_fields.clone();
        if let Some(claim) = ledger.claim(self.config, id) {
            let policy = next.and_then(|it| it.policy).or(claim.policy);
            let reverted = claim.fields.iter().filter(|it| self.reverts_part(claim, policy, *it.1));
            dropped.extend(reverted.map(|(field, _)| field.clone()));
        }
        let declared = next.map(|it| it.desired.fields()).unwrap_or_default();
        let others = || entry.claims.iter().filter(|claim| claim.config != self.config);
        dropped.retain(|it| !declared.contains(it) && !others().any(|c| c.fields.contains_key(it)));
        dropped
    }
}

/// Notes each config that has become Ready. From then on, its policy covers all that it has added.
pub fn note_finished(records: &mut Records, configs: &Configs) {
    let is_finished = |name: &&String| {
        configs.get(name).is_some_and(|it| !it.is_audit() && it.is_converged(records))
    };
    for name in Vec::from_iter(records.ledger.unfinished.keys().filter(is_finished).cloned()) {
        records.ledger.edit().unfinished.remove(&name);
    }
}
