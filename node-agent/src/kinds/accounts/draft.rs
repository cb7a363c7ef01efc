//! The change to one user, while it is being planned.

use hostconfig_crds::reference::ResourceId;

use super::{account::Account, database::Database, memo::Memo};
use crate::{
    host::Host,
    kinds::{
        contract::Difference,
        procedure::{RecordEdit, Step},
    },
    model::Problem,
};

pub struct Draft {
    id: ResourceId,
    pub database: Database,
    pub memo: Memo,
    pub steps: Vec<Step>,
    pub notes: Vec<RecordEdit>,
    /// The words of the change's summary.
    pub words: Vec<&'static str>,
    pub difference: Difference,
    /// The state before the steps, for the parts of the account that they change.
    pub was: Account,
    /// The first part that could not be planned. The other parts still run, so that a mistake in one
    /// field never keeps access from being taken away.
    pub problem: Option<Problem>,
}

impl Draft {
    pub fn new(id: &ResourceId, database: Database, memo: Memo, exists: bool) -> Self {
        let (steps, notes, words, difference, problem) = Default::default();
        let was = Account { exists, ..Account::default() };
        Self { id: id.clone(), database, memo, steps, notes, words, difference, was, problem }
    }

    pub fn add(&mut self, word: &'static str, step: impl Into<Step>) {
        self.steps.push(step.into());
        self.add_word(word);
    }

    pub fn add_word(&mut self, word: &'static str) {
        if !self.words.contains(&word) {
            self.words.push(word);
        }
    }

    /// Keeps the first error, to be reported once there are no steps left to run.
    pub fn defer(&mut self, result: Result<(), Problem>) {
        self.problem = self.problem.take().or(result.err());
    }

    /// Edits the memo on disk before the first step runs.
    pub fn note_before(&mut self, edit: impl Fn(&mut Memo) + 'static) {
        let id = self.id.clone();
        self.notes.push(Box::new(move |records| {
            let mut memo = Memo::of(records, &id);
            edit(&mut memo);
            memo.save(records, &id);
        }));
    }

    /// Edits the memo once the steps so far have succeeded.
    pub fn note_after(&mut self, edit: impl Fn(&dyn Host, &mut Memo) + 'static) {
        let id = self.id.clone();
        self.steps.push(Step::call(move |cx| {
            let records = &mut *cx.records.borrow_mut();
            let mut memo = Memo::of(records, &id);
            edit(cx.host, &mut memo);
            memo.save(records, &id);
            Ok(())
        }));
    }
}
