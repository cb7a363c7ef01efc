//! The directory underneath a mount. The agent makes it immutable, so that while the mount is
//! missing, writes fail instead of filling the disk below.

use std::path::{Path, PathBuf};

use super::{boot_order, fstab::Row};
use crate::{
    host::{Host, mount_table::Mounted},
    kinds::{paths, procedure::Step},
    model::Doing,
};

/// These trees are created at each boot, and the kernel or systemd mounts on them.
const KERNEL_TREES: [&str; 3] = ["/dev", "/proc", "/sys"];

pub struct BarePoint {
    path: PathBuf,
    /// `None` if the directory is missing, or can't be locked.
    pub is_locked: Option<bool>,
    /// The directory may be locked, even if it has to be created first.
    pub is_lockable: bool,
}

impl BarePoint {
    pub fn read(host: &dyn Host, table: &[Mounted], path: &Path, wanted: Option<&Row>) -> Self {
        let around = table.iter().filter(|it| it.point != path && path.starts_with(&it.point));
        let parent = around.max_by_key(|it| it.point.as_os_str().len());
        // Don't touch a directory on a network file system, since a server that is down would block
        // the agent.
        let is_reachable = !KERNEL_TREES.iter().any(|it| path.starts_with(it))
            && parent.is_none_or(|it| !boot_order::is_remote_type(&it.file_system));
        // A lock would also stop writes through a bind mount of this very directory.
        let is_shown = parent.is_some_and(|parent| {
            let inner = path.strip_prefix(&parent.point).unwrap_or(path);
            let inner = Path::new(&parent.root).join(inner);
            table.iter().any(|it| it.device == parent.device && Path::new(&it.root) == inner)
        });
        let is_used = wanted
            .is_some_and(|row| row.needed_paths().any(|it| paths::resolve(host, it).path == path));
        Self {
            path: path.to_owned(),
            is_locked: is_reachable.then(|| host.is_mount_point_locked(path)).flatten(),
            is_lockable: is_reachable && !is_shown && !is_used,
        }
    }

    pub fn needs_lock(&self) -> bool {
        self.is_lockable && self.is_locked == Some(false)
    }

    pub fn set_locked(&self, is_locked: bool) -> Step {
        let path = self.path.clone();
        Step::call(move |cx| {
            let result = cx.host.lock_mount_point(&path, is_locked);
            result.doing("change the immutable attribute of the directory underneath", &path)
        })
    }
}
