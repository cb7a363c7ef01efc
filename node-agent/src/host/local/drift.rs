//! A single inotify instance over the directories that lead to watched paths. An event only means "look again".

use std::{
    collections::{BTreeMap, HashMap},
    ffi::OsString,
    io,
    os::fd::AsFd,
    path::{Path, PathBuf},
};

use inotify::{EventMask, Inotify, WatchDescriptor, WatchMask, Watches};
use tokio::net::unix::pipe;

use super::file_watches::FileWatches;

/// The events for entries that appear or vanish. Only these matter in the directories above a path's parent.
const STRUCTURE: WatchMask = WatchMask::CREATE
    .union(WatchMask::DELETE)
    .union(WatchMask::MOVE)
    .union(WatchMask::DELETE_SELF)
    .union(WatchMask::MOVE_SELF);
const CONTENT: WatchMask =
    STRUCTURE.union(WatchMask::MODIFY).union(WatchMask::CLOSE_WRITE).union(WatchMask::ATTRIB);

type RawEvent = inotify::Event<OsString>;

#[derive(Debug, PartialEq)]
pub enum Changed {
    Path(PathBuf),
    /// Anything at or below this directory may have changed.
    Tree(PathBuf),
}

impl Changed {
    pub fn covers(&self, path: &Path) -> bool {
        match self {
            Self::Path(changed) => path == changed,
            Self::Tree(root) => path.starts_with(root),
        }
    }
}

pub struct Drift {
    inotify: Inotify,
    /// A copy of the inotify descriptor, to wait on. A pipe is tokio's only safe wrapper for such a
    /// descriptor.
    readiness: pipe::Receiver,
    watches: Watches,
    wanted: BTreeMap<PathBuf, WatchMask>,
    /// Symbolic links can give one directory several names.
    names: HashMap<WatchDescriptor, Vec<PathBuf>>,
    files: FileWatches,
    warned: bool,
}

impl Drift {
    pub fn start() -> io::Result<Self> {
        let inotify = Inotify::init()?;
        let readiness =
            pipe::Receiver::from_owned_fd_unchecked(inotify.as_fd().try_clone_to_owned()?)?;
        let (watches, files) = (inotify.watches(), FileWatches::new());
        let (wanted, names) = Default::default();
        Ok(Self { inotify, readiness, watches, wanted, names, files, warned: false })
    }

    /// Waits for changes. The kernel queues events between calls, and an overflow is reported as a change to
    /// `/`.
    pub async fn changes(&mut self) -> io::Result<Vec<Changed>> {
        loop {
            self.readiness.readable().await?;
            let read = || {
                Ok(self.inotify.read_events(&mut [0; 16 << 10])?.map(|it| it.to_owned()).collect())
            };
            match self.readiness.try_io(read) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                events => return Ok(self.interpret(events?)),
            }
        }
    }

    /// Watches exactly these paths, whether or not they or their parents exist.
    pub fn watch<'a>(&mut self, paths: impl Iterator<Item = &'a Path>) {
        self.wanted.clear();
        let paths = Vec::from_iter(paths);
        self.files.want(&paths, &mut self.watches);
        for parent in paths.into_iter().filter_map(Path::parent) {
            if self.wanted.get(parent) != Some(&CONTENT) {
                self.wanted.insert(parent.to_owned(), CONTENT);
                for ancestor in parent.ancestors().skip(1) {
                    self.wanted.entry(ancestor.to_owned()).or_insert(STRUCTURE);
                }
            }
        }
        self.renew_directories();
    }

    /// Moves each watch to the file or directory that its path leads to now.
    pub fn renew(&mut self) {
        self.renew_directories();
        self.files.renew(&mut self.watches);
    }

    fn renew_directories(&mut self) {
        let mut names: HashMap<WatchDescriptor, Vec<PathBuf>> = HashMap::new();
        for (directory, mask) in &self.wanted {
            let mask = *mask | WatchMask::ONLYDIR | WatchMask::EXCL_UNLINK | WatchMask::MASK_ADD;
            match self.watches.add(directory, mask) {
                Ok(watch) => names.entry(watch).or_default().push(directory.clone()),
                Err(error) if error.kind() == io::ErrorKind::StorageFull && !self.warned => {
                    self.warned = true;
                    tracing::warn!(
                        "out of inotify watches, so some drift waits for the interval; raise fs.inotify.max_user_watches"
                    );
                }
                // The directory is missing. The watch on its parent reports when it appears.
                Err(_) => {}
            }
        }
        let before = std::mem::replace(&mut self.names, names);
        for stale in before.into_keys().filter(|watch| !self.names.contains_key(watch)) {
            // If the directory is gone, the kernel has dropped the watch already.
            let _ = self.watches.remove(stale);
        }
    }

    /// Returns the watched paths that changes at these mount points have covered or uncovered.
    pub fn interpret_mounts(&mut self, points: &[PathBuf]) -> Vec<Changed> {
        let mut changed = Vec::new();
        for directory in self.wanted.keys() {
            let Ok(real) = directory.canonicalize() else { continue };
            for point in points {
                if real.starts_with(point) {
                    changed.push(Changed::Tree(directory.clone()));
                } else if point.parent() == Some(&real) {
                    // The mount point is a watched file, or a directory in which a watched path does not
                    // exist yet.
                    changed
                        .extend(point.file_name().map(|name| Changed::Tree(directory.join(name))));
                }
            }
        }
        // A changed tree includes the trees below it.
        changed.dedup_by(|next, kept| matches!((next, kept), (Changed::Tree(next), Changed::Tree(kept)) if next.starts_with(&kept)));
        if !changed.is_empty() {
            self.renew();
        }
        changed
    }

    fn interpret(&mut self, events: Vec<RawEvent>) -> Vec<Changed> {
        let mut changed = Vec::new();
        for event in events {
            if event.mask.contains(EventMask::Q_OVERFLOW) {
                changed.push(Changed::Tree("/".into()));
            }
            changed.extend(self.files.paths_of(&event.wd).cloned().map(Changed::Path));
            let edits = EventMask::ATTRIB | EventMask::MODIFY | EventMask::CLOSE_WRITE;
            let (in_place, name) = (event.mask.intersects(edits), event.name.as_ref());
            for directory in self.names.get(&event.wd).into_iter().flatten() {
                let path = name.map_or_else(|| directory.clone(), |name| directory.join(name));
                if !in_place {
                    self.files.follow(&path, &mut self.watches);
                }
                changed.push(if !in_place && self.wanted.contains_key(&path) {
                    Changed::Tree(path)
                } else {
                    Changed::Path(path)
                });
            }
        }
        changed.dedup();
        if changed.iter().any(|change| matches!(change, Changed::Tree(_))) {
            self.renew();
        }
        changed
    }
}

#[cfg(test)]
mod tests {
    use std::{fs, time::Duration};

    use super::*;

    #[tokio::test]
    async fn a_path_is_followed_through_parents_that_appear_later() {
        let root = tempfile::tempdir().unwrap();
        let (parent, file) = (root.path().join("a"), root.path().join("a/b/file"));
        let mut drift = Drift::start().unwrap();
        drift.watch([file.as_path()].into_iter());
        let mut expect = async |change: Changed| {
            let limit = Duration::from_secs(30);
            while !tokio::time::timeout(limit, drift.changes())
                .await
                .unwrap()
                .unwrap()
                .contains(&change)
            {}
        };
        fs::create_dir_all(root.path().join("a/b")).unwrap();
        expect(Changed::Tree(parent)).await;
        fs::write(&file, "x").unwrap();
        expect(Changed::Path(file)).await;
    }
}
