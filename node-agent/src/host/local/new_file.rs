//! Makes the file that is to take a path's place.

use std::{
    convert::identity,
    fs::{self, Permissions},
    io::{self, Write},
    os::unix::fs::{MetadataExt, PermissionsExt, fchown},
    path::PathBuf,
};

use rustix::fs::OFlags;

use super::{atomic, paths, threads};
use crate::host::files::{Content, FileChange, Work, is_kernel_file};

/// The engine is blocked while this many files are written, which takes some tens of milliseconds.
const FILES_AT_ONCE: usize = 512;

/// Writes each change's content to its staging path, on two threads, and syncs nothing. Returns the target
/// and the staging path of each file that was written.
pub async fn write_all(all: &[(&FileChange, PathBuf)]) -> Vec<(PathBuf, PathBuf)> {
    let mut written = Vec::new();
    for some in all.chunks(FILES_AT_ONCE) {
        written.extend(threads::in_halves(some, write_in_turn));
        tokio::task::yield_now().await;
    }
    written
}

/// Files in one directory inherit the same ACL, so it is read once for them all.
fn write_in_turn(all: &[(&FileChange, PathBuf)]) -> Vec<(PathBuf, PathBuf)> {
    let neighbours = all.chunk_by(|one, other| one.0.path.parent() == other.0.path.parent());
    let written = neighbours.flat_map(|neighbours| {
        let acl = neighbours[0].0.inherited_acl();
        neighbours.iter().map(move |(change, staged)| {
            let (content, mut file) =
                (change.plain_content()?, atomic::create_private(staged).ok()?);
            file.write_all(content)
                .and_then(|()| change.give_attributes(&file, acl.as_deref()))
                .ok()?;
            Some((change.path.clone(), staged.clone()))
        })
    });
    written.map_while(identity).collect()
}

impl FileChange {
    /// Returns the content if staging only has to write it, with no download, copy or validation.
    pub(super) fn plain_content(&self) -> Option<&[u8]> {
        let Work::Write(Content::Inline(blob)) = &self.work else { return None };
        self.validate.is_none().then(|| blob.bytes())
    }

    pub(super) fn inherited_acl(&self) -> Option<Vec<u8>> {
        atomic::default_acl(paths::existing_parent(&self.path))
    }

    /// A file that replaces another keeps that file's attributes. Only a new file gets `acl`.
    pub(super) fn give_attributes(&self, file: &fs::File, acl: Option<&[u8]>) -> io::Result<()> {
        let own = || fchown(file, Some(self.uid), Some(self.gid));
        // A change of owner clears set-ID bits and capabilities. The mode is set last, so its bits always
        // apply.
        let has_new_owner = self.before.as_ref().is_some_and(|found| found.uid != self.uid);
        if file.metadata().map(|it| (it.uid(), it.gid()))? != (self.uid, self.gid) {
            own()?;
        }
        if self.replaces_file() && !is_kernel_file(&self.path) {
            atomic::copy_attributes(&self.reopen(OFlags::RDONLY)?, file)?;
        } else {
            atomic::set_acl(acl, file)?;
        }
        if has_new_owner {
            own()?;
        }
        atomic::write_xattrs(&self.xattrs, file)?;
        file.set_permissions(Permissions::from_mode(self.mode))
    }
}
