//! What `/proc` says of a process.

use std::path::PathBuf;

use super::flags::Flags;
use crate::host::Host;

/// A chain of parents is followed no further than this.
const MAX_ANCESTORS: usize = 8;

pub struct Process {
    pub id: u32,
    pub name: String,
    pub flags: Flags,
}

pub fn ids(host: &dyn Host) -> impl Iterator<Item = u32> + use<> {
    host.list("/proc".as_ref()).filter_map(|it| it.file_name()?.to_str()?.parse().ok())
}

pub fn name(host: &dyn Host, id: u32) -> String {
    read(host, id, "comm").trim_end().to_owned()
}

/// k3s overwrites its command line with one string, so a line without separators is split at its spaces.
pub fn arguments(host: &dyn Host, id: u32) -> Vec<String> {
    let line = read(host, id, "cmdline");
    let line = line.trim_end_matches('\0');
    line.split(if line.contains('\0') { '\0' } else { ' ' }).map(str::to_owned).collect()
}

/// Whether the process is in a container with process IDs of its own.
pub fn is_in_container(host: &dyn Host, id: u32) -> bool {
    field(&read(host, id, "status"), "NSpid:").len() > 1
}

/// Takes the text of `/proc/PID/cgroup`, and returns the innermost service first.
pub fn services_in(cgroups: &str) -> impl Iterator<Item = &str> {
    cgroups.lines().rev().flat_map(|line| line.rsplit('/')).filter(|it| it.ends_with(".service"))
}

impl Process {
    /// Returns `None` unless the process is root's, and is in no container with process IDs of its own.
    pub fn read(host: &dyn Host, id: u32) -> Option<Self> {
        if field(&read(host, id, "status"), "Uid:").first() != Some(&0) || is_in_container(host, id)
        {
            return None;
        }
        let directory = host.resolve(&file(id, "cwd")).unwrap_or_default();
        let flags = Flags { words: arguments(host, id), directory };
        Some(Self { id, name: name(host, id), flags })
    }

    /// Returns `None` if the program has been replaced since the process started.
    pub fn program(&self, host: &dyn Host) -> Option<PathBuf> {
        host.resolve(&file(self.id, "exe"))
    }

    /// This path leads to the program even after its file has been replaced.
    pub fn running_program(&self) -> PathBuf {
        file(self.id, "exe")
    }

    pub fn variable(&self, host: &dyn Host, name: &str) -> Option<String> {
        let all = read(host, self.id, "environ");
        all.split('\0').find_map(|it| it.strip_prefix(name)?.strip_prefix('=')).map(str::to_owned)
    }

    /// The IDs of the process, its parent and so on, without that of init.
    pub fn lineage(&self, host: &dyn Host) -> Vec<u32> {
        let parent = |id: &u32| field(&read(host, *id, "status"), "PPid:").first().copied();
        let all = std::iter::successors(Some(self.id), parent);
        all.take_while(|id| *id > 1).take(MAX_ANCESTORS).collect()
    }

    /// The services that the process's cgroups are named after, the innermost first.
    pub fn services(&self, host: &dyn Host) -> Vec<String> {
        let cgroups = read(host, self.id, "cgroup");
        let mut names = Vec::from_iter(services_in(&cgroups));
        names.dedup();
        names.into_iter().map(str::to_owned).collect()
    }

    /// A pod may share the host's process IDs.
    pub fn is_in_pod(&self, host: &dyn Host) -> bool {
        read(host, self.id, "cgroup").contains("kubepods")
    }
}

fn file(id: u32, name: &str) -> PathBuf {
    format!("/proc/{id}/{name}").into()
}

/// The files of a process that has ended read as empty.
pub fn read(host: &dyn Host, id: u32, name: &str) -> String {
    host.lossy_text(&file(id, name)).unwrap_or_default()
}

fn field(status: &str, name: &str) -> Vec<u32> {
    let line = status.lines().find_map(|line| line.strip_prefix(name)).unwrap_or_default();
    line.split_whitespace().filter_map(|it| it.parse().ok()).collect()
}
