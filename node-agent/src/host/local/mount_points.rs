//! The immutable attribute of the directory underneath a mount.

use std::{
    io,
    os::fd::{AsRawFd, FromRawFd, OwnedFd},
    path::Path,
};

use rustix::fs::{self, IFlags, Mode, OFlags, StatVfsMountFlags};

use super::paths::Location;

const OPEN_TREE_CLONE: libc::c_int = 1;

/// Returns `None` if there is no such directory, or if it can't have the attribute.
pub fn is_locked(point: &Path) -> Option<bool> {
    Some(open(point).ok()?.1.contains(IFlags::IMMUTABLE))
}

/// Does nothing if [`is_locked`] returns `None`.
pub fn set_locked(point: &Path, is_locked: bool) -> io::Result<()> {
    let Ok((directory, mut flags)) = open(point) else { return Ok(()) };
    flags.set(IFlags::IMMUTABLE, is_locked);
    Ok(fs::ioctl_setflags(directory, flags)?)
}

fn open(point: &Path) -> io::Result<(OwnedFd, IFlags)> {
    let Location { directory: parent, name } = Location::of(point)?;
    let access = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    let directory = fs::openat(without_mounts(&parent)?, name, access, Mode::empty())?;
    if fs::fstatvfs(&directory)?.f_flag.contains(StatVfsMountFlags::RDONLY) {
        return Err(io::ErrorKind::ReadOnlyFilesystem.into());
    }
    let flags = fs::ioctl_getflags(&directory)?;
    Ok((directory, flags))
}

/// Returns a view of the directory in which nothing is mounted below it. No mount table lists the view.
#[expect(unsafe_code, reason = "libc has no wrapper for open_tree")]
fn without_mounts(directory: &OwnedFd) -> io::Result<OwnedFd> {
    let flags = OPEN_TREE_CLONE | libc::O_CLOEXEC | libc::AT_EMPTY_PATH;
    // SAFETY: the descriptor is open, and the path is a C string.
    match unsafe { libc::syscall(libc::SYS_open_tree, directory.as_raw_fd(), c"".as_ptr(), flags) }
    {
        ..0 => Err(io::Error::last_os_error()),
        // SAFETY: the kernel has just opened this descriptor, and nothing else owns it.
        descriptor => Ok(unsafe { OwnedFd::from_raw_fd(descriptor as libc::c_int) }),
    }
}
