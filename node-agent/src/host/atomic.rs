//! Replacing files whole. A file is staged away from its directory, so that a daemon that reads the
//! directory never sees it early, but on the same mount, so that one rename puts it in place.

use std::{
    collections::{BTreeSet, HashMap},
    fs::{self, DirBuilder, File},
    io::{self, Write},
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
};

use rustix::{
    fs::{OFlags, XattrFlags},
    io::Errno,
};

use super::paths;

/// For mounts other than the state directory's. It exists only during a write.
pub const STAGING_NAME: &str = ".hostconfig-staging";
const ACL: &str = "system.posix_acl_access";

/// The staging directories of one batch. Dropping it removes them with whatever is left inside.
pub struct Stage {
    home: PathBuf,
    by_parent: HashMap<PathBuf, PathBuf>,
    made: BTreeSet<PathBuf>,
    count: usize,
    /// One `syncfs` beats many `fsync`s, but also flushes other programs' data, so only large batches use it.
    bulk: bool,
}

impl Stage {
    /// `home` is an empty directory of our own, used wherever it is on the target's mount.
    pub fn new(home: PathBuf, files: usize) -> Self {
        Self { home, by_parent: HashMap::new(), made: BTreeSet::new(), count: 0, bulk: files > 32 }
    }

    /// An unused path from which `target` is one rename away.
    pub fn path_for(&mut self, target: &Path) -> io::Result<PathBuf> {
        let parent = target.parent().unwrap_or(target);
        if !self.by_parent.contains_key(parent) {
            let directory = self.directory_for(target)?;
            self.by_parent.insert(parent.to_owned(), directory);
        }
        self.count += 1;
        Ok(self.by_parent[parent].join(self.count.to_string()))
    }

    /// An unused path for content that will be copied, not renamed.
    pub fn scratch_path(&mut self) -> PathBuf {
        self.count += 1;
        self.home.join(self.count.to_string())
    }

    fn directory_for(&mut self, target: &Path) -> io::Result<PathBuf> {
        let existing = paths::existing_parent(target).canonicalize()?;
        if same_mount(&self.home, &existing) {
            return Ok(self.home.clone());
        }
        let top =
            existing.ancestors().take_while(|ancestor| same_mount(ancestor, &existing)).last();
        let directory = top.unwrap_or(&existing).join(STAGING_NAME);
        if !self.made.contains(&directory) {
            // Never reuse one: a crash left it, or in a shared directory somebody else did.
            let _ = fs::remove_dir_all(&directory);
            DirBuilder::new().mode(0o700).create(&directory)?;
            self.made.insert(directory.clone());
        }
        Ok(directory)
    }

    pub fn written(&self, file: &File) -> io::Result<()> {
        if self.bulk { Ok(()) } else { file.sync_all() }
    }

    /// After this, all that was [`Self::written`] is on disk.
    pub fn sync(&self) -> io::Result<()> {
        let mut directories = self.made.iter().chain([&self.home]).filter(|_| self.bulk);
        directories.try_for_each(|directory| Ok(rustix::fs::syncfs(File::open(directory)?)?))
    }
}

impl Drop for Stage {
    fn drop(&mut self) {
        self.made.iter().for_each(|directory| drop(fs::remove_dir_all(directory)));
        empty(&self.home);
    }
}

/// Clears a staging directory. What can't be removed now is tried again after the next write.
pub fn empty(directory: &Path) {
    for entry in fs::read_dir(directory).into_iter().flatten().flatten() {
        let _ = fs::remove_file(entry.path()).or_else(|_| fs::remove_dir_all(entry.path()));
    }
}

/// The kernel refuses a rename across mounts before it looks at the names, and `.` is never renamed.
fn same_mount(one: &Path, other: &Path) -> bool {
    rustix::fs::rename(one.join("."), other.join(".")) != Err(Errno::XDEV)
}

pub fn create_private(path: &Path) -> io::Result<File> {
    paths::open(path, OFlags::RDWR | OFlags::CREATE | OFlags::EXCL)
}

pub fn sync_directory(directory: &Path) -> io::Result<()> {
    // The final dot keeps a pipe, put in the directory's place, from being opened and waited on.
    match File::open(directory.join("."))?.sync_all() {
        // Not every file system has anything to sync.
        Err(error) if error.kind() == io::ErrorKind::InvalidInput => Ok(()),
        other => other,
    }
}

/// Durably replaces a file in a directory that only we read.
pub fn replace_private(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let staged = path.with_added_extension("new");
    let _ = fs::remove_file(&staged);
    let write = || {
        let mut file = create_private(&staged)?;
        file.write_all(bytes)?;
        file.sync_all()?;
        fs::rename(&staged, path)
    };
    write().inspect_err(|_| drop(fs::remove_file(&staged)))?;
    sync_directory(path.parent().unwrap_or(path))
}

/// Copies extended attributes, which include ACLs and the SELinux label.
pub fn copy_attributes(from: &File, to: &File) -> io::Result<()> {
    forget_acl(to);
    let names = match read_sized(|buffer| rustix::fs::flistxattr(from, buffer)) {
        Err(Errno::NOTSUP) => return Ok(()),
        other => other?,
    };
    // These vouch for the old content, and would condemn the new.
    let vouches = |name: &[u8]| name == b"security.ima" || name == b"security.evm";
    for name in names.split(|byte| *byte == 0).filter(|name| !name.is_empty() && !vouches(name)) {
        let value = read_sized(|buffer| rustix::fs::fgetxattr(from, name, buffer))?;
        rustix::fs::fsetxattr(to, name, &value, XattrFlags::empty())?;
    }
    Ok(())
}

/// Gives a new file the ACL that it would have inherited, had it been made in `directory`.
pub fn inherit_acl(directory: &Path, to: &File) -> io::Result<()> {
    match read_sized(|buffer| rustix::fs::getxattr(directory, "system.posix_acl_default", buffer)) {
        Ok(acl) => Ok(rustix::fs::fsetxattr(to, ACL, &acl, XattrFlags::empty())?),
        Err(_) => {
            forget_acl(to);
            Ok(())
        }
    }
}

/// A staged file may have inherited one from where it was staged. Mostly there is none to remove.
fn forget_acl(file: &File) {
    let _ = rustix::fs::fremovexattr(file, ACL);
}

fn read_sized(read: impl Fn(&mut [u8]) -> Result<usize, Errno>) -> Result<Vec<u8>, Errno> {
    // The kernel's limit, for a value and for the list of names alike.
    let mut buffer = vec![0; 1 << 16];
    let length = read(&mut buffer)?;
    buffer.truncate(length);
    Ok(buffer)
}
