//! All that the engine can ask of a host. Slow work is a future, and dropping the future ends the work.

use std::{
    io,
    net::IpAddr,
    path::{Path, PathBuf},
    sync::Arc,
};

use hostconfig_crds::host_state::HostChange;

use super::{
    archives::Listing,
    command::{Command, Finished, Later, LaterResult, Progress, User},
    files::{Entry, FileChange, Found, NotPlaced, Remote, Xattrs},
    packages::PackageManager,
    units::{Operation, ServiceDetails, Unit},
};
use crate::model::{Facts, NameQuery, Names, Now, Problem};

const MAX_TEXT_BYTES: u64 = 16 << 20;

/// Read-only access to the host. An audit gets only this trait.
pub trait Host {
    fn now(&self) -> Now;
    fn boot_id(&self) -> &str;
    fn facts(&self) -> Facts;
    fn names(&self, query: &NameQuery) -> Names;

    /// Describes the entry at the path, without following it. Of its parents, only root's links are followed.
    fn find(&self, path: &Path) -> io::Result<Option<Found>>;
    /// Like [`Self::find`] for many paths. A result is `None` unless it is a regular file with exactly that
    /// content.
    fn find_holding(&self, all: &[(&Path, &[u8])]) -> Vec<Option<Found>>;
    /// Reads the start of the file that [`Self::find`] finds. A kernel setting reads as the value that would
    /// set it.
    fn content(&self, path: &Path, limit: u64) -> io::Result<Vec<u8>>;
    /// Hashes the whole of [`Self::content`].
    fn sha256<'a>(&'a self, path: &'a Path) -> Later<'a, io::Result<String>>;
    /// The extended attributes that are needed to create the entry again.
    fn xattrs(&self, _: &Path) -> Xattrs {
        Xattrs::new()
    }
    /// When the file's content was last written.
    fn modified(&self, _: &Path) -> Option<jiff::Timestamp> {
        None
    }
    /// How many bytes can still be written to the file system that holds the path.
    fn free_bytes(&self, _: &Path) -> Option<u64> {
        None
    }
    /// Whether another program has the file open for writing.
    fn is_being_written(&self, path: &Path) -> bool;
    /// Describes what the path leads to, through any link.
    fn stat(&self, path: &Path) -> Option<Found>;
    /// Reads the start of what the path leads to, through any link. The read never blocks on a pipe.
    fn read(&self, path: &Path, limit: u64) -> io::Result<Vec<u8>>;
    /// A directory that can't be listed counts as empty.
    fn list(&self, directory: &Path) -> Box<dyn Iterator<Item = PathBuf>>;
    fn resolve(&self, path: &Path) -> Option<PathBuf>;
    /// Whether the directory underneath any mounts at this path is immutable. Returns `None` if there is no
    /// such directory, or if it can't have that attribute.
    fn is_mount_point_locked(&self, _: &Path) -> Option<bool> {
        None
    }

    fn user<'a>(&'a self, name: &'a str) -> LaterResult<'a, User>;
    fn uid<'a>(&'a self, name: &'a str) -> LaterResult<'a, u32>;
    fn gid<'a>(&'a self, name: &'a str) -> LaterResult<'a, u32>;
    /// Drops the cached account files. With `all`, it drops the cached answers of the directory service too.
    fn forget_accounts(&self, all: bool);

    /// Loads the unit if need be, and follows aliases.
    fn unit<'a>(&'a self, name: &'a str) -> LaterResult<'a, Unit>;
    fn details<'a>(&'a self, unit: &'a Unit) -> LaterResult<'a, ServiceDetails>;
    fn unit_file_state<'a>(&'a self, unit: &'a Unit) -> LaterResult<'a, String>;
    fn unit_names(&self) -> LaterResult<'_, Vec<String>>;
    /// Whether the host is shutting down. Returns `None` if systemd can't be asked.
    fn is_stopping(&self) -> Later<'_, Option<bool>>;

