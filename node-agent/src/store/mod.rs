//! The state directory. Each record is synced before the change that it covers.

mod document;
mod identity;
pub mod journal;
pub mod ledger;

use std::{
    collections::{BTreeMap, HashSet},
    fs::{self, DirBuilder, File},
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
};

use hostconfig_crds::{
    host_state::{Assignment, HostStateSpec},
    reason::Reason,
    seal::Key,
};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use sha2::{Digest, Sha256};

pub use self::identity::Machine;
use self::{document::Document, identity::Identity, journal::Journal, ledger::Ledger};
use crate::{
    host::atomic,
    problem::{Doing, Problem},
};

pub const DIRECTORY: &str = "/var/lib/hostconfig";

/// What lets the agent go on with the API server down.
#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Assignments {
    /// The latest, without the drain: a grant is never trusted from disk.
    pub orders: HostStateSpec,
    /// What is being enforced, which is older while a config waits for a drain.
    pub in_force: BTreeMap<String, Assignment>,
}

pub struct Store {
    directory: PathBuf,
    /// Absent where the store is only read.
    lock: Option<File>,
    pub key: Key,
    salted: Sha256,
    pub ledger: Document<Ledger>,
    pub journal: Document<Journal>,
    pub assignments: Document<Assignments>,
}

impl Store {
    /// Opens the store as the host's one writer. What can't be read is left exactly as it is.
    pub fn open(directory: &Path, machine: &Machine) -> Result<Self, Problem> {
        make_private(directory)?;
        let lock = File::open(directory).doing("open", directory)?;
        if lock.try_lock().is_err() {
            let message = format!(
                "another hostconfig-agent is managing this host (it has locked {}). Stop it first, or use --audit.",
                directory.display()
            );
            return Err(Problem::new(Reason::StateLocked, message));
        }
        if Identity::load(directory)?.is_some_and(|identity| !identity.machine.is(machine)) {
            identity::disown(directory)?;
        }
        let mut store = Self::peek(directory, machine)?;
        store.lock = Some(lock);
        for name in ["downloads", "originals", "revisions", "staging"] {
            make_private(&directory.join(name))?;
        }
        atomic::empty(&store.staging());
        atomic::empty(&store.downloads());
        if Identity::load(directory)?.is_none() {
            // The identity goes last: once it is there, a missing document is damage.
            store.sync()?;
            Identity::create(directory, machine, &store.key)?;
        }
        Ok(store)
    }

    /// Reads the store, and never writes it.
    pub fn peek(directory: &Path, machine: &Machine) -> Result<Self, Problem> {
        let identity = Identity::load(directory)?;
        if identity.is_none() {
            identity::expect_unused(directory)?;
        }
        let key = identity
            .filter(|identity| identity.machine.is(machine))
            .map(|identity| identity.key(directory))
            .transpose()?;
        let exists = key.is_some();
        let key = key.unwrap_or_else(Key::generate);
        Ok(Self {
            directory: directory.to_owned(),
            lock: None,
            salted: Sha256::new_with_prefix(key.fingerprint(b"digest")),
            key,
            ledger: Document::open(directory.join("ledger.json"), exists)?,
            journal: Document::open(directory.join("journal.json"), exists)?,
            assignments: Document::open(directory.join("assignments.json"), exists)?,
        })
    }

    pub fn is_writable(&self) -> bool {
        self.lock.is_some()
    }

    pub fn sync(&mut self) -> Result<(), Problem> {
        if self.is_writable() {
            self.ledger.save()?;
            self.journal.save()?;
            self.assignments.save()?;
        }
        Ok(())
    }

    /// Salted with the node's key, so that a stored digest gives no way to guess a secret.
    pub fn digest(&self, value: &impl Serialize) -> String {
        self.digest_with(value, &[])
    }

    /// For bulk, which is slow to write as JSON.
    pub fn digest_with(&self, value: &impl Serialize, bytes: &[u8]) -> String {
        let json = serde_json::to_vec(value).expect("stored values have only string keys");
        hex::encode(&self.salted.clone().chain_update(json).chain_update(bytes).finalize()[..12])
    }

    pub fn downloads(&self) -> PathBuf {
        self.directory.join("downloads")
    }

    pub fn staging(&self) -> PathBuf {
        self.directory.join("staging")
    }

    /// Where the first content of a file is kept, by its SHA-256.
    pub fn original(&self, sha256: &str) -> PathBuf {
        self.directory.join("originals").join(sha256)
    }

    pub fn save_revision(&self, name: &str, data: &RawValue) -> Result<(), Problem> {
        let path = self.revision(name);
        if self.load_revision(name).is_some_and(|stored| stored.get() == data.get()) {
            return Ok(());
        }
        document::write(&path, data).map(drop)
    }

    /// A revision can be fetched again, so a damaged one is merely missing.
    pub fn load_revision(&self, name: &str) -> Option<Box<RawValue>> {
        document::read(&self.revision(name)).ok()?.map(|(data, _)| data)
    }

    /// Deletes the originals and revisions that nothing on disk refers to.
    pub fn collect_garbage(&mut self) {
        self.journal.edit().configs.retain(|_, records| *records != Default::default());
        if !self.is_writable() || self.sync().is_err() {
            return;
        }
        let assignments =
            self.assignments.orders.assignments.iter().chain(self.assignments.in_force.values());
        let revisions = assignments.map(|assignment| self.revision(&assignment.revision));
        let wanted: HashSet<PathBuf> = self
            .ledger
            .saved_contents()
            .map(|sha256| self.original(sha256))
            .chain(revisions)
            .collect();
        for name in ["originals", "revisions"] {
            let files = fs::read_dir(self.directory.join(name))
                .into_iter()
                .flatten()
                .flatten()
                .map(|entry| entry.path());
            files
                .filter(|file| !wanted.contains(file))
                .for_each(|file| drop(fs::remove_file(file)));
        }
    }

    fn revision(&self, name: &str) -> PathBuf {
        self.directory.join("revisions").join(name.replace('/', "_") + ".json")
    }
}

fn make_private(directory: &Path) -> Result<(), Problem> {
    if directory.is_dir() {
        return Ok(());
    }
    DirBuilder::new().recursive(true).mode(0o700).create(directory).doing("create", directory)?;
    atomic::sync_directory(directory.parent().unwrap_or(directory)).doing("sync", directory)
}

#[cfg(test)]
mod tests;
