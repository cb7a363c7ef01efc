//! Reads what is at a path.

use std::{
    cell::RefCell,
    collections::HashMap,
    fs,
    io::{self, Read},
    os::unix::fs::{MetadataExt, OpenOptionsExt},
    path::{Path, PathBuf},
};

use rustix::fs::OFlags;
use sha2::{Digest, Sha256};

use super::paths;
use crate::host::{
    files::{Entry, Found, is_kernel_file},
    kernel_values::kernel_value,
};

/// A larger file is worked on in pieces of this size, and other work gets its turn between them.
pub const LARGE_BYTES: u64 = 1 << 20;

/// Leaves `empty` false for a directory and the target blank for a link. [`find`] fills those in.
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

/// Opens what the path leads to, without blocking if that is a pipe.
pub fn follow(path: &Path) -> io::Result<fs::File> {
    fs::File::options().read(true).custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY).open(path)
}

pub fn start_of(reader: impl Read, limit: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(limit.min(64 << 10) as usize);
    reader.take(limit).read_to_end(&mut bytes).map(|_| bytes)
}

/// Copies `from` to `to`, and gives the SHA-256 of what passed.
pub async fn copy_hashing(from: &mut impl Read, to: &mut impl io::Write) -> io::Result<String> {
    // Yield now and then, so that a long row of small files doesn't block other work.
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

/// Opens the file's content. A kernel setting reads as the value that would set it again.
pub fn reader(path: &Path) -> io::Result<Box<dyn Read>> {
    let file = paths::open(path, OFlags::RDONLY)?;
    if !is_kernel_file(path) {
        return Ok(Box::new(file));
    }
    Ok(Box::new(io::Cursor::new(kernel_value(&io::read_to_string(file.take(1 << 20))?))))
}

/// The digest of a large file is cached until its change time moves. Nobody can set that time back.
pub async fn sha256(path: &Path) -> io::Result<String> {
    type Stamp = (u64, u64, i64, i64);
    thread_local!(static LARGE: RefCell<HashMap<PathBuf, (Stamp, String)>> = RefCell::default());

    let metadata = fs::symlink_metadata(path)?;
    let stamp = (metadata.ino(), metadata.size(), metadata.ctime(), metadata.ctime_nsec());
    let cached = LARGE.with_borrow(|large| large.get(path).cloned());
    if let Some((_, known)) = cached.filter(|(then, _)| *then == stamp) {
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
