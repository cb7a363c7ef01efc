//! How a file was before our first change, and whether it is still as we left it.

use std::fs;

use hostconfig_crds::reason::Reason;
use serde::{Deserialize, Serialize};

use super::{
    Content, File, Shape,
    attributes::SET_ID,
    observe::{self, Entry, Observed},
    plan::{Action, Work},
};
use crate::{
    host::atomic::{self, Stage},
    problem::Problem,
    resource,
    store::Store,
};

/// Larger files are replaced without a copy.
const MAX_SAVED_BYTES: u64 = 256 << 20;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Original {
    was: Was,
    mode: u32,
    uid: u32,
    gid: u32,
    pub(super) made_parents: usize,
    /// Digests of our last two versions: each is noted before it is written, and the write may fail.
    ours: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
enum Was {
    Absent,
    /// With the SHA-256 of its saved content, once we have touched that.
    File(Option<String>),
    TooLarge,
    Directory,
    Symlink(String),
}

/// A copy of a file's first content, to be moved into the store once it is synced.
pub(super) struct StagedCopy {
    pub from: std::path::PathBuf,
    pub to: std::path::PathBuf,
}

impl Original {
    pub(super) fn capture(
        action: &Action,
        known: Option<&resource::Original>,
        store: &Store,
        stage: &mut Stage,
    ) -> Result<(Self, Option<StagedCopy>), Problem> {
        let path = &action.path;
        let content_known =
            matches!(known, Some(resource::Original::File(known)) if known.was != Was::File(None));
        let mut copy = None;
        let was = match action.before.as_ref().map(|found| (&found.entry, found.size)) {
            None | Some((Entry::Special, _)) => Was::Absent,
            Some((Entry::Directory { .. }, _)) => Was::Directory,
            Some((Entry::Symlink(target), _)) => Was::Symlink(target.clone()),
            Some((Entry::File, _)) if action.work == Work::Metadata || content_known => {
                Was::File(None)
            }
            Some((Entry::File, size)) if size > MAX_SAVED_BYTES => Was::TooLarge,
            Some((Entry::File, _)) => {
                let from = stage.scratch_path();
                let save = || {
                    let mut file = atomic::create_private(&from)?;
                    let sha256 = observe::copy_hashing(&mut observe::reader(path)?, &mut file)?;
                    stage.written(&file).map(|()| sha256)
                };
                let sha256 = save().map_err(|error| {
                    let (path, state) = (path.display(), crate::store::DIRECTORY);
                    Problem::io(format_args!("keep the original of {path} in {state}"), error)
                })?;
                copy = Some(StagedCopy { from, to: store.original(&sha256) });
                Was::File(Some(sha256))
            }
        };
        let ours = match &action.work {
            Work::Metadata => None,
            Work::Write(content) => Some(Was::File(Some(content.sha256(path, store)))),
            Work::MakeDirectory => Some(Was::Directory),
            Work::Link(target) => Some(Was::Symlink(target.clone())),
            Work::Remove { .. } => Some(Was::Absent),
        };
        let (mode, uid, gid) =
            action.before.as_ref().map_or((0, 0, 0), |found| (found.mode, found.uid, found.gid));
        let made_parents = path
            .ancestors()
            .skip(1)
            .take_while(|parent| fs::symlink_metadata(parent).is_err())
            .count();
        Ok((
            Self {
                was,
                mode,
                uid,
                gid,
                made_parents,
                ours: ours.iter().map(|ours| store.digest(ours)).collect(),
            },
            copy,
        ))
    }

    /// The first record stands. A later one adds only what the first had no need to know.
    pub fn and(mut self, later: Self) -> Self {
        if self.was == Was::File(None) {
            self.was = later.was;
        }
        self.ours.extend(later.ours);
        self.ours.dedup();
        self.ours.drain(..self.ours.len().saturating_sub(2));
        self
    }

    pub fn saved_content(&self) -> Option<&str> {
        if let Was::File(sha256) = &self.was { sha256.as_deref() } else { None }
    }

    pub fn restore(&self, path: &str) -> File {
        let shape = match &self.was {
            Was::Absent | Was::TooLarge => Shape::Absent,
            Was::File(sha256) => Shape::File(sha256.clone().map(Content::Saved)),
            Was::Directory => Shape::Directory,
            Was::Symlink(target) => Shape::Symlink(target.clone()),
        };
        File {
            path: path.to_owned(),
            mode: Some(self.mode).filter(|_| !matches!(shape, Shape::Symlink(_))),
            owner: Some(self.uid.to_string()),
            group: Some(self.gid.to_string()),
            shape,
            undoing: Some(Box::new(self.clone())),
            ..File::default()
        }
    }

    pub(super) fn is_ours(&self, store: &Store, observed: &Observed) -> bool {
        let now = match observed.found.as_ref().map(|found| &found.entry) {
            None => Was::Absent,
            Some(Entry::File) => Was::File(observed.sha256.clone()),
            Some(Entry::Directory { .. }) => Was::Directory,
            Some(Entry::Symlink(target)) => Was::Symlink(target.clone()),
            Some(Entry::Special) => return false,
        };
        self.ours.contains(&store.digest(&now))
    }

    /// With no copy of the content, there is no telling what its present owner has put in it.
    pub(super) fn permit_taking_back(&self, owner: u32) -> Result<(), Problem> {
        if self.was != Was::File(None) || self.mode & SET_ID == 0 || [0, self.uid].contains(&owner)
        {
            return Ok(());
        }
        let message = format!("it was set-ID, and user {owner} has been able to change it since");
        Err(Problem::new(Reason::Conflict, message))
    }

    pub(super) fn permit_undo(&self, changed_since: bool) -> Result<(), Problem> {
        match (&self.was, changed_since) {
            (Was::TooLarge, _) => Err(Problem::new(
                Reason::NotFound,
                format!("the original was over {} MiB, and was not kept", MAX_SAVED_BYTES >> 20),
            )),
            (_, true) => Err(Problem::new(
                Reason::Conflict,
                "someone has changed it since it was last written",
            )),
            (_, false) => Ok(()),
        }
    }
}
