//! Compares many files with their content, in as few calls as that takes.

use std::{ffi::OsStr, io::Read, os::fd::OwnedFd, path::Path};

use rustix::fs::{AtFlags, FileType, OFlags, StatxFlags, makedev, statx};

use super::{paths, threads};
use crate::host::files::{Entry, Found};

/// Shorter lists are read on one thread, because starting a thread costs as much as ten small files.
const LONG_ROW: usize = 64;

pub fn find_holding(all: &[(&Path, &[u8])]) -> Vec<Option<Found>> {
    if all.len() < LONG_ROW { find_in_turn(all) } else { threads::in_halves(all, find_in_turn) }
}

/// Consecutive files in one directory share its open handle.
fn find_in_turn(all: &[(&Path, &[u8])]) -> Vec<Option<Found>> {
    let (mut found, mut buffer) = (Vec::with_capacity(all.len()), Vec::new());
    for neighbours in all.chunk_by(|one, other| one.0.parent() == other.0.parent()) {
        let directory = neighbours[0].0.parent().and_then(|it| paths::directory(it).ok());
        found.extend(neighbours.iter().map(|(path, content)| {
            holding(directory.as_ref()?, path.file_name()?, content, &mut buffer)
        }));
    }
    found
}

/// The type is checked before the entry is opened, because opening a device can start it.
fn holding(
    directory: &OwnedFd,
    name: &OsStr,
    content: &[u8],
    buffer: &mut Vec<u8>,
) -> Option<Found> {
    let it = statx(directory, name, AtFlags::SYMLINK_NOFOLLOW, StatxFlags::BASIC_STATS).ok()?;
    let (mode, size) = (u32::from(it.stx_mode), it.stx_size);
    if FileType::from_raw_mode(mode) != FileType::RegularFile || size != content.len() as u64 {
        return None;
    }
    buffer.resize(content.len(), 0);
    paths::open_in(directory, name, OFlags::RDONLY).ok()?.read_exact(buffer).ok()?;
    (buffer == content).then(|| Found {
        entry: Entry::File,
        mode: mode & 0o7777,
        uid: it.stx_uid,
        gid: it.stx_gid,
        size,
        inode: (makedev(it.stx_dev_major, it.stx_dev_minor), it.stx_ino),
        names: it.stx_nlink.into(),
    })
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::{super::read::find, *};

    #[test]
    fn a_row_of_files_is_found_as_each_would_be_and_only_where_it_holds() {
        let root = tempfile::tempdir().unwrap();
        let path = |name: &str| root.path().join(name);
        fs::create_dir(path("sub")).unwrap();
        for (name, content) in [("a", "one"), ("b", "two"), ("long", "one!"), ("sub/a", "one")] {
            fs::write(path(name), content).unwrap();
        }
        std::os::unix::fs::symlink("./a", path("link")).unwrap();
        let paths = ["a", "b", "long", "link", "gone", "gone/a", "sub", "sub/a"].map(path);
        let row = paths.each_ref().map(|it| (&**it, &b"one"[..]));
        let found = find_holding(&row);
        let long = find_holding(&row.repeat(LONG_ROW + 1));
        assert!(long.len() > LONG_ROW && long.chunks(row.len()).all(|it| it == found));
        let [first, .., last] = paths.map(|it| find(&it).unwrap());
        assert_eq!(found, [first, None, None, None, None, None, None, last]);
    }
}
