//! The files that are the source of a bind mount.

use std::{cell::OnceCell, fs, os::unix::fs::MetadataExt, path::Path};

use crate::host::{
    files::{Entry, Found},
    mount_table::{self, Mounted},
};

/// Reads the mount table once, when a file is first asked about.
#[derive(Default)]
pub struct BoundFiles(OnceCell<Vec<Mounted>>);

impl BoundFiles {
    pub fn has(&self, path: &Path, found: &Found) -> bool {
        let mounts = self.0.get_or_init(|| {
            let table = fs::read(mount_table::PATH).unwrap_or_default();
            let mut all = mount_table::parse(&String::from_utf8_lossy(&table));
            all.retain(|it| it.root != "/");
            all
        });
        // The name is compared first, because a `stat` on an unrelated mount could hang.
        let mut namesakes =
            mounts.iter().filter(|it| Path::new(&it.root).file_name() == path.file_name());
        let shows_it = |it: &Mounted| {
            fs::metadata(&it.point).is_ok_and(|it| (it.dev(), it.ino()) == found.inode)
        };
        found.entry == Entry::File && namesakes.any(shows_it)
    }
}
