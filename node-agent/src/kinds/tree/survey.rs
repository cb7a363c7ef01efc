//! Looking at a tree's entries. No link is followed on the way to any.

use std::collections::{BTreeMap, BTreeSet};

use hostconfig_crds::{reason::Reason, reference::Kind};

use super::desired::{Node, Tree};
use crate::{
    host::{
        archives::{MAX_ENTRIES, Shape, parent},
        files::{Entry, Found},
        mount_table,
    },
    kinds::{context::Cx, describe::Watch},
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
}

impl Survey {
    pub fn node(&self, name: &str) -> Option<&Node> {
        self.present.get(name)?.node.as_ref()
    }

    pub fn is_directory(&self, name: &str) -> bool {
        self.node(name).is_some_and(|it| it.shape == Shape::Directory)
    }
}

impl Tree {
    /// Of these names, and with `purge` of all others.
    pub(super) async fn survey(
        &self,
        cx: &mut Cx<'_>,
        mut names: BTreeSet<String>,
    ) -> Result<Survey, Problem> {
        let (host, mut survey) =
            (cx.host, Survey { spared: self.spared_names(cx)?, ..Survey::default() });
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
                for inner in
                    host.list(&path).filter(|_| self.purge && !survey.spared.contains(&name))
                {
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

    fn spared_names(&self, cx: &Cx<'_>) -> Result<BTreeSet<String>, Problem> {
        let mut paths = self.spared.clone();
        let ledger = &cx.records().ledger;
        for id in ledger
            .entries
            .keys()
            .filter(|id| self.name_of(&id.key).is_some() && ledger.is_claimed(id))
        {
            paths.push(id.key.clone());
            // An edit's key goes on after its path.
            let spaces =
                id.key.match_indices(' ').filter(|_| id.kind.listed_as() == Kind::FileEdit);
            paths.extend(spaces.map(|(at, _)| id.key[..at].to_owned()));
        }
        let mut names =
            BTreeSet::from_iter(paths.iter().filter_map(|it| self.name_of(it)).map(str::to_owned));
        if let Some(root) = cx.host.resolve(self.path.as_ref()).filter(|_| self.purge) {
            let inside = |point: &std::path::Path| {
                Some(point.strip_prefix(&root).ok()?.to_str()?.to_owned())
            };
            names.extend(
                mount_table::read(cx.host)?
                    .iter()
                    .filter_map(|it| inside(&it.point))
                    .filter(|it| !it.is_empty()),
            );
        }
        Ok(names)
    }
}
