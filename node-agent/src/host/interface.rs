//! All that the engine can ask of a host. Whatever may take long is a future, and dropping that
//! future ends the work.

use std::{
    io,
    path::{Path, PathBuf},
    sync::Arc,
};

use futures::future::LocalBoxFuture;
use hostconfig_crds::{host_state::HostChange, reference::Kind};

use super::{
    archives::Listing,
    command::{Command, Finished, Progress, User},
    files::{Entry, FileChange, Found, NotPlaced, Remote, Xattrs},
    packages::PackageManager,
    units::{Operation, ServiceDetails, Unit},
};
use crate::model::{
    facts::Facts,
    names::{NameQuery, Names},
    problem::Problem,
    time::Now,
};

pub type Later<'a, T> = LocalBoxFuture<'a, T>;
pub type LaterResult<'a, T> = Later<'a, Result<T, Problem>>;

/// Looking. Audit gets no more than this.
pub trait Host {
    fn now(&self) -> Now;
    fn boot_id(&self) -> &str;
    fn facts(&self) -> Facts;
    fn names(&self, query: &NameQuery) -> Names;

    /// The entry itself, reached through root's links only.
    fn find(&self, path: &Path) -> io::Result<Option<Found>>;
    /// The same for many, in fewer calls: each that is a regular file with just this content.
    fn find_holding(&self, all: &[(&Path, &[u8])]) -> Vec<Option<Found>>;
    /// The start of such an entry. Of a kernel setting, the value that would set it again.
    fn content(&self, path: &Path, limit: u64) -> io::Result<Vec<u8>>;
    /// Of all of that content.
    fn sha256<'a>(&'a self, path: &'a Path) -> Later<'a, io::Result<String>>;
    /// The extended attributes that such an entry needs in order to be made again.
    fn xattrs(&self, _: &Path) -> Xattrs {
        Xattrs::new()
    }
    /// Whether another program has the file open for writing.
    fn is_being_written(&self, path: &Path) -> bool;
    /// What the path leads to, through any link.
    fn stat(&self, path: &Path) -> Option<Found>;
    /// The start of what the path leads to. A pipe there is not waited on.
    fn read(&self, path: &Path, limit: u64) -> io::Result<Vec<u8>>;
    /// Nothing where it can't be listed.
    fn list(&self, directory: &Path) -> Box<dyn Iterator<Item = PathBuf>>;
    /// The path without links, if it exists.
    fn resolve(&self, path: &Path) -> Option<PathBuf>;
    /// Whether the directory underneath any mounts at this path is immutable. Nothing where there is
    /// no such directory, or where it can't have that attribute.
    fn is_mount_point_locked(&self, _: &Path) -> Option<bool> {
        None
    }

    fn user<'a>(&'a self, name: &'a str) -> LaterResult<'a, User>;
    fn uid<'a>(&'a self, name: &'a str) -> LaterResult<'a, u32>;
    fn gid<'a>(&'a self, name: &'a str) -> LaterResult<'a, u32>;
    /// Has the local account files read again, and with `all` the directory service asked again.
    fn forget_accounts(&self, all: bool);

    /// Loads the unit if need be, and follows aliases.
    fn unit<'a>(&'a self, name: &'a str) -> LaterResult<'a, Unit>;
    fn details<'a>(&'a self, unit: &'a Unit) -> LaterResult<'a, ServiceDetails>;
    fn unit_file_state<'a>(&'a self, unit: &'a Unit) -> LaterResult<'a, String>;
    fn unit_names(&self) -> LaterResult<'_, Vec<String>>;
    /// Whether the host is shutting down. Nothing where systemd can't be asked.
    fn is_stopping(&self) -> Later<'_, Option<bool>>;

    fn packages(&self) -> Result<&dyn PackageManager, Problem>;
    /// Runs a command that ends soon, and that need not outlive the agent.
    fn run<'a>(&'a self, command: Command<'a>) -> LaterResult<'a, Finished>;
    /// Has `command` judge a private copy of the file as `change` would leave it, with this content.
    fn validate<'a>(
        &'a self,
        change: &'a FileChange,
        content: &'a [u8],
        command: &'a str,
    ) -> LaterResult<'a, ()>;
    /// What the container runtime at `socket` would tell kubelet.
    fn runtime_status<'a>(
        &'a self,
        socket: &'a str,
    ) -> Later<'a, Result<Vec<RuntimeCondition>, String>>;

    /// Does a long calculation away from the engine's thread, where the host has another.
    fn compute(&self, work: Box<dyn FnOnce() + Send>) -> Later<'_, ()> {
        Box::pin(async { work() })
    }

    fn is_file(&self, path: &Path) -> bool {
        self.stat(path).is_some_and(|found| found.entry == Entry::File)
    }

    fn is_link(&self, path: &Path) -> bool {
        self.find(path).ok().flatten().is_some_and(|found| matches!(found.entry, Entry::Symlink(_)))
    }

    /// A small file of the host's own.
    fn text(&self, path: &Path) -> io::Result<String> {
        Ok(encoding_rs::UTF_8.decode(&self.read(path, 16 << 20)?).0.into_owned())
    }

    /// Who else is installing packages, or refreshing the index.
    fn package_lock_holder(&self) -> Option<String> {
        self.packages().ok()?.lock_holder()
    }
}

