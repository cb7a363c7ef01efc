//! Writes files durably, and with their attributes.

use std::{
    collections::BTreeSet,
    fs::{self, DirBuilder, File},
    io::{self, Write},
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
};

use rustix::{
    fs::{OFlags, XattrFlags},
    io::Errno,
};

use super::paths;
use crate::{
    host::files::Xattrs,
    model::{Doing, Problem},
};

const ACL: &str = "system.posix_acl_access";
const CAPABILITIES: &str = "security.capability";

/// Makes a directory that only root may enter, with its parents, unless it is there.
pub fn make_private(directory: &Path) -> Result<(), Problem> {
    make_all_private([directory])
}

pub fn make_all_private<'a>(all: impl IntoIterator<Item = &'a Path>) -> Result<(), Problem> {
    let mut made_in = BTreeSet::new();
    for directory in all.into_iter().filter(|it| !it.is_dir()) {
        made_in
            .extend(directory.ancestors().take_while(|it| !it.is_dir()).filter_map(Path::parent));
        let created = DirBuilder::new().recursive(true).mode(0o700).create(directory);
        created.doing("create", directory)?;
    }
    made_in.into_iter().try_for_each(|parent| sync_directory(parent).doing("sync", parent))
}

pub fn create_private(path: &Path) -> io::Result<File> {
    paths::open(path, OFlags::RDWR | OFlags::CREATE | OFlags::EXCL)
}

pub fn sync_directory(directory: &Path) -> io::Result<()> {
    // The final dot makes the open fail, and not block, if someone has put a pipe in the directory's place.
    match File::open(directory.join("."))?.sync_all() {
        // Some file systems don't support syncing a directory.
        Err(error) if error.kind() == io::ErrorKind::InvalidInput => Ok(()),
        other => other,
    }
}

/// Durably replaces a file in a directory that only we read.
pub fn replace_private(path: &Path, bytes: &[u8]) -> io::Result<()> {
    replace_with(path, |file| file.write_all(bytes))
}

/// The temporary file that is left behind if the agent is killed during [`replace_with`].
pub fn unfinished(path: &Path) -> PathBuf {
    path.with_added_extension("new")
}

/// Durably replaces a file in a directory that only root writes.
pub fn replace_with(path: &Path, fill: impl FnOnce(&mut File) -> io::Result<()>) -> io::Result<()> {
    let staged = unfinished(path);
    let _ = fs::remove_file(&staged);
    let write = || {
        let mut file = create_private(&staged)?;
        fill(&mut file)?;
        file.sync_all()?;
        fs::rename(&staged, path)
    };
    write().inspect_err(|_| drop(fs::remove_file(&staged)))?;
    sync_directory(path.parent().unwrap_or(path))
}

/// Copies extended attributes, which include ACLs and the SELinux label.
pub fn copy_attributes(from: &File, to: &File) -> io::Result<()> {
    set_acl(None, to)?;
    for (name, value) in attributes_of(from)? {
        rustix::fs::fsetxattr(to, &name[..], &value, XattrFlags::empty())?;
    }
    Ok(())
}

/// Gives a file its capabilities back after `chown`, which clears them. The new owner gains nothing by that,
/// because a write clears them too.
pub fn keeping_capabilities(file: &File, chown: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
    let found = read_sized(|buffer| rustix::fs::fgetxattr(file, CAPABILITIES, buffer));
    chown()?;
    let Ok(value) = found else { return Ok(()) };
    Ok(rustix::fs::fsetxattr(file, CAPABILITIES, &value, XattrFlags::empty())?)
}

/// The SELinux label is left out, because a new entry gets its label from the policy.
pub fn read_xattrs(path: &Path) -> io::Result<Xattrs> {
    let all = attributes_of(&paths::open(path, OFlags::RDONLY)?)?.into_iter();
    let all = all.filter_map(|(name, value)| Some((String::from_utf8(name).ok()?, value)));
    let own = all.filter(|(name, _)| name != "security.selinux");
    Ok(own.map(|(name, value)| (name, hex::encode(value))).collect())
}

pub fn write_xattrs(all: &Xattrs, to: &File) -> io::Result<()> {
    for (name, value) in all {
        let value = hex::decode(value).map_err(io::Error::other)?;
        rustix::fs::fsetxattr(to, name, &value, XattrFlags::empty())?;
    }
    Ok(())
}

fn attributes_of(file: &File) -> io::Result<Vec<(Vec<u8>, Vec<u8>)>> {
    let names = match read_sized(|buffer| rustix::fs::flistxattr(file, buffer)) {
        Err(Errno::NOTSUP) => Vec::new(),
        other => other?,
    };
    // These attributes sign the old content, so the new content would fail their check.
    let is_signature = |name: &[u8]| name == b"security.ima" || name == b"security.evm";
    let names =
        names.split(|byte| *byte == 0).filter(|name| !name.is_empty() && !is_signature(name));
    let with_value = |name: &[u8]| {
        Ok((name.to_owned(), read_sized(|buffer| rustix::fs::fgetxattr(file, name, buffer))?))
    };
    names.map(with_value).collect()
}

/// The ACL that a new file in `directory` inherits.
pub fn default_acl(directory: &Path) -> Option<Vec<u8>> {
    read_sized(|buffer| rustix::fs::getxattr(directory, "system.posix_acl_default", buffer)).ok()
}

/// With `None`, this removes the ACL that a staged file may have inherited from the staging directory.
pub fn set_acl(acl: Option<&[u8]>, to: &File) -> io::Result<()> {
    let Some(acl) = acl else {
        // The call usually fails, because the file has no ACL.
        let _ = rustix::fs::fremovexattr(to, ACL);
        return Ok(());
    };
    Ok(rustix::fs::fsetxattr(to, ACL, acl, XattrFlags::empty())?)
}

fn read_sized(read: impl Fn(&mut [u8]) -> Result<usize, Errno>) -> Result<Vec<u8>, Errno> {
    // 64 KiB is the kernel's limit, both for a value and for the list of names.
    let mut buffer = vec![0; 1 << 16];
    let length = read(&mut buffer)?;
    buffer.truncate(length);
    Ok(buffer)
}
