//! Goes through a zip archive as `unzip -o` does.

use std::{
    collections::HashMap,
    io::{self, Read, Seek},
};

use zip::{CompressionMethod, System, ZipArchive};

use super::member::{Kind, Member, Visitor};

const FILE_TYPE: u32 = 0o170_000;
const LINK: u32 = 0o120_000;
const DOS_READ_ONLY: u32 = 0x01;
const DOS_VOLUME_LABEL: u32 = 0x08;
const DOS_DIRECTORY: u32 = 0x10;

pub fn visit(archive: impl Read + Seek, each: Visitor<'_>) -> io::Result<()> {
    let (mut archive, mut seen) = (ZipArchive::new(archive)?, HashMap::new());
    for index in 0..archive.len() {
        let entry = archive.by_index_data(index)?;
        let (system, attributes) = (entry.system(), entry.external_attributes());
        let has_labels = [System::Dos, System::Os2, System::WindowsNTFS, System::AtariSt];
        if has_labels.contains(&system) && attributes & DOS_VOLUME_LABEL != 0 {
            continue;
        }
        let name = unix_name(entry.name_raw(), system);
        let is_directory = name.ends_with(b"/");
        let mode = unix_mode(system, attributes, is_directory);
        let path = name.strip_suffix(b"/").unwrap_or(&name).to_vec();
        let method = entry.compression();
        let unsupported = if seen.insert(path, is_directory) == Some(!is_directory) {
            Some("is both a file and a directory".to_owned())
        } else if entry.encrypted() {
            Some("is encrypted".to_owned())
        } else if ![CompressionMethod::STORE, CompressionMethod::DEFLATE].contains(&method) {
            Some("is compressed with another method than deflate".to_owned())
        } else {
            None
        };
        let mut content = None;
        let kind = match unsupported {
            Some(why) => Kind::Unsupported(why),
            None if is_directory => Kind::Directory,
            None if mode.is_some_and(|mode| mode & FILE_TYPE == LINK) => {
                let mut target = Vec::new();
                archive.by_index(index)?.take(4097).read_to_end(&mut target)?;
                Kind::Link(target)
            }
            None => Kind::File(content.insert(archive.by_index(index)?)),
        };
        each(Member { name, mode, kind })?;
    }
    Ok(())
}

/// Converts a name as unzip does: DOS backslashes become slashes; control characters and a VMS version go.
fn unix_name(raw: &[u8], system: System) -> Vec<u8> {
    let has_backslashes = system == System::Dos && !raw.contains(&b'/');
    let kept = raw.iter().filter(|byte| **byte == 0 || !byte.is_ascii_control());
    let to_slash = |byte: &u8| if has_backslashes && *byte == b'\\' { b'/' } else { *byte };
    let mut name = Vec::from_iter(kept.map(to_slash));
    let semicolon = name.iter().rposition(|byte| *byte == b';');
    if let Some(at) = semicolon.filter(|at| name[at + 1..].iter().all(u8::is_ascii_digit)) {
        name.truncate(at);
    }
    name
}

fn unix_mode(system: System, attributes: u32, is_directory: bool) -> Option<u32> {
    use System::{AcornRisc, AtariSt, BeOS, Dos, OpenVMS, Tandem, Unix};
    let stated = attributes >> 16;
    if [Unix, OpenVMS, AcornRisc, AtariSt, BeOS, Tandem].contains(&system) {
        return (stated != 0).then_some(stated);
    }
    let writable = if attributes & DOS_READ_ONLY == 0 { 0o200 } else { 0 };
    let searchable = if is_directory || attributes & DOS_DIRECTORY != 0 { 0o111 } else { 0 };
    let derived = 0o444 | writable | searchable;
    // Some Unix programs say that they are DOS. Their mode counts if the DOS attributes agree.
    Some(if system == Dos && stated & 0o700 == derived & 0o700 { stated } else { derived })
}
