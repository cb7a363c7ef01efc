//! The state directory on a real disk, and its locks.

use std::{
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

use super::disk::Disk;
use crate::{
    host::local::atomic::{self, make_private},
    model::{
        places::{DOWNLOADS, GUARD_UNIT, STAGING, STATE_DIRECTORY},
        problem::{Doing, Problem},
    },
};

/// The directory's own lock moves away with it. This one stays.
const HOST_LOCK: &str = "/run/hostconfig/lock";
const FOLDERS: [&str; 5] = [DOWNLOADS, "ext", "originals", "revisions", STAGING];

pub struct Directory {
    path: PathBuf,
    /// Absent where it is only read.
    lock: Option<File>,
    _host_lock: Option<File>,
}

impl Directory {
    pub fn for_reading(path: &Path) -> Self {
        Self { path: path.to_owned(), lock: None, _host_lock: None }
    }

    pub fn locked(path: &Path) -> Result<Self, Problem> {
        make_private(path)?;
        let lock = lock(File::open(path).doing("open", path)?, path)?;
        Ok(Self { lock: Some(lock), ..Self::for_reading(path) })
    }

    /// This host's, which no other agent can then open.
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
        fs::read(self.path(name))
    }

    fn replace(&self, name: &str, bytes: &[u8]) -> Result<(), Problem> {
        let path = self.path(name);
        make_private(path.parent().unwrap_or(&self.path))?;
        atomic::replace_private(&path, bytes).doing("write", path)
    }

    fn keep_only(&self, folder: &str, is_wanted: &dyn Fn(&str) -> bool) {
        for entry in fs::read_dir(self.path(folder)).into_iter().flatten().flatten() {
            if !is_wanted(&entry.file_name().to_string_lossy()) {
                // What can't be removed now is tried again the next time.
                let _ = fs::remove_file(entry.path()).or_else(|_| fs::remove_dir_all(entry.path()));
            }
        }
    }

    fn make_folders(&self) -> Result<(), Problem> {
        atomic::make_all_private(FOLDERS.map(|name| self.path(name)).iter().map(PathBuf::as_path))
    }

    fn expect_in_place(&self, files: &[&str]) -> Result<(), Problem> {
        let Some(lock) = &self.lock else { return Ok(()) };
        let inode = |found: io::Result<fs::Metadata>| found.ok().map(|it| (it.dev(), it.ino()));
        let what = if inode(fs::metadata(&self.path)) != inode(lock.metadata()) {
            "moved, replaced or deleted".to_owned()
        } else if let Some(missing) = files.iter().find(|name| !self.path(name).exists()) {
            format!("stripped of {missing}")
        } else {
            return Ok(());
        };
        let message = format!(
            "{} has been {what} under the running agent, so nothing is changed on this host. Put it back, or restart \
the agent to go on with what is there now; without the records, run-once scripts run again, and Revert has no originals.",
            self.path.display()
        );
        Err(Problem::new(Reason::StateDamaged, message).permanent())
    }
}

/// The process that has this host's store open. To find out by trying the lock would keep an agent out.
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

fn lock(file: File, directory: &Path) -> Result<File, Problem> {
    let message = format!(
        "another hostconfig-agent is managing this host (it has locked {}). Stop it first, or use --audit. If it is {GUARD_UNIT}, it is rolling a change back, and ends by itself.",
        directory.display()
    );
    file.try_lock().map(|()| file).map_err(|_| Problem::new(Reason::StateLocked, message))
}
