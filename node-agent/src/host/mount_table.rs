//! What is mounted, as the kernel lists it.

use std::path::PathBuf;

use super::Host;
use crate::model::{Doing, Problem};

pub const PATH: &str = "/proc/self/mountinfo";
/// The backslash comes first, so that the backslashes in the other codes are not escaped again.
const ESCAPES: [(&str, &str); 4] =
    [(r"\", r"\134"), (" ", r"\040"), ("\t", r"\011"), ("\n", r"\012")];

#[derive(Clone, Debug)]
pub struct Mounted {
    /// The device number, as `MAJOR:MINOR`.
    pub device: String,
    /// The directory of the file system that is seen at `point`.
    pub root: String,
    pub point: PathBuf,
    pub flags: String,
    pub file_system: String,
    pub source: String,
    /// The options of the file system itself, which all its mounts share.
    pub options: String,
}

/// Returns the mounts in the order in which they were made.
pub fn read(host: &dyn Host) -> Result<Vec<Mounted>, Problem> {
    Ok(parse(&host.lossy_text(PATH.as_ref()).doing("read", PATH)?))
}

pub fn parse(table: &str) -> Vec<Mounted> {
    let parse = |line: &str| {
        let (own, shared) = line.split_once(" - ")?;
        let fields = |text: &str| Vec::from_iter(text.split(' ').map(unescape));
        let [_, _, device, root, point, flags] = fields(own).first_chunk()?.clone();
        let [file_system, source, options] = fields(shared).first_chunk()?.clone();
        Some(Mounted { device, root, point: point.into(), flags, file_system, source, options })
    };
    table.lines().filter_map(parse).collect()
}

/// Escapes a field as fstab and the kernel's tables do.
pub fn escape(field: &str) -> String {
    ESCAPES.iter().fold(field.to_owned(), |text, (plain, code)| text.replace(plain, code))
}

pub fn unescape(field: &str) -> String {
    ESCAPES.iter().rev().fold(field.to_owned(), |text, (plain, code)| text.replace(code, plain))
}
