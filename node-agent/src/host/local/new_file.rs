//! Making the file that is to take a path's place.

use std::{
    fs::{self, Permissions},
    io::{self, Write},
    os::unix::fs::{MetadataExt, PermissionsExt, fchown},
    path::PathBuf,
};

use rustix::fs::OFlags;

use super::{atomic, paths, threads};
use crate::host::files::{Content, FileChange, Work, is_kernel_file};

/// The engine waits for this many, which takes some tens of milliseconds.
const FILES_AT_ONCE: usize = 512;

/// Writes each change's content to the path beside it, on two threads, and syncs nothing. It gives
/// those that have worked, by target.
pub async fn write_all(all: &[(&FileChange, PathBuf)]) -> Vec<(PathBuf, PathBuf)> {
    let mut written = Vec::new();
    for some in all.chunks(FILES_AT_ONCE) {
        written.extend(threads::in_halves(some, write_in_turn));
        tokio::task::yield_now().await;
    }
    written
}

fn write_in_turn(all: &[(&FileChange, PathBuf)]) -> Vec<(PathBuf, PathBuf)> {
    let write = |(change, staged): &(&FileChange, PathBuf)| {
        let (content, mut file) = (change.plain_content()?, atomic::create_private(staged).ok()?);
        file.write_all(content).and_then(|()| change.give_attributes(&file)).ok()?;
        Some((change.path.clone(), staged.clone()))
    };
    all.iter().map_while(write).collect()
}

impl FileChange {
    /// Where staging it takes no more than writing that.
    pub(super) fn plain_content(&self) -> Option<&[u8]> {
        let Work::Write(Content::Inline(blob)) = &self.work else { return None };
        self.validate.is_none().then(|| blob.bytes())
    }

    pub(super) fn give_attributes(&self, file: &fs::File) -> io::Result<()> {
        let own = || fchown(file, Some(self.uid), Some(self.gid));
        // A change of owner clears set-ID bits and capabilities. The first are set last in any case.
        let has_new_owner = self.before.as_ref().is_some_and(|found| found.uid != self.uid);
        if file.metadata().map(|it| (it.uid(), it.gid()))? != (self.uid, self.gid) {
            own()?;
        }
        if self.replaces_file() && !is_kernel_file(&self.path) {
            atomic::copy_attributes(&self.reopen(OFlags::RDONLY)?, file)?;
        } else {
            atomic::inherit_acl(paths::existing_parent(&self.path), file)?;
        }
        if has_new_owner {
            own()?;
        }
        file.set_permissions(Permissions::from_mode(self.mode))
    }
}
