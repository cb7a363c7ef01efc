//! Opening a state directory, which may be new, or another machine's.

use std::path::Path;

use hostconfig_crds::seal::Key;

use super::{
    directory::Directory,
    disk::Disk,
    identity::{self, Identity, Machine},
    saving::{Store, trials_document},
};
use crate::model::{
    places::{DOWNLOADS, STAGING},
    problem::Problem,
    tracked::Tracked,
    trial::Trials,
};

impl Store {
    /// Opens this host's store, which no other agent can then do.
    pub fn open_local() -> Result<Self, Problem> {
        Self::open(Directory::of_this_host()?, &Machine::local())
    }

    pub(super) fn open(directory: Directory, machine: &Machine) -> Result<Self, Problem> {
        if Identity::load(&directory)?.is_some_and(|identity| !identity.machine.is(machine)) {
            identity::disown(&directory.path(""))?;
        }
        let (store, exists) = Self::read(directory, machine)?;
        store.disk.make_folders()?;
        [STAGING, DOWNLOADS].iter().for_each(|folder| store.disk.keep_only(folder, &|_| false));
        if !exists {
            // The identity goes last: once it is there, a missing document is damage.
            store.save()?;
            Identity::create(&*store.disk, machine, &store.key)?;
        }
        Ok(store)
    }

    /// Reads the store, and never writes it.
    pub fn peek(directory: &Path, machine: &Machine) -> Result<Self, Problem> {
        let (mut store, _) = Self::read(Directory::for_reading(directory), machine)?;
        store.is_writable = false;
        Ok(store)
    }

    /// Reads only these, which is cheap enough to do often.
    pub fn peek_trials(directory: &Path) -> Result<Tracked<Trials>, Problem> {
        trials_document().load(&Directory::for_reading(directory))
    }

    /// With whether this machine has used the directory before.
    fn read(directory: Directory, machine: &Machine) -> Result<(Self, bool), Problem> {
        let identity = Identity::load(&directory)?;
        if identity.is_none() {
            identity::expect_unused(&directory)?;
        }
        let own = identity.filter(|identity| identity.machine.is(machine));
        Ok(match own.map(|identity| identity.key(&directory)).transpose()? {
            Some(key) => (Self::empty(Box::new(directory), key).load()?, true),
            None => (Self::empty(Box::new(directory), Key::generate()), false),
        })
    }
}
