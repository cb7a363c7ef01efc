//! The files that are the source of a bind mount.

use std::{cell::OnceCell, fs, os::unix::fs::MetadataExt, path::Path};

use super::mounts;
use crate::host::{
    files::{Entry, Found},
    mount_table::Mounted,
};

/// Reads the mount table once, when a file is first asked about.
#[derive(Default)]
pub struct BoundFiles(OnceCell<Vec<Mounted>>);

impl BoundFiles {
    pub fn has(&self, path: &Path, found: &Found) -> bool {
        let read = || mounts::current().into_iter().filter(|it| it.root != "/").collect();
        let mounts = self.0.get_or_init(read);
        // The name is compared first, because a `stat` on an unrelated mount could hang.
        let mut namesakes =
            mounts.iter().filter(|it| Path::new(&it.root).file_name() == path.file_name());
        let shows_it = |it: &Mounted| {
            fs::metadata(&it.point).is_ok_and(|it| (it.dev(), it.ino()) == found.inode)
        };
        found.entry == Entry::File && namesakes.any(shows_it)
    }
}
