//! Reaches a path as root. Only root's own symbolic links are followed on the way, and the
//! directory is then held open, so that no local user can redirect what is done in it.

use std::{
    ffi::{OsStr, OsString},
    fs::File,
    io,
    os::{fd::OwnedFd, unix::ffi::OsStringExt},
    path::{Component, Path, PathBuf},
};

use rustix::{
    fs::{self, CWD, FileType, Mode, OFlags, ResolveFlags},
    io::Errno,
};

use crate::model::UntrustedLink;

const MAX_LINKS: usize = 40;
const HANDLE: OFlags = OFlags::PATH.union(OFlags::NOFOLLOW).union(OFlags::CLOEXEC);

/// A name in an open directory.
pub struct Location {
    pub directory: OwnedFd,
    pub name: OsString,
}

impl Location {
    pub fn of(path: &Path) -> io::Result<Self> {
        let name = path.file_name().unwrap_or(".".as_ref()).to_owned();
        Ok(Self { directory: directory(path.parent().unwrap_or(path))?, name })
    }

    pub fn rename_to(&self, to: &Self) -> io::Result<()> {
        Ok(fs::renameat(&self.directory, &self.name, &to.directory, &to.name)?)
    }

    pub fn make_directory(&self, mode: u32) -> io::Result<()> {
        Ok(fs::mkdirat(&self.directory, &self.name, Mode::from_raw_mode(mode))?)
    }

    pub fn remove(&self, is_directory: bool) -> io::Result<()> {
        let flags = if is_directory { fs::AtFlags::REMOVEDIR } else { fs::AtFlags::empty() };
        Ok(fs::unlinkat(&self.directory, &self.name, flags)?)
    }
}

/// Opens the entry itself, without following a link or blocking on a pipe. A new file gets the mode 0600.
pub fn open(path: &Path, access: OFlags) -> io::Result<File> {
    let (flags, mode) = flags_for(access);
    // Most paths have no link in them, and take one call.
    match fs::openat2(CWD, path, flags, mode, ResolveFlags::NO_SYMLINKS) {
        Err(error) if error != Errno::NOENT => {
            let Location { directory, name } = Location::of(path)?;
            open_in(&directory, &name, access)
        }
        opened => Ok(opened?.into()),
    }
}

/// Like [`open`], for a name in an open directory.
pub fn open_in(directory: &OwnedFd, name: &OsStr, access: OFlags) -> io::Result<File> {
    let (flags, mode) = flags_for(access);
    Ok(fs::openat(directory, name, flags, mode)?.into())
}

fn flags_for(access: OFlags) -> (OFlags, Mode) {
    let flags = if access.contains(OFlags::PATH) {
        HANDLE
    } else {
        access | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC | OFlags::NOCTTY
    };
    (flags, Mode::from_raw_mode(if access.contains(OFlags::CREATE) { 0o600 } else { 0 }))
}

/// Opens a directory, for use as the start of other paths.
pub fn directory(path: &Path) -> io::Result<OwnedFd> {
    let flags = HANDLE | OFlags::DIRECTORY;
    if let Ok(opened) = fs::openat2(CWD, path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS) {
        return Ok(opened);
    }
    let steps = |path: &Path| path.iter().rev().map(OsString::from).collect::<Vec<_>>();
    let mut current = fs::open(".", HANDLE, Mode::empty())?;
    let (mut left, mut walked, mut links) = (steps(path), PathBuf::new(), 0);
    while let Some(name) = left.pop() {
        match fs::openat(&current, &name, flags, Mode::empty()) {
            Err(Errno::NOTDIR | Errno::LOOP) => {}
            next => {
                current = next?;
                walked.push(name);
                continue;
            }
        }
        let link = fs::openat(&current, &name, HANDLE, Mode::empty())?;
        let status = fs::fstat(&link)?;
        links += 1;
        if FileType::from_raw_mode(status.st_mode) != FileType::Symlink {
            return Err(Errno::NOTDIR.into());
        } else if status.st_uid != 0 && status.st_uid != rustix::process::geteuid().as_raw() {
            let (link, owner) = (walked.join(name), status.st_uid);
            return Err(io::Error::other(UntrustedLink { link, owner }));
        } else if links > MAX_LINKS {
            return Err(Errno::LOOP.into());
        }
        let target = fs::readlinkat(&link, "", Vec::new())?.into_bytes();
        left.extend(steps(OsString::from_vec(target).as_ref()));
    }
    Ok(current)
}

/// Like [`Path::canonicalize`], but a plain path that has no link in it takes only one system call.
pub fn without_links(path: &Path) -> io::Result<PathBuf> {
    let is_plain = path.has_root() && !path.components().any(|it| it == Component::ParentDir);
    let flags = OFlags::PATH | OFlags::CLOEXEC;
    match fs::openat2(CWD, path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS) {
        Ok(_) if is_plain => Ok(path.components().collect()),
        Err(Errno::NOENT) => Err(Errno::NOENT.into()),
        _ => path.canonicalize(),
    }
}

pub fn existing_parent(path: &Path) -> &Path {
    path.ancestors().skip(1).find(|parent| parent.is_dir()).unwrap_or(path)
}

/// Resolves the links among the path's parents. The path itself need not exist.
pub fn resolved(path: &Path) -> io::Result<PathBuf> {
    let parent = existing_parent(path);
    Ok(parent.canonicalize()?.join(path.strip_prefix(parent).unwrap_or(path)))
}
