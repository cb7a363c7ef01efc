//! Reads an image's unpacked layers as overlayfs would show them. The kernel never follows one of the image's
//! links here, so none can lead to a file of the host.

use std::{
    collections::BTreeSet,
    ffi::{OsStr, OsString},
    fs::{self, Metadata},
    io,
    os::unix::fs::{FileTypeExt, MetadataExt},
    path::{Component, Path, PathBuf},
};

use rustix::io::Errno;

use crate::host::local::cri::images::Mount;

/// The kernel gives up after as many links.
const MAX_LINKS: usize = 40;

pub struct Layers {
    /// The top layer comes first.
    pub roots: Vec<PathBuf>,
    /// The extended attribute that marks a directory which hides the layers below it.
    pub opaque: &'static str,
}

#[derive(Clone)]
pub enum Node {
    /// The directory in each layer that contributes to it, top first, and its mode.
    Directory(Vec<PathBuf>, u32),
    File(PathBuf, u32),
    Link(PathBuf),
    /// A device, socket or pipe.
    Special,
}

impl Layers {
    /// Returns `None` if the layers are not plain directories of this host.
    pub fn of(mounts: &[Mount]) -> Option<Self> {
        let [Mount { kind, source, options }] = mounts else { return None };
        let roots = match kind.as_str() {
            "bind" => vec![PathBuf::from(source)],
            "overlay" => {
                let lower = options.iter().find_map(|it| it.strip_prefix("lowerdir="))?;
                lower.split(':').map(PathBuf::from).collect()
            }
            _ => return None,
        };
        let is_rootless = options.iter().any(|it| it == "userxattr");
        let opaque = if is_rootless { "user.overlay.opaque" } else { "trusted.overlay.opaque" };
        roots.iter().all(|it| it.is_absolute() && it.is_dir()).then_some(Self { roots, opaque })
    }

    /// Follows `path` from the image's root, through every link. Returns the real path and what is there, or
    /// `None` if the path leads to nothing.
    pub fn resolve(&self, path: &Path) -> io::Result<Option<(PathBuf, Node)>> {
        let root = Node::Directory(self.roots.clone(), 0o755);
        let (mut trail, mut rest, mut links) = (Vec::<(OsString, Node)>::new(), path.to_owned(), 0);
        loop {
            let here = trail.last().map_or(&root, |it| &it.1).clone();
            let mut parts = rest.components();
            let Some(part) = parts.next() else {
                let names = trail.iter().map(|it| &it.0);
                return Ok(Some((Path::new("/").join(PathBuf::from_iter(names)), here)));
            };
            let Node::Directory(directories, _) = here else { return Ok(None) };
            let mut next = parts.as_path().to_owned();
            match part {
                Component::RootDir => trail.clear(),
                Component::ParentDir => trail.truncate(trail.len().saturating_sub(1)),
                Component::Normal(name) => match self.entry(&directories, name)? {
                    Some(Node::Link(target)) if links < MAX_LINKS => {
                        links += 1;
                        next = target.join(next);
                    }
                    None | Some(Node::Link(_)) => return Ok(None),
                    Some(node) => trail.push((name.to_owned(), node)),
                },
                Component::CurDir | Component::Prefix(_) => {}
            }
            rest = next;
        }
    }

    /// Returns the names that any layer has in a directory. [`Self::entry`] tells which of them are deleted.
    pub fn names(directories: &[PathBuf]) -> io::Result<BTreeSet<OsString>> {
        let mut names = BTreeSet::new();
        for directory in directories {
            for entry in fs::read_dir(directory)? {
                names.insert(entry?.file_name());
            }
        }
        Ok(names)
    }

    /// Looks a name up in a directory, and follows no link.
    pub fn entry(&self, directories: &[PathBuf], name: &OsStr) -> io::Result<Option<Node>> {
        let (mut merged, mut mode) = (Vec::new(), None);
        for path in directories.iter().map(|it| it.join(name)) {
            let found = match fs::symlink_metadata(&path) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
                found => found?,
            };
            if !found.is_dir() {
                if merged.is_empty() {
                    return leaf(path, &found);
                }
                break;
            }
            let is_opaque = self.is_opaque(&path)?;
            mode.get_or_insert(found.mode());
            merged.push(path);
            if is_opaque {
                break;
            }
        }
        Ok(mode.map(|mode| Node::Directory(merged, mode)))
    }

    fn is_opaque(&self, directory: &Path) -> io::Result<bool> {
        let mut value = [0_u8; 1];
        match rustix::fs::lgetxattr(directory, self.opaque, &mut value[..]) {
            Ok(_) => Ok(value == *b"y"),
            Err(Errno::NODATA | Errno::NOTSUP | Errno::RANGE) => Ok(false),
            Err(error) => Err(error.into()),
        }
    }
}

/// Returns `None` for a whiteout, which is how a layer deletes an entry of the layers below it.
fn leaf(path: PathBuf, found: &Metadata) -> io::Result<Option<Node>> {
    Ok(match found.file_type() {
        kind if kind.is_file() => Some(Node::File(path, found.mode())),
        kind if kind.is_symlink() => Some(Node::Link(fs::read_link(path)?)),
        kind if kind.is_char_device() && found.rdev() == 0 => None,
        _ => Some(Node::Special),
    })
}
