//! The state directory on a real disk, and its locks.

use std::{
    collections::BTreeMap,
    fs::{self, DirBuilder, File},
    io,
    os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt},
    path::{Path, PathBuf},
};

use hostconfig_crds::reason::Reason;
use rustix::{
    fs::{major, minor},
    process::Pid,
};

use super::{disk::Disk, layout::REVISIONS};
use crate::{
    host::local::atomic::{self, make_private},
    model::{
        Doing, Problem,
        places::{DOWNLOADS, GUARD_UNIT, ORIGINALS, STAGING, STATE_DIRECTORY},
    },
};

/// The lock on the state directory moves away with that directory, so the agent holds this lock too.
const HOST_LOCK: &str = "/run/hostconfig/lock";
const FOLDERS: [&str; 4] = [DOWNLOADS, ORIGINALS, REVISIONS, STAGING];

pub struct Directory {
    path: PathBuf,
    /// `None` if the directory is only read.
    lock: Option<Lock>,
    _host_lock: Option<Lock>,
    /// Contents by file name, which are read in place of the files on disk.
    overlay: BTreeMap<&'static str, Vec<u8>>,
}

struct Lock(File);

/// Closing the file is not enough. A child process that has not called exec yet would keep the lock.
impl Drop for Lock {
    fn drop(&mut self) {
        let _ = self.0.unlock();
    }
}

impl Directory {
    pub fn for_reading(path: &Path) -> Self {
        Self { path: path.to_owned(), lock: None, _host_lock: None, overlay: BTreeMap::new() }
    }

    pub fn with_overlay(self, overlay: BTreeMap<&'static str, Vec<u8>>) -> Self {
        Self { overlay, ..self }
    }

    pub fn locked(path: &Path) -> Result<Self, Problem> {
        make_private(path)?;
        let lock = lock(File::open(path).doing("open", path)?, path)?;
        Ok(Self { lock: Some(lock), ..Self::for_reading(path) })
    }

    /// Locks this host's state directory, so that no other agent can open it.
    pub fn of_this_host() -> Result<Self, Problem> {
        let path = Path::new(HOST_LOCK);
        let parent = path.parent().unwrap_or(path);
        DirBuilder::new().recursive(true).mode(0o711).create(parent).doing("create", parent)?;
        let file = File::options().append(true).create(true).mode(0o600).open(path);
        let host_lock = lock(file.doing("open", path)?, STATE_DIRECTORY.as_ref())?;
        Ok(Self { _host_lock: Some(host_lock), ..Self::locked(STATE_DIRECTORY.as_ref())? })
    }
}

impl Disk for Directory {
    fn path(&self, name: &str) -> PathBuf {
        self.path.join(name)
    }

    fn read(&self, name: &str) -> io::Result<Vec<u8>> {
        self.overlay.get(name).cloned().map_or_else(|| fs::read(self.path(name)), Ok)
    }

    fn replace(&self, name: &str, bytes: &[u8]) -> Result<(), Problem> {
        let path = self.path(name);
        make_private(path.parent().unwrap_or(&self.path))?;
        atomic::replace_private(&path, bytes).doing("write", path)
    }

    fn keep_only(&self, folder: &str, is_wanted: &dyn Fn(&str) -> bool) {
        for entry in fs::read_dir(self.path(folder)).into_iter().flatten().flatten() {
            if !is_wanted(&entry.file_name().to_string_lossy()) {
                // The next collection of garbage tries again if this fails.
                let _ = remove_all(&entry.path());
            }
        }
    }

    fn make_folders(&self) -> Result<(), Problem> {
        atomic::make_all_private(FOLDERS.map(|name| self.path(name)).iter().map(PathBuf::as_path))
    }

    fn expect_in_place(&self, files: &[&str]) -> Result<(), Problem> {
        let Some(lock) = &self.lock else { return Ok(()) };
        let inode = |found: io::Result<fs::Metadata>| found.ok().map(|it| (it.dev(), it.ino()));
        let what = if inode(fs::metadata(&self.path)) != inode(lock.0.metadata()) {
            "moved, replaced or deleted".to_owned()
        } else if let Some(missing) = files.iter().find(|name| !self.path(name).exists()) {
            format!("stripped of {missing}")
        } else {
            return Ok(());
        };
        let cause = format!(
            "{} has been {what} under the running agent, so nothing is changed on this host",
            self.path.display()
        );
        let advice = "Put it back, or restart the agent to go on with what is there now; without the records, \
                      run-once scripts run again, and Revert has no originals.";
        Err(Problem::new(Reason::StateDamaged, cause).advise(advice).permanent())
    }
}

/// Removes a file, or a folder with all that is in it, if it exists.
pub fn remove_all(path: &Path) -> Result<(), Problem> {
    match path.symlink_metadata() {
        Ok(found) if found.is_dir() => fs::remove_dir_all(path).doing("remove", path),
        Ok(_) => fs::remove_file(path).doing("remove", path),
        Err(_) => Ok(()),
    }
}

/// Finds the process that has this host's store open. This reads /proc/locks, because trying the lock could
/// keep an agent out.
pub fn lock_holder() -> Option<Pid> {
    let file = fs::metadata(HOST_LOCK).ok()?;
    let place = format!("{:02x}:{:02x}:{}", major(file.dev()), minor(file.dev()), file.ino());
    fs::read_to_string("/proc/locks").ok()?.lines().find_map(|line| {
        match Vec::from_iter(line.split_whitespace())[..] {
            [_, "FLOCK", _, _, holder, locked, ..] if locked == place => {
                Pid::from_raw(holder.parse().ok().filter(|id| *id > 1)?)
            }
            _ => None,
        }
    })
}

fn lock(file: File, directory: &Path) -> Result<Lock, Problem> {
    if file.try_lock().is_ok() {
        return Ok(Lock(file));
    }
    let cause = format!(
        "another hostconfig-agent is managing this host (it has locked {})",
        directory.display()
    );
    Err(Problem::new(Reason::StateLocked, cause).advise(format!(
        "Stop it first, or use --audit. If it is {GUARD_UNIT}, it is rolling a change back, and ends by itself."
    )))
}
