//! A thing that a config drops under one name may still be wanted under another name. The thing is then
//! not reverted, and its original passes to the name that stays.

use std::collections::{BTreeMap, HashMap, HashSet};

use hostconfig_crds::reference::{Kind, ResourceId};

use crate::{
    kinds,
    model::{Entry, Identity, Names, Naming, Records, UndoStep},
};

pub fn identity<'a>(names: &'a Names, id: &'a ResourceId) -> Identity<'a> {
    names.identity(id.kind, kinds::of(id.kind).traits().naming, &id.key)
}

/// Finds the ledger entries that have no claim once `config` claims only `kept`, but that are still wanted
/// under another name. Returns that other name for each.
pub fn successors(
    records: &Records,
    names: &Names,
    config: &str,
    kept: &HashSet<ResourceId>,
) -> BTreeMap<ResourceId, ResourceId> {
    let ledger = &records.ledger;
    let is_shared = |entry: &Entry| entry.claims.iter().any(|claim| claim.config != config);
    let mut loose = if ledger.claims_beyond(config, kept) {
        ledger.entries.iter().filter(|(_, entry)| !is_shared(entry)).map(|(id, _)| id).collect()
    } else {
        Vec::from_iter(&ledger.census().unclaimed)
    };
    loose.retain(|id| !kept.contains(*id));
    let kinds: HashSet<Kind> = loose.iter().map(|id| id.kind).collect();
    if kinds.is_empty() {
        return BTreeMap::new();
    }

    let alike = kinds.iter().flat_map(|kind| ledger.of_kind(*kind));
    let shared = alike.filter(|(_, entry)| is_shared(entry)).map(|(id, _)| id);
    let wanted = shared.chain(kept.iter().filter(|id| kinds.contains(&id.kind)));
    let wanted: HashMap<_, _> = wanted.map(|id| (identity(names, id), id)).collect();
    let successor = |id: &ResourceId| {
        let provider = provider(records, id);
        let heir =
            wanted.get(&identity(names, provider.as_ref().unwrap_or(id))).map(|it| (*it).clone());
        Some((id.clone(), heir?))
    };
    loose.into_iter().filter_map(successor).collect()
}

/// Returns the real package that was installed for a virtual package name. Its undo step names that package.
fn provider(records: &Records, id: &ResourceId) -> Option<ResourceId> {
    let kind = Some(kinds::of(id.kind)).filter(|it| it.traits().naming == Naming::Package)?;
    let step = UndoStep::restoring(id);
    Some(kind.undo(&step, records)?.id())
}

/// Moves the originals and pending triggers of each of the [`successors`] to its new name.
pub fn pass_on(records: &mut Records, names: &Names, config: &str, kept: &HashSet<ResourceId>) {
    for (old, new) in successors(records, names, config, kept) {
        records
            .ledger
            .edit()
            .merge(&old, &new, |first, later| kinds::of(old.kind).merge(first, later));
        let triggers = &mut records.journal.edit().of_mut(config).triggers;
        if let Some(pending) = triggers.remove(&old) {
            triggers.entry(new).or_insert(pending);
        }
    }
}
