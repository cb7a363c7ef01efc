//! The records and the revisions, on whatever disk.

use std::{cell::RefCell, path::PathBuf};

use hostconfig_crds::{reference::Kind, seal::Key};
use serde_json::value::RawValue;

use super::{by_kind, disk::Disk, document::Document, envelope, identity};
use crate::model::{places::FIRST_KINDS, problem::Problem, records::Records};

pub struct Store {
    pub key: Key,
    pub records: RefCell<Records>,
    pub(super) disk: Box<dyn Disk>,
    pub(super) is_writable: bool,
    documents: RefCell<Documents>,
}

struct Documents {
    trials: Document,
    history: Document,
    memos: Document,
    handovers: Document,
    superseded: Document,
    ledger: Document,
    journal: Document,
    notes: Document,
    assignments: Document,
}

impl Store {
    /// With nothing in it, and nothing written yet.
    pub fn empty(disk: Box<dyn Disk>, key: Key) -> Self {
        let later = Kind::RECORDED.iter().copied().filter(|kind| !FIRST_KINDS.contains(kind));
        Self::keeping_apart(&later.collect::<Vec<_>>(), disk, key)
    }

    pub(super) fn keeping_apart(kinds: &[Kind], disk: Box<dyn Disk>, key: Key) -> Self {
        let documents = Documents {
            trials: trials_document(),
            history: Document::new("ext/history.json", &[], &[]),
            memos: Document::new("ext/memos.json", &[], &[]),
            handovers: Document::new("ext/handovers.json", by_kind::HANDOVERS, kinds),
            superseded: Document::new("ext/superseded.json", by_kind::SUPERSEDED, kinds),
            ledger: Document::new("ledger.json", by_kind::LEDGER, kinds),
            journal: Document::new("journal.json", by_kind::JOURNAL, kinds),
            notes: Document::new("ext/notes.json", by_kind::NOTES, kinds),
            assignments: Document::new("assignments.json", &[], &[]),
        };
        let mut records = Records::new(&key);
        (records.ledger.edited, records.journal.edited, records.assignments.edited) =
            (true, true, true);
        Self { key, records: records.into(), disk, is_writable: true, documents: documents.into() }
    }

    /// What can't be read is left exactly as it is.
    pub fn load(mut self) -> Result<Self, Problem> {
        let (disk, documents, records) =
            (&*self.disk, self.documents.get_mut(), self.records.get_mut());
        records.ledger = documents.ledger.load(disk)?;
        records.journal = documents.journal.load(disk)?;
        records.assignments = documents.assignments.load(disk)?;
        records.notes = documents.notes.load(disk)?;
        records.handovers = documents.handovers.load(disk)?;
        records.superseded = documents.superseded.load(disk)?;
        records.memos = documents.memos.load(disk)?;
        records.trials = documents.trials.load(disk)?;
        // Nothing is decided by it.
        records.history = documents.history.load(disk).unwrap_or_default();
        Ok(self)
    }

    pub fn is_writable(&self) -> bool {
        self.is_writable
    }

    pub fn make_folders(&self) -> Result<(), Problem> {
        self.expect_whole().and_then(|()| self.disk.make_folders())
    }

    /// A document that is put back late would replace what was written meanwhile.
    fn expect_whole(&self) -> Result<(), Problem> {
        let Documents {
            trials,
            history: _,
            memos,
            handovers,
            superseded,
            ledger,
            journal,
            notes,
            assignments,
        } = &*self.documents.borrow();
        let documents = [ledger, journal, assignments, trials, memos, handovers, superseded, notes];
        let files = documents.into_iter().flat_map(Document::files);
        self.disk.expect_in_place(&Vec::from_iter([identity::FILE].into_iter().chain(files)))
    }

    /// It is there for as long as the directory is whole.
    pub fn identity_file(&self) -> PathBuf {
        self.disk.path(identity::FILE)
    }

    /// What to say of a ledger that is whole, but that a kind can't read.
    pub fn ledger_not_understood(&self) -> Problem {
        envelope::damaged(&self.disk.path("ledger.json"), "its content is not understood")
    }

    pub fn sync(&self) -> Result<(), Problem> {
        if self.is_writable { self.expect_whole().and_then(|()| self.save()) } else { Ok(()) }
    }

    /// A checkpoint and what the ledger lets go of are kept first, and a note follows the record that it is about.
    pub(super) fn save(&self) -> Result<(), Problem> {
        let (mut documents, mut records) = (self.documents.borrow_mut(), self.records.borrow_mut());
        let disk = &*self.disk;
        documents.trials.save(disk, &mut records.trials)?;
        documents.memos.save(disk, &mut records.memos)?;
        documents.handovers.save(disk, &mut records.handovers)?;
        documents.superseded.save(disk, &mut records.superseded)?;
        documents.ledger.save(disk, &mut records.ledger)?;
        documents.journal.save(disk, &mut records.journal)?;
        documents.notes.save(disk, &mut records.notes)?;
        documents.assignments.save(disk, &mut records.assignments)?;
        // A full disk must hold up no repair that needs no record. This is tried again with the next sync.
        let _ = documents.history.save(disk, &mut records.history);
        Ok(())
    }

    pub fn save_revision(&self, name: &str, data: &RawValue) -> Result<(), Problem> {
        self.expect_whole()?;
        if self.load_revision(name).is_some_and(|stored| stored.get() == data.get()) {
            return Ok(());
        }
        envelope::write(
            &*self.disk,
            &format!("revisions/{}", revision_file(name)),
            data,
            &envelope::sha256(data),
        )
    }

    /// A revision can be fetched again, so a damaged one is merely missing.
    pub fn load_revision(&self, name: &str) -> Option<Box<RawValue>> {
        let found = envelope::read(&*self.disk, &format!("revisions/{}", revision_file(name)));
        found.ok()?.map(|(data, _)| data)
    }

    pub(super) fn has_unknown_records(&self) -> bool {
        let documents = self.documents.borrow();
        documents.ledger.has_unknown_records() || documents.trials.has_unknown_records()
    }
}

/// No release without it reads it, so it has the records of every kind.
pub(super) fn trials_document() -> Document {
    Document::new("ext/trials.json", by_kind::TRIALS, &[])
}

pub(super) fn revision_file(name: &str) -> String {
    name.replace('/', "_") + ".json"
}