/// Changing.
pub trait HostMut: Host {
    /// For one batch, of `size` changes of one kind.
    fn staging(&self, kind: Kind, size: usize) -> Box<dyn Staging>;
    /// To a name that ends in `suffix`. It gives the file's SHA-256.
    fn download(&self, remote: &Remote, suffix: &str) -> Box<dyn Transfer>;
    /// To a directory, where each file's content is named by its SHA-256.
    fn unpack(&self, archive: &Remote, strip: usize) -> Box<dyn Transfer<Arc<Listing>>>;
    /// One plain write, as the kernel's settings take.
    fn write_setting(&self, path: &Path, value: &str) -> io::Result<()>;
    fn remove_link(&self, path: &Path) -> Result<(), Problem>;
    /// Does nothing where [`Host::is_mount_point_locked`] has no answer.
    fn lock_mount_point(&self, _: &Path, _is_locked: bool) -> io::Result<()> {
        Ok(())
    }

    /// Starts, stops and reloads are only queued.
    fn operate<'a>(&'a self, operation: Operation, unit: &'a str) -> LaterResult<'a, ()>;
    fn daemon_reload(&self) -> LaterResult<'_, ()>;
    /// Lets systemd forget a unit that we have started and seen through.
    fn release_unit<'a>(&'a self, unit: &'a str) -> Later<'a, ()>;
    fn reboot(&self) -> LaterResult<'_, ()>;

    fn poll_job<'a>(&'a self, job: &'a str) -> Later<'a, Progress>;
    /// Asks for the job to end, with all its children.
    fn stop_job<'a>(&'a self, job: &'a str) -> Later<'a, ()>;
    /// Deletes the only proof of how it ended.
    fn forget_job(&self, job: &str);

    /// Starts the guard, now and at each boot, if that leaves this many bytes for a checkpoint.
    fn arm_guard(&self, checkpoint_bytes: u64) -> LaterResult<'_, ()>;

    /// Leaves no trace of it. Where there is none, this asks nothing of systemd.
    fn disarm_guard(&self) -> LaterResult<'_, ()>;

    /// Writes a line to the agent's log.
    fn log(&self, line: &str) {
        tracing::info!("{line}");
    }
    /// To the host's own journal.
    fn log_change(&self, change: &HostChange);
    /// For root alone. The oldest make room.
    fn keep_output(&self, path: &Path, output: &str) -> Result<(), Problem>;
}

/// What a batch makes ready where the host doesn't see it. Dropping it removes all that is unused.
pub trait Staging {
    /// Does in one go what staging and placing these would do one by one. They are staged next, in order.
    fn foresee<'a>(&'a mut self, _: &'a [&FileChange]) -> LaterResult<'a, ()> {
        Box::pin(async { Ok(()) })
    }
    /// Writes and validates the new entry. `download` is where remote content has been fetched to,
    /// with its SHA-256.
    fn stage_file<'a>(
        &'a mut self,
        change: &'a FileChange,
        download: Option<(PathBuf, String)>,
    ) -> LaterResult<'a, PathBuf>;
    /// Copies a file for Revert, and gives its SHA-256.
    fn keep_original<'a>(&'a mut self, path: &'a Path) -> LaterResult<'a, String>;
    /// Gives the name of a job that will outlive the agent.
    fn stage_job(&mut self, purpose: &str, command: &Command<'_>) -> Result<String, Problem>;
    /// Puts all of the above on disk.
    fn flush(&mut self) -> Result<(), Problem>;

    /// The records now name its jobs, so those stay until they are forgotten.
    fn mark_recorded(&mut self);
    /// Unless another program has changed the path since it was looked at.
    fn place<'a>(
        &'a mut self,
        change: &'a FileChange,
        staged: &'a Path,
    ) -> Later<'a, Result<(), NotPlaced>>;
    fn start_job<'a>(&'a mut self, job: &'a str) -> LaterResult<'a, ()>;
}

/// A download. Dropping it cancels the transfer, and deletes the file.
pub trait Transfer<T = String> {
    fn path(&self) -> &Path;
    /// Nothing until it has ended.
    fn poll(&mut self) -> Option<Result<T, Problem>>;
}

pub struct RuntimeCondition {
    /// Such as `RuntimeReady`.
    pub kind: String,
    pub holds: bool,
    pub message: String,
}
