//! Tells which changes concern the files that kubelet and the container runtime read at start.

use std::path::{Path, PathBuf};

use super::real::{resolve, resolve_entry, unbound};
use crate::{
    host::{
        Host,
        discovery::expand,
        files::{Entry, FileChange, Work},
        mount_table::{self, Mounted},
    },
    model::{CriticalUnits, PathPattern},
};

/// The real locations of the daemons' start files on this host.
pub struct StartFiles {
    mounts: Vec<Mounted>,
    /// Each unit with the places of its files, and of the links that lead to those files.
    units: Vec<(String, Vec<Place>)>,
}

struct Place {
    /// The part before the first wildcard, which rules most paths out quickly.
    start: PathBuf,
    pattern: PathPattern,
}

impl StartFiles {
    pub fn locate(host: &dyn Host, critical: &CriticalUnits) -> Self {
        let (mounts, mut units) = (mount_table::read(host).unwrap_or_default(), Vec::new());
        for daemon in critical.daemons() {
            let mut places = Vec::new();
            let mut add = |path: &Path, rest: &Path| {
                let resolved = resolve(host, path);
                let links = resolved.links.iter().map(|link| (link, Path::new("")));
                for (start, rest) in links.chain([(&resolved.path, rest)]) {
                    let start = unbound(&mounts, start);
                    places.push(Place { pattern: PathPattern(start.join(rest)), start });
                }
            };
            for pattern in &daemon.start_files {
                let (start, rest) = pattern.split();
                add(&start, &rest);
                // A file in a drop-in directory may be a link to another place.
                if rest != Path::new("") {
                    expand(host, pattern).iter().for_each(|file| add(file, "".as_ref()));
                }
            }
            units.push((daemon.unit.clone(), places));
        }
        Self { mounts, units }
    }

    /// Returns the units that would read something else at their next start.
    pub fn readers(&self, host: &dyn Host, changes: &[&FileChange]) -> Vec<String> {
        let changed = changes.iter().filter(|it| changes_content(it));
        let paths = changed.map(|it| unbound(&self.mounts, &resolve_entry(host, &it.path).path));
        let paths = Vec::from_iter(paths);
        let is_changed =
            |at: &Place| paths.iter().any(|it| it.starts_with(&at.start) && at.pattern.matches(it));
        let reading = self.units.iter().filter(|(_, places)| places.iter().any(is_changed));
        let mut units = Vec::from_iter(reading.map(|(unit, _)| unit.clone()));
        units.dedup();
        units
    }
}

fn changes_content(change: &FileChange) -> bool {
    let was_directory_or_nothing =
        change.before.as_ref().is_none_or(|it| matches!(it.entry, Entry::Directory { .. }));
    match change.work {
        Work::Metadata => false,
        Work::MakeDirectory | Work::Remove { .. } => !was_directory_or_nothing,
        Work::Write(_) | Work::Link(_) => true,
    }
}
