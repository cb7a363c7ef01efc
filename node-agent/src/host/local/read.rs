//! Reading what is at a path.

use std::{
    cell::RefCell,
    collections::HashMap,
    ffi::OsStr,
    fs,
    io::{self, Read},
    os::{
        fd::OwnedFd,
        unix::fs::{MetadataExt, OpenOptionsExt},
    },
    path::{Path, PathBuf},
    thread,
};

use rustix::fs::{AtFlags, FileType, OFlags, StatxFlags, makedev, statx};
use sha2::{Digest, Sha256};

use super::paths;
use crate::host::{
    files::{Entry, Found, is_kernel_file},
    kernel_values::kernel_value,
};

/// A larger file is worked on in pieces of this size, and other work gets its turn between them.
pub const LARGE_BYTES: u64 = 1 << 20;
/// A thread costs about as much as reading ten small files.
const LONG_ROW: usize = 64;

/// Says nothing of what a directory holds, or of where a link leads.
pub fn describe(metadata: &fs::Metadata) -> Found {
    let entry = match metadata.file_type() {
        kind if kind.is_file() => Entry::File,
        kind if kind.is_dir() => Entry::Directory { empty: false },
        kind if kind.is_symlink() => Entry::Symlink(String::new()),
        _ => Entry::Special,
    };
    Found {
        entry,
        mode: metadata.mode() & 0o7777,
        uid: metadata.uid(),
        gid: metadata.gid(),
        size: metadata.size(),
        inode: (metadata.dev(), metadata.ino()),
        names: metadata.nlink(),
    }
}

pub fn find(path: &Path) -> io::Result<Option<Found>> {
    let handle = match paths::open(path, OFlags::PATH) {
        Err(error)
            if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) =>
        {
            return Ok(None);
        }
        handle => handle?,
    };
    let mut found = describe(&handle.metadata()?);
    match &mut found.entry {
        Entry::Directory { empty } => *empty = fs::read_dir(path)?.next().is_none(),
        Entry::Symlink(target) => {
            *target = rustix::fs::readlinkat(handle, "", Vec::new())?.to_string_lossy().into_owned()
        }
        Entry::File | Entry::Special => {}
    }
    Ok(Some(found))
}

/// Half of a long row is read on a second thread, if there is one to be had.
pub fn find_holding(all: &[(&Path, &[u8])]) -> Vec<Option<Found>> {
    if all.len() < LONG_ROW {
        return find_in_turn(all);
    }
    let (first, rest) = all.split_at(all.len() / 2);
    thread::scope(|scope| {
        let helper = thread::Builder::new().spawn_scoped(scope, || find_in_turn(rest));
        let mut found = find_in_turn(first);
        found.extend(
            helper.ok().and_then(|it| it.join().ok()).unwrap_or_else(|| find_in_turn(rest)),
        );
        found
    })
}

/// Neighbours share their open directory.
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

/// To open a device can start it, so the type is looked at first.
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

/// Opens what the path leads to. A pipe that is swapped in must not be waited on.
pub fn follow(path: &Path) -> io::Result<fs::File> {
    fs::File::options().read(true).custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY).open(path)
}

pub fn start_of(reader: impl Read, limit: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(limit.min(64 << 10) as usize);
    reader.take(limit).read_to_end(&mut bytes).map(|_| bytes)
}

/// Copies `from` to `to`, and gives the SHA-256 of what passed.
pub async fn copy_hashing(from: &mut impl Read, to: &mut impl io::Write) -> io::Result<String> {
    // Many small files must let other work have its turn too.
    tokio::task::consume_budget().await;
    let (mut digest, mut buffer) = (Sha256::new(), vec![0; 16 << 10]);
    loop {
        let mut piece = from.by_ref().take(LARGE_BYTES);
        while let length @ 1.. = piece.read(&mut buffer)? {
            digest.update(&buffer[..length]);
            to.write_all(&buffer[..length])?;
        }
        if piece.limit() > 0 {
            return Ok(hex::encode(digest.finalize()));
        }
        tokio::task::yield_now().await;
    }
}

/// The file's content. Of a kernel setting, that is the value that would set it again.
pub fn reader(path: &Path) -> io::Result<Box<dyn Read>> {
    let file = paths::open(path, OFlags::RDONLY)?;
    if !is_kernel_file(path) {
        return Ok(Box::new(file));
    }
    Ok(Box::new(io::Cursor::new(kernel_value(&io::read_to_string(file.take(1 << 20))?))))
}

/// A large file is read again only once it has changed. Its change time can't be set back.
pub async fn sha256(path: &Path) -> io::Result<String> {
    type Stamp = (u64, u64, i64, i64);
    thread_local!(static LARGE: RefCell<HashMap<PathBuf, (Stamp, String)>> = RefCell::default());

    let metadata = fs::symlink_metadata(path)?;
    let stamp = (metadata.ino(), metadata.size(), metadata.ctime(), metadata.ctime_nsec());
    if let Some((_, known)) =
        LARGE.with_borrow(|large| large.get(path).cloned()).filter(|(then, _)| *then == stamp)
    {
        return Ok(known);
    }
    // A change within the same tick of the file system's clock would leave the stamp as it is.
    let is_settled = jiff::Timestamp::now().as_second() > metadata.ctime() + 1;
    let sha256 = copy_hashing(&mut reader(path)?, &mut io::sink()).await?;
    if metadata.size() > LARGE_BYTES && is_settled {
        LARGE.with_borrow_mut(|large| large.insert(path.to_owned(), (stamp, sha256.clone())));
    }
    Ok(sha256)
}

#[cfg(test)]
mod tests {
    use super::*;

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

    #[tokio::test]
    async fn a_copy_is_whole_wherever_its_last_piece_ends() {
        for size in [0, 1, LARGE_BYTES - 1, LARGE_BYTES, LARGE_BYTES + 1, 2 * LARGE_BYTES] {
            let content = Vec::from_iter((0..size).map(|at| (at % 251) as u8));
            let mut copy = Vec::new();
            let sha256 = copy_hashing(&mut &content[..], &mut copy).await.unwrap();
            assert!(copy == content, "{size} bytes");
            assert_eq!(sha256, hex::encode(Sha256::digest(&content)), "{size} bytes");
        }
    }
}
