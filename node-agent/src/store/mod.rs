//! The state directory. Each record is synced before the change that it covers.

mod document;
mod identity;
pub mod journal;
pub mod ledger;
pub mod notes;

use std::{
    collections::{BTreeMap, HashSet},
    fs::{self, DirBuilder, File},
    os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt},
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
use self::{
    document::Document,
    identity::Identity,
    journal::Journal,
    ledger::Ledger,
    notes::{Handovers, Notes},
};
use crate::{
    host::atomic,
    problem::{Doing, Problem},
};

pub const DIRECTORY: &str = "/var/lib/hostconfig";
/// The directory's own lock moves away with it. This one stays.
const HOST_LOCK: &str = "/run/hostconfig/lock";

const FOLDERS: [&str; 5] = ["downloads", "ext", "originals", "revisions", "staging"];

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
    _host_lock: Option<File>,
    pub key: Key,
    salted: Sha256,
    pub ledger: Document<Ledger>,
    pub journal: Document<Journal>,
    pub assignments: Document<Assignments>,
    pub notes: Document<Notes>,
    pub handovers: Document<Handovers>,
}

impl Store {
    /// Opens this host's store, which no other agent can then do.
    pub fn open_local() -> Result<Self, Problem> {
        let path = Path::new(HOST_LOCK);
        let parent = path.parent().unwrap_or(path);
        DirBuilder::new().recursive(true).mode(0o711).create(parent).doing("create", parent)?;
        let file = File::options().append(true).create(true).mode(0o600).open(path);
        let lock = locked(file.doing("open", path)?, DIRECTORY.as_ref())?;
        Ok(Self { _host_lock: Some(lock), ..Self::open(DIRECTORY.as_ref(), &Machine::local())? })
    }
    /// Opens the store as the host's one writer. What can't be read is left exactly as it is.
    pub fn open(directory: &Path, machine: &Machine) -> Result<Self, Problem> {
        make_private(directory)?;
        let lock = locked(File::open(directory).doing("open", directory)?, directory)?;
        if Identity::load(directory)?.is_some_and(|identity| !identity.machine.is(machine)) {
            identity::disown(directory)?;
        }
        let mut store = Self::peek(directory, machine)?;
        store.lock = Some(lock);
        for name in FOLDERS {
            make_private(&directory.join(name))?;
        }
        atomic::empty(&store.staging());
        atomic::empty(&store.downloads());
        if Identity::load(directory)?.is_none() {
            // The identity goes last: once it is there, a missing document is damage.
            store.save()?;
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
            _host_lock: None,
            salted: Sha256::new_with_prefix(key.fingerprint(b"digest")),
            key,
            ledger: Document::open(directory.join("ledger.json"), exists)?,
            journal: Document::open(directory.join("journal.json"), exists)?,
            assignments: Document::open(directory.join("assignments.json"), exists)?,
            notes: Document::open_optional(directory.join("ext/notes.json"), exists)?,
            handovers: Document::open_optional(directory.join("ext/handovers.json"), exists)?,
        })
    }

    pub fn is_writable(&self) -> bool {
        self.lock.is_some()
    }

    /// Fails if the directory is not the one that was opened. Nothing may be changed then.
    pub fn expect_in_place(&self) -> Result<(), Problem> {
        let Some(lock) = &self.lock else { return Ok(()) };
        let inode =
            |found: std::io::Result<fs::Metadata>| found.ok().map(|it| (it.dev(), it.ino()));
        let what = if inode(fs::metadata(&self.directory)) != inode(lock.metadata()) {
            "moved, replaced or deleted"
        } else if !self.identity_file().exists() {
            "emptied"
        } else {
            return Ok(());
        };
        let message = format!(
            "{} has been {what} under the running agent, so nothing is changed on this host. Put it back, or restart \
the agent to go on with what is there now; without the records, run-once scripts run again, and Revert has no originals.",
            self.directory.display()
        );
        Err(Problem::new(Reason::StateDamaged, message).hopeless())
    }

    /// Makes again the folders that someone has tidied away.
    pub fn make_folders(&self) -> Result<(), Problem> {
        self.expect_in_place()?;
        FOLDERS.iter().try_for_each(|name| make_private(&self.directory.join(name)))
    }

    /// It is there for as long as the directory is whole.
    pub fn identity_file(&self) -> PathBuf {
        self.directory.join(identity::FILE)
    }

    pub fn sync(&mut self) -> Result<(), Problem> {
        if self.is_writable() { self.expect_in_place().and_then(|()| self.save()) } else { Ok(()) }
    }

    /// A handover is kept before the ledger lets go of it, and a note follows the record that it is about.
    fn save(&mut self) -> Result<(), Problem> {
        self.handovers.save()?;
        self.ledger.save()?;
        self.journal.save()?;
        self.notes.save()?;
        self.assignments.save()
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
        self.expect_in_place()?;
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
        self.notes.edit().forget_unused(&self.ledger, &self.journal);
        if !self.is_writable() || self.sync().is_err() {
            return;
        }
        // Only now: until the ledger that ends a handover is on disk, that may still be needed.
        let open = |config: &str, step: &ledger::UndoStep| {
            step.restores && self.ledger.awaits_heir(config, &step.id)
        };
        self.handovers.edit().retain(|config, steps| steps.iter().any(|step| open(config, step)));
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

fn locked(file: File, directory: &Path) -> Result<File, Problem> {
    let message = format!(
        "another hostconfig-agent is managing this host (it has locked {}). Stop it first, or use --audit.",
        directory.display()
    );
    file.try_lock().map(|()| file).map_err(|_| Problem::new(Reason::StateLocked, message))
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
