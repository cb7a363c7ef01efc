//! Looking at a tree's entries. No link is followed on the way to any.

use std::collections::{BTreeMap, BTreeSet};

use hostconfig_crds::reason::Reason;

use super::desired::{History, Node, Tree};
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
    model::problem::{Doing, Problem},
};

pub struct Present {
    pub found: Found,
    /// Nothing for a device, socket or pipe.
    pub node: Option<Node>,
}

#[derive(Default)]
pub struct Survey {
    pub present: BTreeMap<String, Present>,
    /// The names that other resources have, and where something is mounted.
    pub spared: BTreeSet<String>,
    /// The source may replace these, but no purge removes them: a package's files, and the links
    /// through which other resources reach their paths.
    unpurged: BTreeSet<String>,
    /// The sources of bind mounts. No purge removes or enters these.
    mount_sources: BTreeSet<String>,
    /// The entries that we have made, and that a package has come to own since.
    pub adopted: BTreeSet<String>,
}

impl Survey {
    /// Whether the entry is spared, or lies inside one that is.
    fn is_anothers(&self, name: &str) -> bool {
        let parents = name.match_indices('/').map(|(at, _)| &name[..at]);
        parents.chain([name]).any(|it| self.spared.contains(it) || self.mount_sources.contains(it))
    }

    pub fn node(&self, name: &str) -> Option<&Node> {
        self.present.get(name)?.node.as_ref()
    }

    pub fn is_directory(&self, name: &str) -> bool {
        self.node(name).is_some_and(|it| it.shape == Shape::Directory)
    }
}

impl Tree {
    pub(super) fn purges(&self, survey: &Survey, name: &str) -> bool {
        self.purge
            && !name.is_empty()
            && !survey.is_anothers(name)
            && !survey.unpurged.contains(name)
    }

    /// Finds out which of the entries that the source lacks belong to a package.
    pub(super) async fn spare_packaged(
        &self,
        cx: &Cx<'_>,
        survey: &mut Survey,
        is_extra: impl Fn(&str) -> bool,
    ) -> Result<(), Problem> {
        // A directory stays as long as anything is in it, and may be listed by no package.
        let is_leaf =
            |it: &Present| it.node.is_some() && it.found.entry != Entry::Directory { empty: false };
        let extra = survey
            .present
            .iter()
            .filter(|(name, it)| is_leaf(it) && is_extra(name) && self.purges(survey, name));
        let names = extra.map(|(name, _)| name.clone()).collect();
        survey.unpurged.extend(packaged(cx, self.path.as_ref(), names).await?);
        Ok(())
    }

    /// Finds out which of the files that we made, and that the source lacks, belong to a package now.
    pub(super) async fn spare_adopted(
        &self,
        cx: &Cx<'_>,
        survey: &mut Survey,
        past: &History,
        is_extra: impl Fn(&str) -> bool,
    ) -> Result<(), Problem> {
        let made = past.entries.iter().filter(|(_, it)| it.was.is_none()).map(|(name, _)| name);
        let going =
            made.filter(|it| is_extra(it) && survey.node(it).is_some() && !survey.is_directory(it));
        survey.adopted = packaged(cx, self.path.as_ref(), going.cloned().collect()).await?;
        Ok(())
    }

    /// Of these names, and with `purge` of all others.
    pub(super) async fn survey(
        &self,
        cx: &mut Cx<'_>,
        mut names: BTreeSet<String>,
    ) -> Result<Survey, Problem> {
        let (host, mut survey) = (cx.host, self.empty_survey(cx)?);
        // Each name comes after its parent's.
        while let Some(name) = names.pop_first() {
            let path = self.path_of(&name);
            let is_reached = name.is_empty() || survey.is_directory(parent(&name));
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
                let root = survey.present.get("").map(|it| it.found.inode.0);
                if self.purge && root.is_some_and(|device| device != found.inode.0) {
                    survey.spared.insert(name.clone());
                }
                let is_purged = self.purge && !survey.is_anothers(&name);
                for inner in is_purged.then(|| host.list(&path)).into_iter().flatten() {
                    let inner =
                        inner.to_str().and_then(|it| self.name_of(it)).ok_or_else(|| {
                            self.refusal(&name, "has an entry whose name is not UTF-8")
                        })?;
                    names.extend((!survey.spared.contains(inner)).then(|| inner.to_owned()));
                }
            }
            let node =
                shape.map(|shape| Node { shape, mode: found.mode, uid: found.uid, gid: found.gid });
            survey.present.insert(name, Present { found, node });
            if survey.present.len() > 2 * MAX_ENTRIES + 1 {
                return Err(self.refusal(
                    "",
                    &format!("has more than the limit of {} entries", 2 * MAX_ENTRIES),
                ));
            }
        }
        Ok(survey)
    }

    fn refusal(&self, name: &str, why: &str) -> Problem {
        let message = format!(
            "{} {why}, so nothing is purged. Check the path, or clear it by hand.",
            self.path_of(name).display()
        );
        Problem::new(Reason::DirectoryNotEmpty, message)
    }

    /// A survey that knows only what must be spared.
    fn empty_survey(&self, cx: &Cx<'_>) -> Result<Survey, Problem> {
        let needed = cx.in_progress.get::<Declarations>().needed_below(cx.host, self)?;
        let (mut names, mut mount_sources) = (needed.written, needed.mount_sources);
        if let Some(root) = cx.host.resolve(self.path.as_ref()).filter(|_| self.purge) {
            let mounts = mount_table::read(cx.host)?;
            let real_root = unbound(&mounts, &root);
            for mount in &mounts {
                let source = unbound(&mounts, &mount.point);
                let inside = source.strip_prefix(&real_root).ok().and_then(|it| it.to_str());
                mount_sources.extend(inside.filter(|it| !it.is_empty()).map(str::to_owned));
                let name = mount.point.strip_prefix(&root).ok().and_then(|it| it.to_str());
                // The tree is a file system of its own then, and fsck needs this directory.
                names.extend(
                    name.map(|it| if it.is_empty() { "lost+found" } else { it }.to_owned()),
                );
            }
        }
        Ok(Survey { spared: names, unpurged: needed.links, mount_sources, ..Survey::default() })
    }
}
