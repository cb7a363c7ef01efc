//! Finds out whether another program is writing a file. The kernel grants a read lease only while
//! nobody has the file open for writing, and holds back whoever then opens it until the lease ends.

use std::{fs::File, io, os::fd::AsRawFd};

use libc::c_int;

/// The value is from `asm-generic/fcntl.h`.
const F_SETSIG: c_int = 10;

/// A read lease, which ends when the file is closed.
pub struct Lease<'a> {
    /// This is `None` on a file system without leases, where writers can't be detected.
    file: Option<&'a File>,
}

impl<'a> Lease<'a> {
    /// Returns `None` while someone has the file open for writing. `file` must be open only for reading.
    pub fn take(file: &'a File) -> Option<Self> {
        // The kernel signals a new writer. Its default, SIGIO, would kill this process, and SIGURG is
        // ignored.
        let taken = fcntl(file, F_SETSIG, libc::SIGURG)
            .and_then(|_| fcntl(file, libc::F_SETLEASE, libc::F_RDLCK));
        match taken {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => None,
            _ => Some(Self { file: taken.ok().map(|_| file) }),
        }
    }

    pub fn has_waiting_writer(&self) -> bool {
        let state = |file| fcntl(file, libc::F_GETLEASE, 0);
        self.file.is_some_and(|file| state(file).is_ok_and(|state| state != libc::F_RDLCK))
    }
}

#[expect(unsafe_code, reason = "rustix has no leases")]
fn fcntl(file: &File, command: c_int, argument: c_int) -> io::Result<c_int> {
    // SAFETY: the descriptor is open, and each command used here takes an integer, not a pointer.
    match unsafe { libc::fcntl(file.as_raw_fd(), command, argument) } {
        -1 => Err(io::Error::last_os_error()),
        answer => Ok(answer),
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::OpenOptionsExt;

    use super::*;

    #[test]
    fn a_writer_is_seen_whether_it_comes_before_the_lease_or_after() {
        let writer = tempfile::NamedTempFile::new().unwrap();
        let reader = File::open(writer.path()).unwrap();
        assert!(Lease::take(&reader).is_none());

        let path = writer.into_temp_path();
        let lease = Lease::take(&reader).unwrap();
        assert!(!lease.has_waiting_writer());
        File::options().write(true).custom_flags(libc::O_NONBLOCK).open(&path).unwrap_err();
        assert!(lease.has_waiting_writer());
    }
}
