//! What a config lets go of under one name may still be wanted under another. It is then not undone:
//! its original passes to the name that stays.

use std::collections::{BTreeMap, HashMap, HashSet};

use hostconfig_crds::reference::{Kind, ResourceId};

use crate::{
    resource::{Original, World},
    store::ledger::Entry,
};

/// For each entry that has no claim once `config` claims only `kept`: the name that it lives on under.
pub fn successors(
    world: &World,
    config: &str,
    kept: &HashSet<ResourceId>,
) -> BTreeMap<ResourceId, ResourceId> {
    let entries = &world.store.ledger.entries;
    let is_shared = |entry: &Entry| entry.claims.iter().any(|claim| claim.config != config);
    let loose = entries.iter().filter(|(id, entry)| !is_shared(entry) && !kept.contains(*id));
    let loose: Vec<_> = loose.collect();
    let kinds: HashSet<Kind> = loose.iter().map(|(id, _)| id.kind).collect();
    if kinds.is_empty() {
        return BTreeMap::new();
    }

    let mut identities = world.host.identities();
    let shared = entries.iter().filter(|(_, entry)| is_shared(entry)).map(|(id, _)| id);
    let wanted = shared.chain(kept).filter(|id| kinds.contains(&id.kind));
    let wanted: HashMap<_, _> = wanted.map(|id| (identities.of(id), id)).collect();
    let successor = |(id, entry): (&ResourceId, &Entry)| {
        let real = match &entry.original {
            // A virtual name stands for what was installed for it.
            Some(original @ Original::Package(_)) => &original.restore(id).id(),
            _ => id,
        };
        Some((id.clone(), (*wanted.get(&identities.of(real))?).clone()))
    };
    loose.into_iter().filter_map(successor).collect()
}

/// Moves their records to those names.
pub fn pass_on(world: &mut World, config: &str, kept: &HashSet<ResourceId>) {
    for (old, new) in successors(world, config, kept) {
        world.store.ledger.edit().merge(&old, &new);
        let debts = &mut world.store.journal.edit().of_mut(config).debts;
        if let Some(debt) = debts.remove(&old) {
            debts.entry(new).or_insert(debt);
        }
    }
}