    fn packages(&self) -> Result<&dyn PackageManager, Problem>;
    /// Runs a command that ends soon, and that need not outlive the agent.
    fn run<'a>(&'a self, command: Command<'a>) -> LaterResult<'a, Finished>;
    /// Runs `command` on a private copy of the file, with this content and the attributes that `change`
    /// gives.
    fn validate<'a>(
        &'a self,
        change: &'a FileChange,
        content: &'a [u8],
        command: &'a str,
    ) -> LaterResult<'a, ()>;
    /// Returns the ID of the process that listens on a Unix socket.
    fn socket_listener<'a>(&'a self, socket: &'a Path) -> Later<'a, Option<u32>>;
    /// Asks the container runtime at `socket` for the conditions that it reports to kubelet.
    fn runtime_status<'a>(
        &'a self,
        socket: &'a str,
    ) -> Later<'a, Result<Vec<RuntimeCondition>, String>>;

    /// Asks the container runtime at `socket` for its name and its version.
    fn runtime_version<'a>(
        &'a self,
        _socket: &'a str,
    ) -> Later<'a, Result<(String, String), String>> {
        Box::pin(async { Err("this host has no runtime".to_owned()) })
    }

    /// Lists each address that is not link-local, with its interface and the length of its prefix.
    fn addresses(&self) -> io::Result<Vec<(String, IpAddr, u8)>> {
        Ok(Vec::new())
    }

    /// Asks the container runtime for the pod of this name that is running, if there is one.
    fn running_pod<'a>(
        &'a self,
        socket: &'a str,
        namespace: &'a str,
        name: &'a str,
    ) -> Later<'a, Result<Option<RunningPod>, String>>;

    /// Has the container runtime start an empty pod on the host's network, and remove that pod again.
    fn try_new_pod<'a>(&'a self, socket: &'a str) -> Later<'a, Result<(), String>>;

    /// Runs a long calculation on another thread than the engine's, if the host has one.
    fn compute(&self, work: Box<dyn FnOnce() + Send>) -> Later<'_, ()> {
        Box::pin(async { work() })
    }

    fn is_file(&self, path: &Path) -> bool {
        self.stat(path).is_some_and(|found| found.entry == Entry::File)
    }

    fn is_link(&self, path: &Path) -> bool {
        self.find(path).ok().flatten().is_some_and(|found| matches!(found.entry, Entry::Symlink(_)))
    }

    /// Reads a small file, and fails unless it is UTF-8. Use this for text that is stored or written back.
    fn text(&self, path: &Path) -> io::Result<String> {
        String::from_utf8(self.read(path, MAX_TEXT_BYTES)?).map_err(io::Error::other)
    }

    /// Reads a small file only to search it. A byte that is not UTF-8, as in a Latin-1 comment, becomes U+FFFD
    /// and hides nothing else. The text must never be written back.
    fn lossy_text(&self, path: &Path) -> io::Result<String> {
        let bytes = self.read(path, MAX_TEXT_BYTES)?;
        Ok(String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').to_owned())
    }

    fn package_lock_holder(&self) -> Option<String> {
        self.packages().ok()?.lock_holder()
    }
}

pub trait HostMut: Host {
    /// Opens the staging area for one batch, which has `size` changes of one kind.
    fn staging(&self, size: usize) -> Box<dyn Staging>;
    /// Downloads to a file whose name ends in `suffix`. The result is the file's SHA-256.
    fn download(&self, remote: &Remote, suffix: &str) -> Box<dyn Transfer>;
    /// Downloads and unpacks an archive to a directory, in which each file is named by its SHA-256.
    fn unpack(&self, archive: &Remote, strip: usize) -> Box<dyn Transfer<Arc<Listing>>>;
    /// Writes a kernel setting in place, with a single write.
    fn write_setting(&self, path: &Path, value: &str) -> io::Result<()>;
    fn remove_link(&self, path: &Path) -> Result<(), Problem>;
    fn lock_mount_point(&self, _: &Path, _is_locked: bool) -> io::Result<()> {
        Ok(())
    }

