//! Opens a state directory, which may be new, of an earlier format, or another machine's.

use std::path::{Path, PathBuf};

use hostconfig_crds::seal::Key;

use super::{
    directory::{Directory, remove_all},
    disk::Disk,
    document::Documents,
    identity::{self, Identity, Machine},
    layout, migrate,
    saving::Store,
};
use crate::{
    host::local::guard,
    model::{
        Problem, Tracked, Trials,
        places::{DOWNLOADS, STAGING},
    },
};

impl Store {
    /// Opens this host's store for writing, and locks other agents out of it.
    pub fn open_local() -> Result<Self, Problem> {
        Self::open(Directory::of_this_host()?, &Machine::local(), &guard::installed_programs())
    }

    pub(super) fn open(
        directory: Directory,
        machine: &Machine,
        guard_programs: &[PathBuf],
    ) -> Result<Self, Problem> {
        let path = &directory.path("");
        if Identity::load(&directory)?.is_some_and(|identity| !identity.machine.is(machine)) {
            identity::disown(path)?;
        }
        if migrate::is_due(&directory)? {
            // A directory whose converted records can't be loaded is left as it is.
            Self::peek(path, machine)?;
        }
        migrate::run(&directory, guard_programs)?;
        let (store, has_identity) = Self::read(directory, machine)?;
        store.disk.make_folders()?;
        [STAGING, DOWNLOADS].iter().for_each(|folder| store.disk.keep_only(folder, &|_| false));
        if !has_identity {
            remove_all(&path.join(layout::MIGRATING))?;
            // The identity is written last, because from then on a missing document counts as damage.
            store.save()?;
            Identity::create(&*store.disk, machine, &store.key)?;
        }
        Ok(store)
    }

    /// Opens the store for reading only. An earlier format is converted in memory.
    pub fn peek(directory: &Path, machine: &Machine) -> Result<Self, Problem> {
        let (mut store, _) = Self::read(Directory::for_reading(directory), machine)?;
        store.is_writable = false;
        Ok(store)
    }

    /// Reads only the trials, which is cheap enough for the guard to do every second.
    pub fn peek_trials(directory: &Path) -> Result<Tracked<Trials>, Problem> {
        let directory = migrate::as_migrated(Directory::for_reading(directory))?;
        Documents::default().load(&directory, layout::TRIALS)
    }

    /// Also returns whether the directory has this machine's identity. Without that, the store is empty.
    fn read(directory: Directory, machine: &Machine) -> Result<(Self, bool), Problem> {
        match Identity::load(&directory)? {
            Some(identity) if identity.machine.is(machine) => {
                let key = identity.key(&directory)?;
                let directory = migrate::as_migrated(directory)?;
                return Ok((Self::empty(Box::new(directory), key).load()?, true));
            }
            Some(_) => {}
            None => identity::expect_unused(&directory)?,
        }
        Ok((Self::empty(Box::new(directory), Key::generate()), false))
    }
}
