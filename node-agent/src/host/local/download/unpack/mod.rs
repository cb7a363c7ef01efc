//! Extracts one member of an archive, or all. No name from the archive is used as a path here.

mod compression;
mod header;
mod member;
mod sparse;
mod tarball;
#[cfg(test)]
mod tests;
mod zipfile;

use std::{
    fs::File,
    io::{self, BufRead, BufReader, Read, Seek},
    path::Path,
};

use hostconfig_crds::reason::Reason;

use self::member::{Kind, Member, Refused, Visitor, quoted, refused};
use super::blobs::store;
use crate::{
    host::archives::{Listing, MAX_ENTRIES, Shape, inner_name},
    model::Problem,
};

const NAMES_SHOWN: usize = 8;
/// Each hard link on the way to a member's content costs a pass over the archive.
const MAX_HARD_LINKS: usize = 8;

fn visit(file: &File, each: Visitor<'_>) -> io::Result<()> {
    let mut input = BufReader::new(file.try_clone()?);
    input.rewind()?;
    match input.fill_buf()? {
        // The first name in a plain tar archive may start as a compressed file does.
        start if header::is_header(start) => tarball::visit(input, each),
        [b'P', b'K', 3 | 5, ..] => zipfile::visit(input, each),
        _ => tarball::visit(compression::decompressed(input)?, each),
    }
}

/// The last entry with the wanted name, which is the one that unpacking would leave.
enum Last<T> {
    File(T),
    /// The link's target, and the link's position among the entries.
    HardLink(String, usize),
    Other,
}

/// Passes the content of the regular file `member` to `take`. If the archive has that name several
/// times, `take` is called for each, and the last counts.
pub fn with_member<T>(
    archive: &File,
    member: &str,
    mut take: impl FnMut(&mut dyn Read) -> io::Result<T>,
) -> Result<T, Problem> {
    let (mut wanted, mut end, mut others) = (normalized(member.as_bytes()), usize::MAX, Vec::new());
    for _ in 0..=MAX_HARD_LINKS {
        let (mut last, mut position) = (Last::Other, 0);
        others.clear();
        let visited = visit(archive, &mut |Member { name, kind, .. }| {
            position += 1;
            let name = normalized(&name);
            if name != wanted || position >= end {
                if matches!(kind, Kind::File(_) | Kind::HardLink(_)) {
                    let is_namesake = name.rsplit('/').next() == wanted.rsplit('/').next();
                    others.insert(if is_namesake { 0 } else { others.len() }, name);
                    others.truncate(NAMES_SHOWN);
                }
                return Ok(());
            }
            last = match kind {
                Kind::File(content) => Last::File(take(content)?),
                Kind::HardLink(target) if normalized(&target) == name => return Ok(()),
                Kind::HardLink(target) => Last::HardLink(normalized(&target), position),
                Kind::Unsupported(why) => return Err(refused(format!("{name:?} {why}"))),
                Kind::Directory | Kind::Link(_) => Last::Other,
            };
            Ok(())
        });
        visited.map_err(|error| explain(member, error))?;
        match last {
            Last::File(taken) => return Ok(taken),
            Last::HardLink(target, position) => (wanted, end) = (target, position),
            Last::Other => break,
        }
    }
    let others = others.join(", ");
    let message = format!("the archive has no regular file {member}");
    Err(Problem::new(Reason::MemberNotFound, message)
        .advise(format!("Correct `archiveMember`; it has {others}.")))
}

fn normalized(name: &[u8]) -> String {
    let name = String::from_utf8_lossy(name);
    Vec::from_iter(name.split('/').filter(|part| !matches!(*part, "" | "."))).join("/")
}

/// Unpacks each file's content into `directory`, named by the SHA-256 that `save` returns.
pub fn all(
    archive: &File,
    strip: usize,
    directory: &Path,
    mut save: impl FnMut(&mut dyn Read, &mut File) -> io::Result<String>,
) -> Result<Listing, Problem> {
    let (mut listing, mut count) = (Listing::default(), 0);
    let text = |name: Vec<u8>| {
        String::from_utf8(name)
            .map_err(|it| refused(format!("the name {} is not UTF-8", quoted(it.as_bytes()))))
    };
    let visited = visit(archive, &mut |Member { name, mode, kind }| {
        count += 1;
        if count > MAX_ENTRIES {
            return Err(refused(format!("it has more than the limit of {MAX_ENTRIES} entries")));
        }
        let written = text(name)?;
        let is_dot = matches!(written.rsplit('/').next(), Some("" | "."));
        if is_dot && !matches!(kind, Kind::Directory) {
            return Err(refused(format!("{written:?} is no name for a file")));
        }
        let Some(name) = inner_name(&written, strip).map_err(refused)? else { return Ok(()) };
        let (shape, mode) = match kind {
            Kind::Directory => (Shape::Directory, mode.unwrap_or(0o755)),
            Kind::Link(target) => (Shape::Link(text(target)?), 0o755),
            Kind::File(content) => {
                (Shape::File(store(directory, content, &mut save)?), mode.unwrap_or(0o644))
            }
            Kind::HardLink(target) => {
                let first = inner_name(&text(target)?, strip).map_err(refused)?;
                let first =
                    first.and_then(|it| listing.0.get(&it)).filter(|it| it.0 != Shape::Directory);
                first.cloned().ok_or_else(|| {
                    refused(format!("{written:?} is a hard link to no file in it"))
                })?
            }
            Kind::Unsupported(why) => return Err(refused(format!("{written:?} {why}"))),
        };
        listing.add(name, shape, mode).map_err(refused)
    });
    let checked = visited.and_then(|()| listing.check().map_err(refused));
    checked.map_err(|error| explain("the archive", error))?;
    if listing.0.is_empty() {
        let message = format!("the archive has nothing left once {strip} parts are stripped");
        return Err(Problem::new(Reason::ArchiveRefused, message)
            .advise("Lower `stripComponents`.")
            .permanent());
    }
    Ok(listing)
}

fn explain(what: &str, error: io::Error) -> Problem {
    match error.kind() {
        _ if error.get_ref().is_some_and(|cause| cause.is::<Refused>()) => {
            let message = format!("the archive is refused, and nothing is taken from it: {error}");
            Problem::new(Reason::ArchiveRefused, message).advise("Repack it.").permanent()
        }
        io::ErrorKind::StorageFull => Problem::io("unpack the download", error),
        io::ErrorKind::FileTooLarge => {
            Problem::new(Reason::DownloadFailed, format!("can't unpack {what}: {error}"))
                .advise("Raise the chart's `downloads.maxBytes`.")
        }
        _ => Problem::new(Reason::DownloadFailed, format!("can't unpack the download: {error}"))
            .advise(
                "It must be a zip archive, or a tar that is plain or in gz, xz, zstd or bzip2.",
            ),
    }
}
