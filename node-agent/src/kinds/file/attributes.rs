//! Decides an entry's mode, owner and group, including those that are not declared.

use std::collections::BTreeSet;

use super::{
    desired::{File, Shape},
    observe::Observed,
    original::SET_ID,
    wanted::Wanted,
};
use crate::{
    host::files::{Entry, Found},
    model::Attributes,
};

const SET_GROUP_ID: u32 = 0o2000;

impl File {
    pub(super) fn wanted(&self, observed: &Observed) -> Wanted {
        if let Some(reverted) = self.reverted(observed) {
            return reverted;
        }
        let was = self.found_of_same_type(observed).map_or_else(
            || self.for_new(observed),
            |found| Wanted { mode: found.mode, uid: found.uid, gid: found.gid },
        );
        let (uid, gid) = (observed.uid.unwrap_or(was.uid), observed.gid.unwrap_or(was.gid));
        let mut mode = was.mode;
        if let Shape::File(content) = &self.shape {
            // A new owner or group clears the set-ID bits, as chown does. If it did not, one user's program
            // would run with another's rights.
            let stays_roots_own = content.is_some() && (was.uid, was.gid, uid) == (0, 0, 0);
            if (uid, gid) != (was.uid, was.gid) && !stays_roots_own {
                mode &= !SET_ID;
            }
            if observed.gains_secret {
                mode = closed_for_secret(mode);
            }
        }
        Wanted { mode: self.mode.unwrap_or(self.limits.narrow(mode)), uid, gid }
    }

    /// Revert takes back only the values that we set, and keeps any that someone has set since.
    fn reverted(&self, observed: &Observed) -> Option<Wanted> {
        let (Some(original), false) = (&self.undoing, self.rolls_back) else { return None };
        let (set, found) = (original.set.as_ref()?, self.found_of_same_type(observed)?);
        let back =
            |ours: &BTreeSet<u32>, now: u32, was: u32| if ours.contains(&now) { was } else { now };
        let uid = back(&set.uids, found.uid, original.uid);
        let gid = back(&set.gids, found.gid, original.gid);
        let mut mode = back(&set.modes, found.mode, original.mode);
        // A program must not come to run with the rights of another owner or group.
        let is_intended = |it: (u32, u32, u32)| it == (mode, uid, gid);
        if !is_intended((original.mode, original.uid, original.gid))
            && !is_intended((found.mode, found.uid, found.gid))
        {
            mode &= !SET_ID;
        }
        Some(Wanted { mode, uid, gid })
    }

    /// A new entry gets the attributes that it had before it was deleted, or else those that it would get if
    /// made by hand.
    pub(super) fn for_new(&self, observed: &Observed) -> Wanted {
        let had = self.remembered(observed);
        let mode = match self.shape {
            Shape::Directory if observed.inherited_gid.is_some() => 0o755 | SET_GROUP_ID,
            Shape::Directory => 0o755,
            _ if self.private => 0o600,
            _ => 0o644,
        };
        Wanted {
            mode: had.mode.unwrap_or(mode),
            uid: had.uid.unwrap_or(0),
            gid: had.gid.or(observed.inherited_gid).unwrap_or(0),
        }
    }

    fn remembered(&self, observed: &Observed) -> Attributes {
        let applies = match self.shape {
            Shape::File(_) => !observed.remembered.directory,
            Shape::Directory => observed.remembered.directory,
            Shape::Absent | Shape::Symlink(_) => false,
        };
        if applies { observed.remembered } else { Attributes::default() }
    }

    /// Returns the attributes to restore if the entry is deleted. A declared attribute keeps its remembered
    /// value, because another config that shares the file may not declare it.
    pub(super) fn to_remember(&self, observed: &Observed) -> Attributes {
        if matches!(self.shape, Shape::Absent | Shape::Symlink(_)) {
            return Attributes::default();
        }
        let (had, now) = (self.remembered(observed), self.wanted(observed));
        let now = unusual(now, self.shape == Shape::Directory);
        let mut kept = Attributes {
            directory: false,
            mode: if self.mode.is_some() { had.mode } else { now.mode },
            uid: if self.owner.is_some() { had.uid } else { now.uid },
            gid: if self.group.is_some() { had.gid } else { now.gid },
        };
        kept.directory = now.directory && kept != Attributes::default();
        kept
    }
}

/// A file that holds a secret is closed to all but its owner, if every user could read or write it.
pub fn closed_for_secret(mode: u32) -> u32 {
    if mode & 0o006 != 0 { mode & !0o077 } else { mode }
}

/// The attributes to remember for an edited file, in case it has to be created again.
pub fn attributes_of(found: &Found) -> Option<Attributes> {
    let Found { entry: Entry::File, mode, uid, gid, .. } = *found else { return None };
    Some(unusual(Wanted { mode, uid, gid }, false))
}

/// Leaves out the usual values. Most files belong to root and have mode 0644, and so need no record.
fn unusual(Wanted { mode, uid, gid }: Wanted, directory: bool) -> Attributes {
    let unless = |value: u32, usual: u32| (value != usual).then_some(value);
    let mode = unless(mode, if directory { 0o755 } else { 0o644 });
    Attributes { directory, mode, uid: unless(uid, 0), gid: unless(gid, 0) }
}
