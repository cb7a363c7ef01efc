//! Deletes the records and files that nothing needs any more.

use std::{cell::LazyCell, collections::HashSet};

use super::{
    layout::REVISIONS,
    saving::{Store, revision_file},
};
use crate::model::{Problem, Records, UndoStep, places::ORIGINALS};

impl Store {
    /// Syncs, then deletes the originals and revisions that nothing on disk refers to.
    /// `saved_contents` names the originals to keep. If it returns `None`, all are kept.
    pub fn sync_and_collect_garbage(
        &self,
        saved_contents: impl FnOnce(&Records) -> Option<HashSet<String>>,
    ) -> Result<(), Problem> {
        let mut borrowed = self.records.borrow_mut();
        borrowed.forget_one_offs();
        let Records { ledger, journal, notes, superseded, .. } = &mut *borrowed;
        journal.edit().configs.retain(|_, records| *records != Default::default());
        notes.edit().forget_unused(ledger, journal);
        superseded.edit().retain(|claim, _| ledger.original(claim).is_some());
        drop(borrowed);
        self.sync()?;

        let records = &mut *self.records.borrow_mut();
        let Records { ledger, handovers, assignments, trials, memos, .. } = records;
        // A rollback needs the memos of resources that have left the ledger.
        if !trials.any_has_checkpoint() {
            memos.unused(ledger).iter().for_each(|id| memos.edit().forget(id));
        }
        // A handover is dropped after the sync, because it is needed until the ledger that ends it is on disk.
        let is_open =
            |config: &str, step: &UndoStep| step.restores && ledger.awaits_heir(config, &step.id);
        handovers.edit().retain(|config, steps| steps.iter().any(|step| is_open(config, step)));
        let assigned =
            assignments.node_spec.assignments.iter().chain(assignments.in_force.values());
        let assigned = assigned.chain(trials.configs.values().map(|trial| &trial.previous));
        let revisions: HashSet<String> = assigned.map(|it| revision_file(&it.revision)).collect();
        self.disk.keep_only(REVISIONS, &|name| revisions.contains(name));
        let wanted = LazyCell::new(|| saved_contents(records));
        self.disk.keep_only(ORIGINALS, &|name| wanted.as_ref().is_none_or(|it| it.contains(name)));
        Ok(())
    }
}
