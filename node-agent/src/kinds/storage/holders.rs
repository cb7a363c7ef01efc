//! Finds out what keeps a mount busy.

use std::path::{Path, PathBuf};

use crate::host::{Host, files::Entry, mount_table};

const SHOWN: usize = 5;

/// Describes the first few users of the mount. Only links are read, so a hung file system can't block this.
pub fn of(host: &dyn Host, point: &Path) -> Vec<String> {
    let mounts = mount_table::read(host).unwrap_or_default().into_iter().map(|it| it.point);
    let below = mounts.filter(|it| it != point && it.starts_with(point));
    let leads_inside = |link: PathBuf| {
        let found = host.find(&link).ok().flatten();
        matches!(found.map(|it| it.entry), Some(Entry::Symlink(target)) if Path::new(&target).starts_with(point))
    };
    let process = |directory: PathBuf| {
        let id: u32 = directory.file_name()?.to_str()?.parse().ok()?;
        let mut links = ["cwd", "root", "exe"]
            .map(|it| directory.join(it))
            .into_iter()
            .chain(host.list(&directory.join("fd")));
        let name = || host.lossy_text(&directory.join("comm")).unwrap_or_default();
        links.any(leads_inside).then(|| format!("{} (pid {id})", name().trim()))
    };
    let loop_device = |directory: PathBuf| {
        let file = host.lossy_text(&directory.join("loop/backing_file")).ok()?;
        Path::new(&file).starts_with(point).then(|| format!("a loop device on {}", file.trim()))
    };
    let swaps =
        super::swapping::active(host).into_iter().filter(|it| Path::new(it).starts_with(point));
    below
        .map(|it| format!("the mount at {}", it.display()))
        .chain(swaps.map(|it| format!("the swap file {it}")))
        .chain(host.list("/sys/block".as_ref()).filter_map(loop_device))
        .chain(host.list("/proc".as_ref()).filter_map(process))
        .take(SHOWN)
        .collect()
}
