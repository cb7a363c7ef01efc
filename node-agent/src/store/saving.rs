//! Loads and saves the records and the revisions, on any [`Disk`].

use std::{cell::RefCell, path::PathBuf};

use hostconfig_crds::seal::Key;
use serde_json::value::RawValue;

use super::{disk::Disk, document::Documents, envelope, layout};
use crate::model::{Problem, Records};

pub struct Store {
    pub key: Key,
    pub records: RefCell<Records>,
    pub(super) disk: Box<dyn Disk>,
    pub(super) is_writable: bool,
    documents: RefCell<Documents>,
}

impl Store {
    /// Makes a store with no records. Its first sync writes the required documents.
    pub fn empty(disk: Box<dyn Disk>, key: Key) -> Self {
        let mut records = Records::new(&key);
        (records.ledger.edited, records.journal.edited, records.assignments.edited) =
            (true, true, true);
        Self {
            key,
            records: records.into(),
            disk,
            is_writable: true,
            documents: RefCell::default(),
        }
    }

    pub fn load(mut self) -> Result<Self, Problem> {
        let (disk, documents, records) =
            (&*self.disk, self.documents.get_mut(), self.records.get_mut());
        records.ledger = documents.load(disk, layout::LEDGER)?;
        records.journal = documents.load(disk, layout::JOURNAL)?;
        records.assignments = documents.load(disk, layout::ASSIGNMENTS)?;
        records.notes = documents.load(disk, layout::NOTES)?;
        records.handovers = documents.load(disk, layout::HANDOVERS)?;
        records.superseded = documents.load(disk, layout::SUPERSEDED)?;
        records.memos = documents.load(disk, layout::MEMOS)?;
        records.trials = documents.load(disk, layout::TRIALS)?;
        // No decision depends on the history, so damage to it need not stop the agent.
        records.history = documents.load(disk, layout::HISTORY).unwrap_or_default();
        // The node's units can be found again.
        records.critical = documents.load(disk, layout::NODE).unwrap_or_default();
        Ok(self)
    }

    pub fn is_writable(&self) -> bool {
        self.is_writable
    }

    pub fn make_folders(&self) -> Result<(), Problem> {
        self.expect_whole().and_then(|()| self.disk.make_folders())
    }

    /// Fails while someone has moved a document away. If the agent went on writing, putting that
    /// document back would replace newer records.
    fn expect_whole(&self) -> Result<(), Problem> {
        let mut files = vec![layout::IDENTITY];
        files.extend(self.documents.borrow().needed_files());
        self.disk.expect_in_place(&files)
    }

    /// A file to watch in order to notice that the directory is moved or emptied.
    pub fn identity_file(&self) -> PathBuf {
        self.disk.path(layout::IDENTITY)
    }

    /// The problem to report when a kind can't parse one of its originals in the ledger.
    pub fn ledger_not_understood(&self) -> Problem {
        envelope::not_understood(&self.disk.path(layout::LEDGER))
    }

    /// Saves the edited records. The engine syncs before every change and every report, so a failure
    /// here also keeps it from acting on a memo that it could not parse.
    pub fn sync(&self) -> Result<(), Problem> {
        if let Some(id) = self.records.borrow().memos.unparsable() {
            let how = format!("its entry for {id} is not understood");
            return Err(envelope::damaged(&self.disk.path(layout::MEMOS), &how));
        }
        if self.is_writable { self.expect_whole().and_then(|()| self.save()) } else { Ok(()) }
    }

    /// The order of the writes matters after a crash. What the ledger gives up to a checkpoint, a
    /// handover or the superseded originals is saved before the ledger. A note is saved after the
    /// record that it describes.
    pub(super) fn save(&self) -> Result<(), Problem> {
        let (mut documents, mut records) = (self.documents.borrow_mut(), self.records.borrow_mut());
        let disk = &*self.disk;
        // A full disk must not block a repair for the sake of this record. The next sync tries again.
        let _ = documents.save(disk, layout::NODE, &mut records.critical);
        documents.save(disk, layout::TRIALS, &mut records.trials)?;
        documents.save(disk, layout::MEMOS, &mut records.memos)?;
        documents.save(disk, layout::HANDOVERS, &mut records.handovers)?;
        documents.save(disk, layout::SUPERSEDED, &mut records.superseded)?;
        documents.save(disk, layout::LEDGER, &mut records.ledger)?;
        documents.save(disk, layout::JOURNAL, &mut records.journal)?;
        documents.save(disk, layout::NOTES, &mut records.notes)?;
        documents.save(disk, layout::ASSIGNMENTS, &mut records.assignments)?;
        // A full disk must not block a repair that needs no other record. The next sync tries again.
        let _ = documents.save(disk, layout::HISTORY, &mut records.history);
        Ok(())
    }

    pub fn save_revision(&self, name: &str, data: &RawValue) -> Result<(), Problem> {
        self.expect_whole()?;
        if self.load_revision(name).is_some_and(|stored| stored.get() == data.get()) {
            return Ok(());
        }
        envelope::write(&*self.disk, &revision_path(name), data)
    }

    /// A revision can be fetched again, so a damaged one counts as missing. A revision's content is
    /// the same in every format of the directory.
    pub fn load_revision(&self, name: &str) -> Option<Box<RawValue>> {
        Some(envelope::read(&*self.disk, &revision_path(name)).ok()??.data)
    }
}

pub(super) fn revision_file(name: &str) -> String {
    name.replace('/', "_") + ".json"
}

fn revision_path(name: &str) -> String {
    format!("{}/{}", layout::REVISIONS, revision_file(name))
}
