//! An entry of an archive, whatever the format.

use std::io::{self, Read};

pub struct Member<'a> {
    pub name: Vec<u8>,
    pub mode: Option<u32>,
    pub kind: Kind<'a>,
}

pub enum Kind<'a> {
    File(&'a mut dyn Read),
    Directory,
    Link(Vec<u8>),
    /// A hard link, with the name of the earlier member that it links to.
    HardLink(Vec<u8>),
    /// The reason why the member can't be unpacked, such as "is encrypted".
    Unsupported(String),
}

pub type Visitor<'v> = &'v mut dyn FnMut(Member<'_>) -> io::Result<()>;

/// The archive is not damaged, but has something that we don't unpack.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Refused(String);

pub fn refused(why: impl Into<String>) -> io::Error {
    io::Error::other(Refused(why.into()))
}

pub fn damaged(why: &str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, why)
}

pub fn quoted(name: &[u8]) -> String {
    format!("{:?}", hostconfig_text::head(&String::from_utf8_lossy(name), 300))
}

/// Reads exactly `left` bytes. An early end is an error, so a truncated file is never taken as complete.
pub struct Exactly<R> {
    pub from: R,
    pub left: u64,
}

impl<R: Read> Read for Exactly<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = (&mut self.from).take(self.left).read(buffer)?;
        if length == 0 && self.left > 0 && !buffer.is_empty() {
            return Err(damaged("the archive ends in the middle of an entry"));
        }
        self.left -= length as u64;
        Ok(length)
    }
}
