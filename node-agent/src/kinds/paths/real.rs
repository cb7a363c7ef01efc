//! Resolves paths through the host's symbolic links and bind mounts.

use std::path::{Component, Path, PathBuf};

use crate::host::{Host, files::Entry, mount_table::Mounted};

/// The kernel has the same limit.
const MAX_LINKS: usize = 40;

pub struct Resolved {
    /// The path without links. Components that don't exist yet are kept as written.
    pub path: PathBuf,
    /// The symbolic links that were followed.
    pub links: Vec<PathBuf>,
}

/// Follows every symbolic link, including a final one and a dangling one.
pub fn resolve(host: &dyn Host, path: &Path) -> Resolved {
    let (mut real, mut links) = (PathBuf::from("/"), Vec::new());
    if host.resolve(path).is_some_and(|it| it == path) {
        return Resolved { path: path.to_owned(), links };
    }
    let mut rest = path.to_owned();
    loop {
        let mut components = rest.components();
        let Some(first) = components.next() else { return Resolved { path: real, links } };
        let mut next = components.as_path().to_owned();
        if first == Component::ParentDir {
            real.pop();
        } else if first != Component::CurDir {
            real.push(first);
        }
        let is_plain = host.resolve(&real).is_some_and(|it| it == real);
        if !is_plain
            && links.len() < MAX_LINKS
            && let Ok(Some(found)) = host.find(&real)
            && let Entry::Symlink(target) = found.entry
        {
            links.push(real.clone());
            real.pop();
            next = Path::new(&target).join(next);
        }
        rest = next;
    }
}

/// Like [`resolve`], but doesn't follow a link in the last component.
pub fn resolve_entry(host: &dyn Host, path: &Path) -> Resolved {
    let Some((parent, name)) = path.parent().zip(path.file_name()) else {
        return resolve(host, path);
    };
    let parent = resolve(host, parent);
    Resolved { path: parent.path.join(name), ..parent }
}

/// Translates a resolved path inside a bind mount to the same entry in the mount's source. All the
/// names of one entry give the same result.
pub fn unbound(mounts: &[Mounted], path: &Path) -> PathBuf {
    let source = || {
        let around = mounts.iter().filter(|it| path.starts_with(&it.point));
        let mount = around.max_by_key(|it| it.point.as_os_str().len())?;
        let inner = Path::new(&mount.root).join(path.strip_prefix(&mount.point).ok()?);
        let showing =
            mounts.iter().filter(|it| it.device == mount.device && inner.starts_with(&it.root));
        let widest = showing.min_by_key(|it| it.root.len())?;
        Some(widest.point.join(inner.strip_prefix(&widest.root).ok()?).components().collect())
    };
    source().unwrap_or_else(|| path.to_owned())
}

/// Returns the real path of a directory, and the mount point of its file system.
pub fn place(host: &dyn Host, mounts: &[Mounted], directory: &Path) -> (PathBuf, PathBuf) {
    let real = unbound(mounts, &resolve(host, directory).path);
    let points = mounts.iter().map(|it| &it.point).filter(|it| real.starts_with(it));
    let point = points.max_by_key(|it| it.as_os_str().len()).cloned().unwrap_or_default();
    (real, point)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_name_of_an_entry_comes_to_its_name_in_the_widest_mount() {
        let mounts = [
            ("8:1", "/", "/"),
            ("8:2", "/", "/data"),
            ("8:2", "/etcd", "/var/lib/etcd"),
            ("8:1", "/", "/host"),
        ];
        let mounts = mounts.map(|(device, root, point)| {
            let (flags, file_system, source, options) = Default::default();
            let (device, root, point) = (device.into(), root.into(), point.into());
            Mounted { device, root, point, flags, file_system, source, options }
        });
        for (path, source) in [
            ("/var/lib/etcd/member", "/data/etcd/member"),
            ("/var/lib/etcd", "/data/etcd"),
            ("/host/etc", "/etc"),
            ("/var/lib/etcd2", "/var/lib/etcd2"),
        ] {
            assert_eq!(unbound(&mounts, path.as_ref()), Path::new(source));
        }
    }
}
