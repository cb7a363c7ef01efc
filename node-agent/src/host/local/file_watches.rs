//! Watches on single files. A write through another hard link is reported only to a watch on the file itself,
//! and not to the watch on our directory.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    fs,
    path::{Path, PathBuf},
};

use inotify::{WatchDescriptor, WatchMask, Watches};

/// The name that stands for every entry of a directory.
pub const EVERY_ENTRY: &str = "*";
/// Kubelet needs root's watches too, so files get only this fraction of the kernel's limit.
const SHARE: usize = 8;
const MOST_FILES: usize = 16_384;
const CHANGES: WatchMask = WatchMask::MODIFY
    .union(WatchMask::ATTRIB)
    .union(WatchMask::DONT_FOLLOW)
    .union(WatchMask::MASK_ADD);

pub struct FileWatches {
    limit: usize,
    wanted: HashSet<PathBuf>,
    by_path: HashMap<PathBuf, WatchDescriptor>,
    by_watch: HashMap<WatchDescriptor, BTreeSet<PathBuf>>,
}

impl FileWatches {
    pub fn new() -> Self {
        let setting =
            fs::read_to_string("/proc/sys/fs/inotify/max_user_watches").unwrap_or_default();
        let limit = MOST_FILES.min(setting.trim().parse::<usize>().unwrap_or_default() / SHARE);
        let (wanted, by_path, by_watch) = Default::default();
        Self { limit, wanted, by_path, by_watch }
    }

    pub fn want(&mut self, paths: &[&Path], watches: &mut Watches) {
        let before = std::mem::replace(&mut self.wanted, paths.iter().map(PathBuf::from).collect());
        for path in Vec::from_iter(self.by_path.keys().filter(|it| !self.is_wanted(it)).cloned()) {
            self.follow(&path, watches);
        }
        for path in paths.iter().filter(|it| !before.contains(**it)) {
            self.follow_each(path, watches);
        }
    }

    pub fn renew(&mut self, watches: &mut Watches) {
        self.wanted.clone().iter().for_each(|path| self.follow_each(path, watches));
    }

    pub fn paths_of(&self, watch: &WatchDescriptor) -> impl Iterator<Item = &PathBuf> {
        self.by_watch.get(watch).into_iter().flatten()
    }

    /// Moves the path's watch to the file that has this name now.
    pub fn follow(&mut self, path: &Path, watches: &mut Watches) {
        let has_room = self.by_path.len() < self.limit || self.by_path.contains_key(path);
        let is_watched = has_room
            && self.is_wanted(path)
            && fs::symlink_metadata(path).is_ok_and(|it| it.is_file());
        let new = is_watched.then(|| watches.add(path, CHANGES).ok()).flatten();
        if self.by_path.get(path) == new.as_ref() {
            return;
        }
        if let Some(old) = self.by_path.remove(path) {
            let paths = self.by_watch.entry(old.clone()).or_default();
            paths.remove(path);
            if paths.is_empty() {
                self.by_watch.remove(&old);
                // The kernel has dropped the watch already if the file is gone.
                let _ = watches.remove(old);
            }
        }
        if let Some(new) = new {
            self.by_watch.entry(new.clone()).or_default().insert(path.to_owned());
            self.by_path.insert(path.to_owned(), new);
        }
    }

    fn follow_each(&mut self, path: &Path, watches: &mut Watches) {
        if !path.ends_with(EVERY_ENTRY) {
            self.follow(path, watches);
            return;
        }
        let directory = path.parent().unwrap_or(path);
        for entry in fs::read_dir(directory).into_iter().flatten().flatten().take(self.limit) {
            self.follow(&entry.path(), watches);
        }
    }

    fn is_wanted(&self, path: &Path) -> bool {
        self.wanted.contains(path) || self.wanted.contains(&path.with_file_name(EVERY_ENTRY))
    }
}
