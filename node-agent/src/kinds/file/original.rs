//! How a file was before our first change, and whether it is still as we left it.

use std::collections::BTreeSet;

use hostconfig_crds::reason::Reason;
use serde::{Deserialize, Serialize};

use super::wanted::Wanted;
use crate::{
    host::files::{Entry, FileChange, Found, Work, Xattrs},
    model::{Attributes, Problem, Records},
};

pub const SET_ID: u32 = 0o6000;

/// Larger files are replaced without a copy.
pub const MAX_SAVED_BYTES: u64 = 256 << 20;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Original {
    pub(super) was: Was,
    pub(super) mode: u32,
    pub(super) uid: u32,
    pub(super) gid: u32,
    pub(super) made_parents: usize,
    /// The digests of our last two versions. Two are needed, because each is recorded before a write that may
    /// fail.
    pub(super) ours: Vec<String>,
    /// The attributes that we have set. This is `None` if we have created or replaced the entry, so that all
    /// its attributes are ours.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) set: Option<SetAttributes>,
    /// The extended attributes of an entry that we have removed, or replaced with another type.
    #[serde(default, skip_serializing_if = "Xattrs::is_empty")]
    pub(super) xattrs: Xattrs,
    /// Each attribute as it was before we first changed it in place. A field that is dropped goes back to this.
    #[serde(default, skip_serializing_if = "Attributes::is_empty")]
    pub(super) earlier: Attributes,
    /// The mode, owner and group that the saved content had, if a later change than our first has saved it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) saved_with: Option<(u32, u32, u32)>,
}

/// Each value that we have given to the mode, the owner and the group of an entry.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct SetAttributes {
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub(super) modes: BTreeSet<u32>,
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub(super) uids: BTreeSet<u32>,
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub(super) gids: BTreeSet<u32>,
}

impl SetAttributes {
    pub(super) fn by(change: &FileChange) -> Option<Self> {
        let before = change.before.as_ref()?;
        let is_in_place = matches!(
            (&change.work, &before.entry),
            (Work::Metadata, _) | (Work::Write(_), Entry::File)
        );
        let changed = |old: u32, new: u32| BTreeSet::from_iter((old != new).then_some(new));
        is_in_place.then(|| Self {
            modes: changed(before.mode, change.mode),
            uids: changed(before.uid, change.uid),
            gids: changed(before.gid, change.gid),
        })
    }

    pub(super) fn and(self, later: Self) -> Self {
        Self {
            modes: &self.modes | &later.modes,
            uids: &self.uids | &later.uids,
            gids: &self.gids | &later.gids,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Was {
    Absent,
    /// A regular file, with the SHA-256 of its saved content once we have changed that content.
    File(Option<String>),
    TooLarge,
    Directory,
    Symlink(String),
}

impl Original {
    pub fn saved_content(&self) -> Option<&str> {
        if let Was::File(sha256) = &self.was { sha256.as_deref() } else { None }
    }

    pub(super) fn attributes_of_content(&self) -> Wanted {
        let (mode, uid, gid) = self.saved_with.unwrap_or((self.mode, self.uid, self.gid));
        Wanted { mode, uid, gid }
    }

    pub(super) fn made_directory(&self, records: &Records) -> bool {
        self.ours.contains(&records.digest(&Was::Directory))
    }

    pub(super) fn is_ours(
        &self,
        records: &Records,
        found: Option<&Found>,
        sha256: Option<&str>,
    ) -> bool {
        let now = match found.map(|found| &found.entry) {
            None => Was::Absent,
            Some(Entry::File) => Was::File(sha256.map(str::to_owned)),
            Some(Entry::Directory { .. }) => Was::Directory,
            Some(Entry::Symlink(target)) => Was::Symlink(target.clone()),
            Some(Entry::Special) => return false,
        };
        self.ours.contains(&records.digest(&now))
    }

    /// Refuses to make a file set-ID again if another user has owned it, and there is no copy of its content.
    /// That user may have changed the program.
    pub(super) fn permit_restoring_set_id(&self, owner: u32) -> Result<(), Problem> {
        if self.was != Was::File(None) || self.mode & SET_ID == 0 || [0, self.uid].contains(&owner)
        {
            return Ok(());
        }
        let message = format!("it was set-ID, and user {owner} has been able to change it since");
        Err(Problem::new(Reason::Conflict, message))
    }

    pub(super) fn permit_undo(&self, changed_since: bool) -> Result<(), Problem> {
        if self.was == Was::TooLarge {
            let cause =
                format!("the original was over {} MiB, and was not kept", MAX_SAVED_BYTES >> 20);
            return Err(Problem::new(Reason::NotFound, cause));
        }
        let cause = "someone has changed it since it was last written";
        if changed_since { Err(Problem::new(Reason::Conflict, cause)) } else { Ok(()) }
    }
}
