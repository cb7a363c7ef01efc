//! Reading what is at a path.

use std::{
    cell::RefCell,
    collections::HashMap,
    fs,
    io::{self, Read},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use hostconfig_crds::{reason::Reason, reference::Kind, text};
use rustix::fs::OFlags;
use sha2::{Digest, Sha256};

use super::{Content, File, Shape};
use crate::{
    host::{kernel_values, paths},
    problem::{Doing, Problem},
    resource::Look,
    store::{Store, notes::Attributes},
};

#[derive(Clone, Debug, PartialEq)]
pub enum Entry {
    File,
    Directory {
        empty: bool,
    },
    Symlink(String),
    /// A device, socket or pipe.
    Special,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Found {
    pub entry: Entry,
    pub mode: u32,
    pub uid: u32,
    pub gid: u32,
    pub size: u64,
    pub inode: (u64, u64),
    pub names: u64,
}

impl Found {
    /// Says nothing of what a directory holds.
    pub fn of(handle: &fs::File) -> io::Result<Self> {
        let metadata = handle.metadata()?;
        let entry = match metadata.file_type() {
            kind if kind.is_file() => Entry::File,
            kind if kind.is_dir() => Entry::Directory { empty: false },
            kind if kind.is_symlink() => Entry::Symlink(
                rustix::fs::readlinkat(handle, "", Vec::new())?.to_string_lossy().into_owned(),
            ),
            _ => Entry::Special,
        };
        Ok(Self {
            entry,
            mode: metadata.mode() & 0o7777,
            uid: metadata.uid(),
            gid: metadata.gid(),
            size: metadata.size(),
            inode: (metadata.dev(), metadata.ino()),
            names: metadata.nlink(),
        })
    }

    /// Its content may have changed. An inode's number alone is soon used again.
    pub fn is_same_entry(&self, other: &Self) -> bool {
        let marks =
            |it: &Self| (std::mem::discriminant(&it.entry), it.inode, it.mode, it.uid, it.gid);
        marks(self) == marks(other)
    }
}

#[derive(Debug, Default)]
pub struct Observed {
    pub found: Option<Found>,
    pub same_content: bool,
    /// The declared owner and group, resolved.
    pub uid: Option<u32>,
    pub gid: Option<u32>,
    /// Similar names beside a missing file.
    pub hint: String,
    /// For an undo: the file is not as we left it.
    pub changed_since: bool,
    /// For an undo: the SHA-256 of the content that this was told from.
    pub sha256: Option<String>,
    /// What it had when it was last seen.
    pub remembered: Attributes,
    /// The group of a set-group-ID directory that it would be made in.
    pub inherited_gid: Option<u32>,
    /// It is about to hold a Secret, or has only just been declared to.
    pub gains_secret: bool,
    /// The file has another name, and a user other than its owner can make names in its directory.
    pub may_be_planted: bool,
}

pub fn observe(file: &File, look: &mut Look<'_>) -> Result<Observed, Problem> {
    let path = Path::new(&file.path);
    let mut observed = Observed { found: find(path).doing("read", path)?, ..Observed::default() };
    match (&file.shape, &observed.found) {
        (Shape::File(Some(_)), Some(_))
            if is_kernel_file(path) && kernel_values::is_write_only(path) =>
        {
            let message = format!(
                "{} is write-only, so it can't be read back. Use `sysctls`, or a script with `everyBoot`.",
                file.path
            );
            return Err(Problem::new(Reason::WriteOnly, message).hopeless());
        }
        (Shape::File(Some(content)), Some(found @ Found { entry: Entry::File, .. })) => {
            observed.same_content =
                has_content(path, found, content, look.store).doing("read", path)?;
        }
        (Shape::File(None), None) => observed.hint = near_names(path),
        _ => {}
    }
    if let Some(original) = &file.undoing {
        let is_file = observed.found.as_ref().is_some_and(|found| found.entry == Entry::File);
        observed.sha256 = is_file.then(|| sha256(path)).transpose().doing("read", path)?;
        observed.changed_since = !original.is_ours(look.store, &observed);
    }
    let parent = || fs::metadata(paths::existing_parent(path)).ok();
    match (file.kept(&observed), &file.shape) {
        (_, Shape::Absent) => {}
        (None, _) => {
            observed.inherited_gid =
                parent().filter(|it| it.mode() & 0o2000 != 0).map(|it| it.gid());
        }
        (Some(found), Shape::File(_)) if found.names > 1 => {
            let is_open =
                |it: fs::Metadata| it.mode() & 0o002 != 0 || ![0, found.uid].contains(&it.uid());
            observed.may_be_planted = parent().is_some_and(is_open);
        }
        _ => {}
    }
    observed.remembered = look.attributes;
    // An edited file is not ours, and others may depend on reading it.
    observed.gains_secret =
        file.private && look.id.kind == Kind::File && (look.is_new || !observed.same_content);
    if file.shape != Shape::Absent {
        let host = &mut *look.host;
        observed.uid =
            file.owner.as_ref().map(|name| host.accounts.uid(&host.systemd, name)).transpose()?;
        observed.gid =
            file.group.as_ref().map(|name| host.accounts.gid(&host.systemd, name)).transpose()?;
    }
    Ok(observed)
}

pub fn find(path: &Path) -> io::Result<Option<Found>> {
    let mut found = match paths::open(path, OFlags::PATH) {
        Err(error)
            if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) =>
        {
            return Ok(None);
        }
        handle => Found::of(&handle?)?,
    };
    if let Entry::Directory { empty } = &mut found.entry {
        *empty = fs::read_dir(path)?.next().is_none();
    }
    Ok(Some(found))
}

/// The kernel's settings, which read back in a form of their own.
pub fn is_kernel_file(path: &Path) -> bool {
    path.starts_with("/proc") || path.starts_with("/sys")
}

/// Copies `from` to `to`, and gives the SHA-256 of what passed.
pub fn copy_hashing(from: &mut impl Read, to: &mut impl io::Write) -> io::Result<String> {
    let (mut digest, mut buffer) = (Sha256::new(), [0; 16 << 10]);
    loop {
        match from.read(&mut buffer)? {
            0 => return Ok(hex::encode(digest.finalize())),
            length => {
                digest.update(&buffer[..length]);
                to.write_all(&buffer[..length])?;
            }
        }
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
pub fn sha256(path: &Path) -> io::Result<String> {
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
    let sha256 = copy_hashing(&mut reader(path)?, &mut io::sink())?;
    if metadata.size() > 1 << 20 && is_settled {
        LARGE.with_borrow_mut(|large| large.insert(path.to_owned(), (stamp, sha256.clone())));
    }
    Ok(sha256)
}

fn has_content(path: &Path, found: &Found, content: &Content, store: &Store) -> io::Result<bool> {
    match content {
        Content::Inline(blob) if !is_kernel_file(path) => {
            let wanted = blob.bytes();
            if found.size != wanted.len() as u64 {
                return Ok(false);
            }
            let mut bytes = Vec::with_capacity(wanted.len());
            paths::open(path, OFlags::RDONLY)?.take(found.size).read_to_end(&mut bytes)?;
            Ok(bytes == wanted)
        }
        Content::Inline(blob) => {
            let (live, wanted) =
                (io::read_to_string(reader(path)?)?, String::from_utf8_lossy(blob.bytes()));
            Ok(kernel_values::holds(&path.to_string_lossy(), &live, &kernel_value(&wanted)))
        }
        _ => Ok(sha256(path)? == content.sha256(path, store)),
    }
}

impl Content {
    /// What [`sha256`] gives once this is at `path`.
    pub(super) fn sha256(&self, path: &Path, store: &Store) -> String {
        match self {
            Self::Inline(blob) if is_kernel_file(path) => {
                hex::encode(Sha256::digest(kernel_value(&String::from_utf8_lossy(blob.bytes()))))
            }
            Self::Inline(blob) => hex::encode(Sha256::digest(blob.bytes())),
            Self::Saved(sha256) => sha256.clone(),
            Self::Remote(remote) => {
                super::remote::expected_sha256(remote, store).cloned().unwrap_or_default()
            }
        }
    }
}

/// Spacing is the kernel's own, and a choice reads back as `always [never]`.
fn kernel_value(text: &str) -> String {
    let chosen = text.split_whitespace().find_map(|word| word.strip_prefix('[')?.strip_suffix(']'));
    chosen.map_or_else(|| kernel_values::as_shown(text), str::to_owned) + "\n"
}

/// Suggests for the first part of the path that is missing.
pub fn near_names(path: &Path) -> String {
    let Some(missing) = path.ancestors().take_while(|ancestor| !ancestor.exists()).last() else {
        return String::new();
    };
    let siblings = missing
        .parent()
        .and_then(|parent| fs::read_dir(parent).ok())
        .into_iter()
        .flatten()
        .flatten();
    let names = siblings.take(10_000).map(|entry| entry.file_name().to_string_lossy().into_owned());
    text::did_you_mean(&missing.file_name().unwrap_or_default().to_string_lossy(), names)
}

#[cfg(test)]
mod tests {
    #[test]
    fn kernel_values_compare_by_meaning() {
        assert_eq!(super::kernel_value("always madvise [never]\n"), super::kernel_value("never"));
        assert_eq!(super::kernel_value("1024\t65000\n"), super::kernel_value("1024  65000"));
    }
}