    /// A start, stop or reload is only queued, and has not finished when this returns.
    fn operate<'a>(&'a self, operation: Operation, unit: &'a str) -> LaterResult<'a, ()>;
    fn daemon_reload(&self) -> LaterResult<'_, ()>;
    /// Lets systemd unload a unit that we started, once we have read its result.
    fn release_unit<'a>(&'a self, unit: &'a str) -> Later<'a, ()>;
    fn reboot(&self) -> LaterResult<'_, ()>;

    fn poll_job<'a>(&'a self, job: &'a str) -> Later<'a, Progress>;
    /// Asks for the job to end, with all its children.
    fn stop_job<'a>(&'a self, job: &'a str) -> Later<'a, ()>;
    /// Deletes the job's files, which are the only record of how it ended.
    fn forget_job(&self, job: &str);

    /// Deletes the package files that were kept for a rollback.
    fn forget_way_back(&self) {}

    /// Starts the rollback guard, now and at each boot. Reserves disk space for a rollback, and fails
    /// unless `checkpoint_bytes` then stay free.
    fn arm_guard(&self, checkpoint_bytes: u64) -> LaterResult<'_, ()>;

    /// Frees the disk space that [`Self::arm_guard`] has reserved.
    fn release_reserve(&self);

    /// Removes the rollback guard completely. If there is no guard, systemd is not called.
    fn disarm_guard(&self) -> LaterResult<'_, ()>;

    /// Saves the kernel's firewall rules, routes, addresses and network settings, until the next boot.
    /// An earlier copy stays, unless this one `replaces` it.
    fn save_network(&self, replaces: bool) -> LaterResult<'_, ()>;

    /// Puts back the parts of the network's state that differ from the saved ones, and returns their names.
    fn restore_network(&self) -> LaterResult<'_, Vec<String>>;

    fn log(&self, line: &str) {
        tracing::info!("{line}");
    }
    /// Writes the change to the host's own journal.
    fn log_change(&self, change: &HostChange);
    /// Saves a command's output where only root can read it. The oldest saved outputs are deleted to make
    /// room.
    fn keep_output(&self, path: &Path, output: &str) -> Result<(), Problem>;
}

/// Prepares a batch's files and jobs where the host doesn't see them. Dropping it removes those left unused.
pub trait Staging {
    /// Announces the changes that are staged next, in order, so that shared work can be done once for all.
    fn prepare_batch<'a>(&'a mut self, _: &'a [&FileChange]) -> LaterResult<'a, ()> {
        Box::pin(async { Ok(()) })
    }
    /// Writes and validates the new entry. `download` has the path and SHA-256 of fetched remote content.
    fn stage_file<'a>(
        &'a mut self,
        change: &'a FileChange,
        download: Option<(PathBuf, String)>,
    ) -> LaterResult<'a, PathBuf>;
    /// Copies a file for Revert, and returns its SHA-256.
    fn keep_original<'a>(&'a mut self, path: &'a Path) -> LaterResult<'a, String>;
    /// Prepares a job that will outlive the agent, and returns its name.
    fn stage_job(&mut self, purpose: &str, command: &Command<'_>) -> Result<String, Problem>;
    fn flush(&mut self) -> Result<(), Problem>;

    /// Notes that the records now name the staged jobs, so their files must stay after the batch is dropped.
    fn mark_recorded(&mut self);
    /// Puts a staged change in place, unless another program has changed the path since it was observed.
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
    /// Returns `None` until the download has ended.
    fn poll(&mut self) -> Option<Result<T, Problem>>;
}

/// The tags are the numbers of the fields in the CRI's message.
#[derive(prost::Message)]
pub struct RuntimeCondition {
    /// The condition's type, such as `RuntimeReady`.
    #[prost(string, tag = "1")]
    pub kind: String,
    #[prost(bool, tag = "2")]
    pub holds: bool,
    #[prost(string, tag = "4")]
    pub message: String,
}

pub struct RunningPod {
    pub uid: String,
    /// The containers that have been started, including those that have exited since.
    pub containers: Vec<Container>,
}

pub struct Container {
    pub id: String,
    pub name: String,
    /// How many containers of this name the pod has had before.
    pub attempt: u32,
    pub has_exited: bool,
    pub created: jiff::Timestamp,
}
