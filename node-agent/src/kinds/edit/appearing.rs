//! Keeps the originals of an edit with `ifExists` whose file appears later.
//!
//! The engine takes that first change for a repair, and a repair records no original.

use std::collections::HashSet;

use hostconfig_crds::reference::ResourceId;

use super::desired::{Edit, Original};
use crate::{
    kinds::contract::Cx,
    model::{Raw, Records},
};

/// The claims that the file was found to satisfy. A later change to one of them really is a repair.
#[derive(Default)]
struct Satisfied(HashSet<ResourceId>);

impl Edit {
    pub(super) fn note_satisfied(&self, cx: &Cx<'_>, is_satisfied: bool) {
        let mut satisfied = cx.in_progress.get::<Satisfied>();
        for claim in self.parts.iter().map(|part| self.claim_of(part)) {
            if is_satisfied {
                satisfied.0.insert(claim);
            } else {
                satisfied.0.remove(&claim);
            }
        }
    }
}

/// Selects the originals that must be kept even if the change counts as a repair.
pub fn first_found(cx: &Cx<'_>, all: &[(ResourceId, Original)]) -> Vec<(ResourceId, Original)> {
    let satisfied = cx.in_progress.get::<Satisfied>();
    all.iter().filter(|(claim, it)| it.if_exists && !satisfied.0.contains(claim)).cloned().collect()
}

pub fn record(originals: &[(ResourceId, Original)], records: &mut Records) {
    for (claim, original) in originals {
        if let Some(entry) = records.ledger.edit().entries.get_mut(claim) {
            entry.original.get_or_insert_with(|| Raw::tagged("FileEdit", original));
        }
    }
}
