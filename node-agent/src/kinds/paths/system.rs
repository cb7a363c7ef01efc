//! Refuses changes that would harm paths that the system needs. Every change of every kind is checked here.

use std::path::{Path, PathBuf};

use hostconfig_crds::{
    reason::Reason,
    system_paths::{Class, SystemPath, SystemPaths},
};

use super::real::{resolve, resolve_entry, unbound};
use crate::{
    host::{
        Host,
        files::{Content, Entry, FileChange, Found, Work},
        mount_table::{self, Mounted},
    },
    model::{CriticalUnits, Problem, places::UNIT_DIRECTORIES},
};

const STICKY: u32 = 0o1000;
const SET_ID: u32 = 0o6000;
const OPENING: &str = "letting other users write";
const CLOSING: &str = "taking away access to";

/// The real locations of the system's paths on this host.
pub struct Guard<'a> {
    host: &'a dyn Host,
    mounts: Vec<Mounted>,
    system: SystemPaths,
}

impl<'a> Guard<'a> {
    pub fn read(host: &'a dyn Host, critical: &CriticalUnits) -> Result<Self, Problem> {
        let mounts = mount_table::read(host)?;
        let system = SystemPaths::located(paths_of_node(critical), |path| {
            let resolved = resolve(host, path);
            let places = resolved.links.into_iter().chain([resolved.path]);
            places.flat_map(|place| names(&mounts, place)).collect()
        });
        Ok(Self { host, mounts, system })
    }

    pub fn permit_purge(&self, directory: &Path) -> Result<(), Problem> {
        let names = names(&self.mounts, resolve_entry(self.host, directory).path);
        let Some(harmed) = names.iter().find_map(|it| self.system.harmed_by_purge(it)) else {
            return Ok(());
        };
        Err(refusal("purging", directory, &harmed, "Purge a directory of your own instead."))
    }

    /// `is_wanted` is true for a mount, and false for an unmount.
    pub fn permit_mount(&self, point: &Path, is_wanted: bool) -> Result<(), Problem> {
        let real = resolve(self.host, point).path;
        // Changing the options of an existing mount hides nothing.
        let is_adjusted = is_wanted && self.mounts.iter().any(|it| it.point == real);
        let is_harmed = |it: &&SystemPath| match it.class {
            Class::Essential | Class::Private if it.place == real => true,
            Class::Essential | Class::Private | Class::Credentials | Class::Sealed => {
                !is_adjusted && self.host.stat(&it.place).is_some()
            }
            Class::NodeData => !is_wanted && self.host.list(&it.place).next().is_some(),
            _ => false,
        };
        let sealed = self.system.covering(&real).filter(|it| it.class == Class::Sealed);
        let Some(harmed) = self.system.within(&real).filter(is_harmed).chain(sealed).next() else {
            return Ok(());
        };
        let verb = if is_wanted { "mounting over" } else { "unmounting" };
        Err(refusal(verb, point, &harmed.name, "Check the path, or edit /etc/fstab instead."))
    }

    pub fn permit_change(&self, change: &FileChange) -> Result<(), Problem> {
        for name in names(&self.mounts, resolve_entry(self.host, &change.path).path) {
            for system in self.system.covering(&name) {
                if let Some(verb) = self.harm(change, system.class, system.place == name) {
                    let advice = match verb {
                        OPENING => "Check its `mode`, `owner` and `group`: only root may write it.",
                        CLOSING => &format!(
                            "Check its `mode` or `maxMode`, which would make the mode {:04o}.",
                            change.mode
                        ),
                        _ => "Check the path, and that no var in it is empty.",
                    };
                    return Err(refusal(verb, &change.path, &system.name, advice));
                }
            }
        }
        Ok(())
    }

