//! Reads a tree's entries from the host, without following any link.

use std::collections::{BTreeMap, BTreeSet};

use hostconfig_crds::reason::Reason;

use super::desired::{EntryState, History, Tree};
use crate::{
    host::{
        archives::{MAX_ENTRIES, Shape, parent},
        files::{Entry, Found},
        mount_table,
    },
    kinds::{
        contract::{Cx, Watch},
        paths::{Declarations, packaged, unbound},
    },
    model::{Doing, Problem},
};

pub struct FoundEntry {
    pub found: Found,
    /// `None` for a device, socket or pipe.
    pub state: Option<EntryState>,
}

#[derive(Default)]
pub struct Observed {
    pub present: BTreeMap<String, FoundEntry>,
    /// The record of the entries that we have changed.
    pub past: History,
    /// The entries that other resources declare, and the mount points.
    pub spared: BTreeSet<String>,
    /// A package's files, and the links through which other resources reach their paths. The source may
    /// replace these, but no purge removes them.
    unpurged: BTreeSet<String>,
    /// The sources of bind mounts. No purge removes or enters these.
    mount_sources: BTreeSet<String>,
    /// The entries that we have made, and that a package has come to own since.
    pub adopted: BTreeSet<String>,
}

impl Observed {
    /// Whether the entry is spared or the source of a bind mount, or lies inside such an entry.
    fn is_off_limits(&self, name: &str) -> bool {
        let parents = name.match_indices('/').map(|(at, _)| &name[..at]);
        parents.chain([name]).any(|it| self.spared.contains(it) || self.mount_sources.contains(it))
    }

    pub fn state(&self, name: &str) -> Option<&EntryState> {
        self.present.get(name)?.state.as_ref()
    }

    pub fn is_directory(&self, name: &str) -> bool {
        self.state(name).is_some_and(|it| it.shape == Shape::Directory)
    }
}

impl Tree {
    pub(super) fn purges(&self, observed: &Observed, name: &str) -> bool {
        self.purge
            && !name.is_empty()
            && !observed.is_off_limits(name)
            && !observed.unpurged.contains(name)
    }

    /// Finds out which of the entries that the source lacks belong to a package.
    pub(super) async fn spare_packaged(
        &self,
        cx: &Cx<'_>,
        observed: &mut Observed,
        is_extra: impl Fn(&str) -> bool,
    ) -> Result<(), Problem> {
        // A directory stays as long as anything is in it, and may be listed by no package.
        let is_leaf = |it: &FoundEntry| {
            it.state.is_some() && it.found.entry != Entry::Directory { empty: false }
        };
        if self.purge {
            let extra = observed.present.iter().filter(|(name, it)| is_leaf(it) && is_extra(name));
            let names = extra.map(|(name, _)| name).filter(|name| self.purges(observed, name));
            let owned = packaged(cx, self.path.as_ref(), names.cloned().collect()).await?;
            observed.unpurged.extend(owned);
        }
        // A package may also have come to own a file that we made. Only a rollback removes that file.
        if !self.rolls_back() {
            let made = observed.past.entries.iter().filter(|(_, it)| it.was.is_none());
            let going = made.map(|(name, _)| name).filter(|it| {
                is_extra(it) && observed.state(it).is_some() && !observed.is_directory(it)
            });
            observed.adopted = packaged(cx, self.path.as_ref(), going.cloned().collect()).await?;
        }
        Ok(())
    }

    /// Reads the entries with these names. With `purge`, it reads all other entries too.
    pub(super) async fn observe_entries(
        &self,
        cx: &mut Cx<'_>,
        mut names: BTreeSet<String>,
    ) -> Result<Observed, Problem> {
        let (host, mut observed) = (cx.host, self.find_spared(cx)?);
        // Each name comes after its parent's.
        while let Some(name) = names.pop_first() {
            let path = self.path_of(&name);
            let is_reached = name.is_empty() || observed.is_directory(parent(&name));
            let found = if is_reached { host.find(&path).doing("read", &path)? } else { None };
            let Some(found) = found else { continue };
            let shape = match &found.entry {
                Entry::File => Some(Shape::File(host.sha256(&path).await.doing("read", &path)?)),
                Entry::Directory { .. } => Some(Shape::Directory),
                Entry::Symlink(target) => Some(Shape::Link(target.clone())),
                Entry::Special => None,
            };
            if shape == Some(Shape::Directory) {
                cx.watches.push(Watch::Directory(path.clone()));
                // A btrfs subvolume is a file system of its own that no mount table lists.
                let root = observed.present.get("").map(|it| it.found.inode.0);
                if self.purge && root.is_some_and(|device| device != found.inode.0) {
                    observed.spared.insert(name.clone());
                }
                let is_purged = self.purge && !observed.is_off_limits(&name);
                for inner in is_purged.then(|| host.list(&path)).into_iter().flatten() {
                    let inner =
                        inner.to_str().and_then(|it| self.name_of(it)).ok_or_else(|| {
                            self.refusal(&name, "has an entry whose name is not UTF-8")
                        })?;
                    names.extend((!observed.spared.contains(inner)).then(|| inner.to_owned()));
                }
            }
            let Found { mode, uid, gid, .. } = found;
            let state = shape.map(|shape| EntryState { shape, mode, uid, gid });
            observed.present.insert(name, FoundEntry { found, state });
            if observed.present.len() > 2 * MAX_ENTRIES + 1 {
                let why = format!("has more than the limit of {} entries", 2 * MAX_ENTRIES);
                return Err(self.refusal("", &why));
            }
        }
        Ok(observed)
    }

    fn refusal(&self, name: &str, why: &str) -> Problem {
        let cause = format!("{} {why}, so nothing is purged", self.path_of(name).display());
        Problem::new(Reason::DirectoryNotEmpty, cause)
            .advise("Check the path, or clear it by hand.")
    }

    /// Finds the entries that the tree must leave alone.
    fn find_spared(&self, cx: &Cx<'_>) -> Result<Observed, Problem> {
        let needed = cx.in_progress.get::<Declarations>().needed_below(cx.host, self)?;
        let (mut names, mut mount_sources) = (needed.written, needed.mount_sources);
        if self.purge
            && let Some(root) = cx.host.resolve(self.path.as_ref())
        {
            let mounts = mount_table::read(cx.host)?;
            let real_root = unbound(&mounts, &root);
            for mount in &mounts {
                let source = unbound(&mounts, &mount.point);
                let inside = source.strip_prefix(&real_root).ok().and_then(|it| it.to_str());
                mount_sources.extend(inside.filter(|it| !it.is_empty()).map(str::to_owned));
                let name = mount.point.strip_prefix(&root).ok().and_then(|it| it.to_str());
                // If the tree itself is a mount point, fsck needs its `lost+found`.
                names.extend(
                    name.map(|it| if it.is_empty() { "lost+found" } else { it }.to_owned()),
                );
            }
        }
        Ok(Observed { spared: names, unpurged: needed.links, mount_sources, ..Observed::default() })
    }
}
