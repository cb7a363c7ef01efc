//! How each match was before our first change to it, and the way back to that state.

use std::collections::{BTreeMap, BTreeSet};

use hostconfig_crds::resources::FileType;
use serde::{Deserialize, Serialize};

use super::found::{MAX_MATCHES, State};
use crate::{
    host::{archives::Shape, files::Xattrs},
    kinds::file::{SET_ID, Wanted},
};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct History {
    /// The paths that we have changed, with no links in them.
    pub entries: BTreeMap<String, Past>,
    /// The paths of an earlier record that someone else has removed, and that need no record any more.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub gone: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Past {
    pub was: State,
    /// Each value that we have given to the mode, the owner and the group.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub modes: BTreeSet<u32>,
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub uids: BTreeSet<u32>,
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub gids: BTreeSet<u32>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub existence: Option<Existence>,
    /// Tells whether a regular file has other content by now.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub content: Option<Stamp>,
}

/// A file's inode, its size, and the time of its last write.
pub type Stamp = (u64, u64, Option<jiff::Timestamp>);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Existence {
    /// `shape` is `None` for a file whose content was not kept.
    Removed { shape: Option<Shape>, bytes: u64, xattrs: Xattrs },
    /// `parents` counts the directories that were made for the entry.
    Created { shape: Shape, parents: usize },
}

impl History {
    pub fn saved_contents(&self) -> Vec<String> {
        self.entries.values().filter_map(|it| Some(it.saved()?.0.to_owned())).collect()
    }

    pub fn saved_bytes(&self) -> u64 {
        self.entries.values().filter_map(|it| Some(it.saved()?.1)).sum()
    }

    pub fn merge(mut self, later: Self) -> Self {
        for path in &later.gone {
            self.entries.remove(path);
        }
        for (path, later) in later.entries {
            if let Some(first) = self.entries.get_mut(&path) {
                first.merge(later);
            } else if self.entries.len() < MAX_MATCHES {
                self.entries.insert(path, later);
            }
        }
        self
    }

    /// Edits each record, and drops those that have no change left in them.
    pub fn edit(&mut self, mut edit: impl FnMut(&str, &mut Past)) {
        self.entries.retain(|path, past| {
            edit(path, past);
            past.changes() > 0
        });
    }
}

impl Past {
    pub fn of(was: State, ours: Wanted, existence: Option<Existence>) -> Self {
        let changed = |old: u32, new: u32| BTreeSet::from_iter((old != new).then_some(new));
        Self {
            was,
            modes: changed(was.attributes.mode, ours.mode),
            uids: changed(was.attributes.uid, ours.uid),
            gids: changed(was.attributes.gid, ours.gid),
            existence,
            content: None,
        }
    }

    pub fn changes(&self) -> usize {
        self.modes.len() + self.uids.len() + self.gids.len() + usize::from(self.existence.is_some())
    }

    /// The SHA-256 and the size of the content that is kept of a removed file.
    fn saved(&self) -> Option<(&str, u64)> {
        match &self.existence {
            Some(Existence::Removed { shape: Some(Shape::File(sha256)), bytes, .. }) => {
                Some((sha256, *bytes))
            }
            _ => None,
        }
    }

    fn merge(&mut self, later: Self) {
        let is_removed = matches!(self.existence, Some(Existence::Removed { .. }));
        if self.was.file_type != later.was.file_type {
            // Someone has replaced the entry. Only an entry that we have removed can still come back.
            if !is_removed {
                *self = later;
            }
            return;
        }
        let (first, next) = (&mut self.was.attributes, later.was.attributes);
        for (was, ours, later_was, later_ours) in [
            (&mut first.mode, &mut self.modes, next.mode, later.modes),
            (&mut first.uid, &mut self.uids, next.uid, later.uids),
            (&mut first.gid, &mut self.gids, next.gid, later.gids),
        ] {
            if ours.is_empty() && !is_removed {
                *was = later_was;
            }
            ours.extend(later_ours);
        }
        self.existence = self.existence.take().or(later.existence);
    }

    /// Whether a mode or a group of ours has let users write who could not before.
    fn has_let_others_write(&self) -> bool {
        let was = self.was.attributes.mode;
        let had_right = if self.gids.is_empty() { was } else { was & !0o020 };
        self.modes.iter().chain([&was]).any(|mode| mode & 0o022 & !had_right != 0)
    }

    /// Takes back each attribute that still has a value of ours. The flag is true if something has to stay.
    pub fn attributes_back(&self, now: Wanted) -> (Wanted, bool) {
        let (was, mut is_partial) = (self.was.attributes, false);
        let mut back = |ours: &BTreeSet<u32>, now: u32, was: u32| {
            is_partial |= !ours.is_empty() && now != was && !ours.contains(&now);
            if ours.contains(&now) { was } else { now }
        };
        let mut goal = Wanted {
            mode: back(&self.modes, now.mode, was.mode),
            uid: back(&self.uids, now.uid, was.uid),
            gid: back(&self.gids, now.gid, was.gid),
        };
        // A program must not come to run with other rights, or be set-ID again after another user has had it.
        let gains_rights =
            goal.mode & !now.mode & SET_ID != 0 || (goal.uid, goal.gid) != (now.uid, now.gid);
        // The owners that we gave it count too, because an earlier pass may have put the owner back already.
        let mut owners = self.uids.iter().chain([&now.uid]);
        let is_trusted = (goal.uid, goal.gid) == (was.uid, was.gid)
            && owners.all(|uid| [0, was.uid].contains(uid))
            && !self.has_let_others_write();
        if self.was.file_type == FileType::File && gains_rights && !is_trusted {
            is_partial |= goal.mode & SET_ID != 0;
            goal.mode &= !SET_ID;
        }
        (goal, is_partial)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with((mode, uid): (u32, u32)) -> Wanted {
        Wanted { mode, uid, gid: 0 }
    }

    fn changed(was: (u32, u32), ours: (u32, u32)) -> Past {
        Past::of(State { file_type: FileType::File, attributes: with(was) }, with(ours), None)
    }

    #[test]
    fn only_our_own_values_go_back_and_set_id_only_to_a_program_that_stayed_its_owners() {
        for (was, ours, now, goal, is_partial) in [
            ((0o666, 0), (0o644, 7), (0o644, 7), (0o666, 0), false),
            ((0o666, 0), (0o644, 7), (0o600, 7), (0o600, 0), true),
            ((0o666, 0), (0o644, 0), (0o644, 8), (0o666, 8), false),
            ((0o4777, 0), (0o755, 0), (0o755, 0), (0o4777, 0), false),
            ((0o4755, 0), (0o755, 7), (0o755, 7), (0o755, 0), true),
            ((0o4755, 0), (0o755, 7), (0o755, 0), (0o755, 0), true),
            ((0o4755, 0), (0o777, 0), (0o777, 0), (0o755, 0), true),
            ((0o4755, 7), (0o755, 7), (0o755, 0), (0o755, 0), true),
        ] {
            assert_eq!(changed(was, ours).attributes_back(with(now)), (with(goal), is_partial));
        }
    }

    #[test]
    fn each_attribute_keeps_its_value_from_before_our_first_change_to_it() {
        let mut past = changed((0o666, 1), (0o644, 1));
        past.merge(changed((0o644, 2), (0o600, 3)));
        assert_eq!(past.attributes_back(with((0o600, 3))), (with((0o666, 2)), false));
    }
}