    /// The further rules for a change to a resolved path that the config has matched, and has not named.
    pub fn permit_match(&self, change: &FileChange) -> Result<(), Problem> {
        let (path, Some(before)) = (&change.path, &change.before) else { return Ok(()) };
        let names = names(&self.mounts, path.clone());
        let mut covering = names.iter().flat_map(|it| self.system.covering(it));
        let system = covering.find(|it| it.class.is_recursive()).map(|it| it.name.as_str());
        let advice = "Narrow the entry, or give each file an entry of its own.";
        match (&change.work, system) {
            (Work::Remove { .. }, Some(system)) => Err(refusal("removing", path, system, advice)),
            (Work::Metadata, Some(system)) if change.mode & !before.mode & 0o002 != 0 => {
                Err(refusal(OPENING, path, system, advice))
            }
            (Work::Metadata, _)
                if before.entry == Entry::File
                    && before.mode & !change.mode & SET_ID != 0
                    && (system.is_some() || path.starts_with("/usr")) =>
            {
                let advice = "Allow the set-ID bits, as in `maxMode: \"6755\"`, and keep the owner and group. To clear the bit, give the file an entry of its own.";
                Err(refusal("clearing the set-ID bit of", path, &path.to_string_lossy(), advice))
            }
            _ => Ok(()),
        }
    }

    /// Returns the verb for the harm that the change would do to a path of this class, or `None` if
    /// the change is allowed.
    fn harm(
        &self,
        change: &FileChange,
        class: Class,
        is_the_path_itself: bool,
    ) -> Option<&'static str> {
        let is_new_directory = change.before.is_none() && change.work == Work::MakeDirectory;
        let is_only_set_up =
            change.work == Work::Metadata || (is_new_directory && is_the_path_itself);
        if class == Class::Sealed && !is_only_set_up {
            return Some("changing");
        }
        let before = change.before.as_ref()?;
        if class == Class::Unpurged && !is_the_path_itself {
            return None;
        }
        let is_file = matches!(class, Class::File | Class::PublicFile | Class::Credentials);
        let leads_to_a_file = |target: &str| {
            change.path.parent().is_some_and(|parent| self.host.is_file(&parent.join(target)))
        };
        match &change.work {
            Work::Remove { .. } => Some("removing"),
            Work::Link(target) if is_file && leads_to_a_file(target) => None,
            Work::Link(_) | Work::MakeDirectory => Some("replacing"),
            Work::Write(_) if before.entry != Entry::File => Some("replacing"),
            Work::Write(Content::Inline(blob)) if blob.bytes().trim_ascii().is_empty() => {
                Some("emptying")
            }
            Work::Write(_) | Work::Metadata => harm_of_metadata(change, before, class),
        }
    }
}

/// The paths that this node's kubelet and runtime need, wherever they are installed.
fn paths_of_node(critical: &CriticalUnits) -> Vec<(Class, PathBuf)> {
    let mut paths = Vec::from_iter(critical.static_pod_path.clone().map(|it| (Class::Data, it)));
    for daemon in critical.daemons() {
        let files = daemon.programs.iter().chain(&daemon.needed_files);
        paths.extend(files.map(|it| (Class::File, it.clone())));
        paths.push((Class::Data, format!("{}/{}.d", UNIT_DIRECTORIES[0], daemon.unit).into()));
    }
    paths
}

fn harm_of_metadata(change: &FileChange, before: &Found, class: Class) -> Option<&'static str> {
    let (gained, lost) = (change.mode & !before.mode, before.mode & !change.mode);
    let needed = match class {
        Class::Essential | Class::Shared if before.mode & STICKY != 0 => STICKY | 0o003,
        Class::Essential | Class::Shared => 0o001,
        Class::PublicFile => 0o105,
        Class::Private | Class::File => 0o100,
        _ => return None,
    };
    // Ubuntu's own /var/log can be written by the group syslog.
    let group_gains = class != Class::Shared
        && change.gid != 0
        && change.mode & 0o020 != 0
        && (gained & 0o020 != 0 || change.gid != before.gid);
    let others_gain = gained & 0o002 != 0 && (class != Class::Shared || change.mode & STICKY == 0);
    if ![0, before.uid].contains(&change.uid) || group_gains || others_gain {
        Some(OPENING)
    } else {
        (lost & needed != 0).then_some(CLOSING)
    }
}

/// Returns the resolved path, and also its path in the source of a bind mount if that differs.
fn names(mounts: &[Mounted], path: PathBuf) -> Vec<PathBuf> {
    let mut names = vec![unbound(mounts, &path), path];
    names.dedup();
    names
}

fn refusal(verb: &str, path: &Path, harmed: &str, advice: &str) -> Problem {
    let harmed = if path == Path::new(harmed) { "it" } else { harmed };
    let cause = format!("{verb} {} is refused, because the system needs {harmed}", path.display());
    Problem::new(Reason::Protected, cause).advise(advice)
}
