//! Mounts and swap that come and go. inotify says nothing when a directory is covered by another.

use std::{
    collections::BTreeSet,
    fs::File,
    io::{self, Read, Seek},
    path::PathBuf,
    time::Duration,
};

use rustix::event::{PollFd, PollFlags, poll};

use crate::host::mount_table::{self, Mounted, unescape};

/// Pods mount and unmount in bursts, so the table is read at most once in this time.
const PAUSE: Duration = Duration::from_millis(100);

pub enum Change {
    /// Something was mounted or unmounted at these points.
    Mounts(Vec<PathBuf>),
    Swaps,
}

pub fn current() -> Vec<Mounted> {
    let table = std::fs::read(mount_table::PATH).unwrap_or_default();
    mount_table::parse(&String::from_utf8_lossy(&table))
}

pub fn listen(deliver: impl Fn(Change) + Send + 'static) -> io::Result<()> {
    let mut table = File::open(mount_table::PATH)?;
    let mut known = read(&mut table)?;
    let swaps = File::open("/proc/swaps").ok();
    std::thread::spawn(move || {
        loop {
            let files = [&table].into_iter().chain(&swaps);
            let mut waits = Vec::from_iter(files.map(|it| PollFd::new(it, PollFlags::PRI)));
            // Whatever ends the wait, reading the table tells what has happened.
            let _ = poll(&mut waits, None);
            if waits.get(1).is_some_and(|it| !it.revents().is_empty()) {
                deliver(Change::Swaps);
            }
            if let Ok(now) = read(&mut table) {
                let points = now.symmetric_difference(&known).filter_map(|it| it.split(' ').nth(4));
                deliver(Change::Mounts(points.map(|it| unescape(it).into()).collect()));
                known = now;
            }
            std::thread::sleep(PAUSE);
        }
    });
    Ok(())
}

/// Returns one line for each mount, with its ids, device, root, mount point and options.
fn read(table: &mut File) -> io::Result<BTreeSet<String>> {
    let mut bytes = Vec::new();
    table.rewind().and_then(|()| table.read_to_end(&mut bytes))?;
    let start = |line: &str| line.split(' ').take(6).collect::<Vec<_>>().join(" ");
    Ok(String::from_utf8_lossy(&bytes).lines().map(start).collect())
}
