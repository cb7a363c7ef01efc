//! Where a batch stages its files. They are outside their target directories, so that no daemon sees one
//! early, but on the same mount, so that one rename puts each in place.

use std::{
    cell::{Cell, RefCell},
    collections::{HashMap, HashSet},
    fs::{self, DirBuilder, File},
    io,
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
    rc::{Rc, Weak},
};

use rustix::io::Errno;

use super::{paths, read::LARGE_BYTES};

/// The staging directory on mounts other than the state directory's. It exists only during a write.
pub const STAGING_NAME: &str = ".hostconfig-staging";
/// Large batches use subdirectories, because a file system may search a whole directory for each new name.
const FILES_PER_SUBDIRECTORY: usize = 128;

/// Several batches can be staged at once. They share the folders, and each has a prefix of its own.
#[derive(Default)]
pub struct SharedFolders {
    batches: Cell<u64>,
    made: RefCell<HashMap<PathBuf, Weak<Folder>>>,
}

/// A staging directory on another mount. It is removed when the last batch that uses it ends.
struct Folder(PathBuf);

/// The staging paths of one batch. Dropping it removes whatever is left at them.
pub struct Scratch {
    pub home: PathBuf,
    shared: Rc<SharedFolders>,
    prefix: String,
    by_parent: HashMap<PathBuf, PathBuf>,
    folders: Vec<Rc<Folder>>,
    /// The subdirectories that a large batch has made in its staging directories.
    subdirectories: HashSet<PathBuf>,
    count: usize,
    expected: usize,
}

impl Scratch {
    /// `home` is a directory of our own, used wherever it is on the target's mount.
    pub fn new(home: PathBuf, shared: Rc<SharedFolders>, files: usize) -> Self {
        let prefix = format!("{}-", shared.batches.replace(shared.batches.get() + 1));
        let (by_parent, folders, subdirectories) = Default::default();
        Self { home, shared, prefix, by_parent, folders, subdirectories, count: 0, expected: files }
    }

    /// Returns an unused path that can be renamed to `target`.
    pub fn path_for(&mut self, target: &Path) -> io::Result<PathBuf> {
        let parent = target.parent().unwrap_or(target);
        if !self.by_parent.contains_key(parent) {
            let directory = self.directory_for(target)?;
            self.by_parent.insert(parent.to_owned(), directory);
        }
        let name = self.next_name();
        let directory = &self.by_parent[parent];
        if !self.is_bulk() {
            return Ok(directory.join(name));
        }
        let subdirectory =
            directory.join(format!("{}shelf-{}", self.prefix, self.count / FILES_PER_SUBDIRECTORY));
        if !self.subdirectories.contains(&subdirectory) {
            DirBuilder::new().mode(0o700).create(&subdirectory)?;
            self.subdirectories.insert(subdirectory.clone());
        }
        Ok(subdirectory.join(name))
    }

    /// An unused path for content that will be copied, not renamed.
    pub fn path_at_home(&mut self) -> PathBuf {
        let name = self.next_name();
        self.home.join(name)
    }

    /// Only large batches use `syncfs`. It is faster than many `fsync`s, but flushes the data of others too.
    pub fn is_bulk(&self) -> bool {
        self.expected > 32 || self.count > 96
    }

    fn next_name(&mut self) -> String {
        self.count += 1;
        format!("{}{}", self.prefix, self.count)
    }

    fn directory_for(&mut self, target: &Path) -> io::Result<PathBuf> {
        let existing = paths::existing_parent(target).canonicalize()?;
        if same_mount(&self.home, &existing) {
            return Ok(self.home.clone());
        }
        let top =
            existing.ancestors().take_while(|ancestor| same_mount(ancestor, &existing)).last();
        let directory = top.unwrap_or(&existing).join(STAGING_NAME);
        if !self.folders.iter().any(|folder| folder.0 == directory) {
            self.folders.push(self.shared.folder(&directory)?);
        }
        Ok(directory)
    }

    pub async fn written(&self, file: File) -> io::Result<()> {
        if file.metadata()?.len() > LARGE_BYTES {
            return tokio::task::spawn_blocking(move || file.sync_all()).await?;
        }
        if self.is_bulk() { Ok(()) } else { file.sync_all() }
    }

    /// Syncs the files whose sync [`Self::written`] has put off.
    pub fn sync(&self) -> io::Result<()> {
        if self.is_bulk() {
            for directory in self.directories() {
                rustix::fs::syncfs(File::open(directory)?)?;
            }
        }
        Ok(())
    }

    fn directories(&self) -> impl Iterator<Item = &PathBuf> {
        self.folders.iter().map(|folder| &folder.0).chain((self.count > 0).then_some(&self.home))
    }
}

impl SharedFolders {
    fn folder(&self, path: &Path) -> io::Result<Rc<Folder>> {
        let mut made = self.made.borrow_mut();
        if let Some(folder) = made.get(path).and_then(Weak::upgrade) {
            return Ok(folder);
        }
        // An existing directory is never reused, because a crash or another user may have left it.
        let _ = fs::remove_dir_all(path);
        DirBuilder::new().mode(0o700).create(path)?;
        let folder = Rc::new(Folder(path.to_owned()));
        made.insert(path.to_owned(), Rc::downgrade(&folder));
        Ok(folder)
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        for entry in self.directories().flat_map(fs::read_dir).flatten().flatten() {
            if entry.file_name().as_encoded_bytes().starts_with(self.prefix.as_bytes()) {
                // Whatever can't be removed now is removed when the agent next starts.
                let _ = fs::remove_file(entry.path()).or_else(|_| fs::remove_dir_all(entry.path()));
            }
        }
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.0);
    }
}

/// The kernel refuses a rename across mounts before it looks at the names, and `.` is never renamed.
fn same_mount(one: &Path, other: &Path) -> bool {
    rustix::fs::rename(one.join("."), other.join(".")) != Err(Errno::XDEV)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_batch_that_ends_removes_its_own_files_and_no_others() {
        let (home, shared) = (tempfile::tempdir().unwrap(), Rc::new(SharedFolders::default()));
        let mut batches: Vec<_> =
            (0..12).map(|_| Scratch::new(home.path().to_owned(), shared.clone(), 1)).collect();
        let paths: Vec<_> = batches.iter_mut().map(Scratch::path_at_home).collect();
        paths.iter().for_each(|path| fs::write(path, "x").unwrap());
        batches.remove(1);
        let gone: Vec<_> = paths.iter().filter(|path| !path.exists()).collect();
        assert_eq!(gone, [&paths[1]]);
    }
}
