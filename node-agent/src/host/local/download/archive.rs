//! Taking one member out of an archive, or all. No name from inside it reaches the disk here.

use std::{
    fs::{self, File},
    io::{self, Read},
    ops::ControlFlow,
    path::Path,
};

use hostconfig_crds::reason::Reason;

use super::members::{self, Kind, Member};
use crate::{
    host::{
        archives::{Listing, MAX_ENTRIES, Shape, inner_name},
        local::atomic,
    },
    model::problem::Problem,
};

/// How many names a message offers.
const NAMES_SHOWN: usize = 8;

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct Refused(String);

/// Gives the content of the regular file `member` to `take`.
pub fn with_member<T>(
    archive: File,
    member: &str,
    mut take: impl FnMut(&mut dyn Read) -> io::Result<T>,
) -> Result<T, Problem> {
    let (wanted, mut others) = (member.trim_start_matches("./"), Vec::new());
    let found = members::visit(archive, |Member { name, kind, .. }| {
        let Kind::File(content) = kind else { return Ok(ControlFlow::Continue(())) };
        let name = String::from_utf8_lossy(&name);
        let name = name.trim_start_matches("./");
        if name == wanted {
            return take(content).map(ControlFlow::Break);
        }
        let is_namesake = name.rsplit('/').next() == wanted.rsplit('/').next();
        others.insert(if is_namesake { 0 } else { others.len() }, name.to_owned());
        others.truncate(NAMES_SHOWN);
        Ok(ControlFlow::Continue(()))
    });
    found.map_err(|error| explain(member, error))?.break_value().ok_or_else(|| {
        let others = others.join(", ");
        let message = format!(
            "the archive has no regular file {member}. Correct `archiveMember`; it has {others}."
        );
        Problem::new(Reason::MemberNotFound, message)
    })
}

/// Leaves each file's content in `directory`, named by the SHA-256 that `save` gives.
pub fn unpack(
    archive: File,
    strip: usize,
    directory: &Path,
    mut save: impl FnMut(&mut dyn Read, &mut File) -> io::Result<String>,
) -> Result<Listing, Problem> {
    let (mut listing, mut count, next) = (Listing::default(), 0, directory.join("next"));
    let refuse = |why: String| io::Error::other(Refused(why));
    let text =
        |name: Vec<u8>| String::from_utf8(name).map_err(|_| refuse("a name is not UTF-8".into()));
    let all = members::visit(archive, |Member { name, mode, kind }| {
        count += 1;
        if count > MAX_ENTRIES {
            return Err(refuse(format!("it has more than the limit of {MAX_ENTRIES} entries")));
        }
        let written = text(name)?;
        let Some(name) = inner_name(&written, strip).map_err(refuse)? else {
            return Ok(ControlFlow::<()>::Continue(()));
        };
        let (shape, usual) = match kind {
            Kind::Directory => (Shape::Directory, 0o755),
            Kind::Link(target) => (Shape::Link(text(target)?), 0o755),
            Kind::File(content) => {
                let sha256 = save(content, &mut atomic::create_private(&next)?)?;
                fs::rename(&next, directory.join(&sha256))?;
                (Shape::File(sha256), 0o644)
            }
            Kind::HardLink(target) => {
                let first = inner_name(&text(target)?, strip).map_err(refuse)?;
                let first =
                    first.and_then(|it| listing.0.get(&it)).filter(|it| it.0 != Shape::Directory);
                first
                    .cloned()
                    .ok_or_else(|| refuse(format!("{written:?} is a hard link to no file in it")))?
            }
            Kind::Special => return Err(refuse(format!("{written:?} is a device or a pipe"))),
        };
        listing.add(name, shape, mode.unwrap_or(usual)).map_err(refuse)?;
        Ok(ControlFlow::Continue(()))
    });
    let checked = all.and_then(|_| listing.check().map_err(refuse));
    checked.map_err(|error| explain("the archive", error))?;
    if listing.0.is_empty() {
        let message = format!(
            "the archive has nothing left once {strip} parts are stripped. Lower `stripComponents`."
        );
        return Err(Problem::new(Reason::ArchiveRefused, message).permanent());
    }
    Ok(listing)
}

fn explain(what: &str, error: io::Error) -> Problem {
    match error.kind() {
        _ if error.get_ref().is_some_and(|cause| cause.is::<Refused>()) => {
            let message = format!(
                "the archive is refused, and nothing is taken from it: {error}. Repack it."
            );
            Problem::new(Reason::ArchiveRefused, message).permanent()
        }
        io::ErrorKind::StorageFull => Problem::io("unpack the download", error),
        io::ErrorKind::FileTooLarge => Problem::new(
            Reason::DownloadFailed,
            format!("can't unpack {what}: {error}. Raise the chart's `downloads.maxBytes`."),
        ),
        _ => Problem::new(
            Reason::DownloadFailed,
            format!(
                "can't unpack the download: {error}. It must be a zip archive, or a tar that is plain or in gz, xz, zstd or bzip2."
            ),
        ),
    }
}
