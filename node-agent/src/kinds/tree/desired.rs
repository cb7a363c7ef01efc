//! The desired state of a tree, and the record of how its entries were before.

use std::{collections::BTreeMap, path::PathBuf};

use hostconfig_crds::revision::Blob;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::{
    host::{
        archives::{Listing, Shape},
        files::{Remote, Xattrs},
    },
    kinds::file::Limits,
};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Tree {
    pub path: String,
    pub source: Source,
    /// The mode of the tree's own directory.
    pub mode: Option<u32>,
    pub owner: Option<String>,
    pub group: Option<String>,
    pub purge: bool,
    #[serde(default, skip_serializing_if = "Limits::are_unset")]
    pub limits: Limits,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Source {
    Files {
        contents: BTreeMap<String, Blob>,
        is_private: bool,
    },
    /// An archive, or a directory in an image.
    Archive {
        remote: Remote,
        strip: usize,
    },
    /// Archives that fill the directory together, each with the number of parts to strip.
    Archives(Vec<(Remote, usize)>),
    /// Puts the recorded entries back. A rollback does so even if someone else has written them since.
    Undo {
        history: History,
        rolls_back: bool,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct EntryState {
    pub shape: Shape,
    pub mode: u32,
    pub uid: u32,
    pub gid: u32,
}

/// The record of the entries that we have changed, by name. The tree's own directory has the empty name.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct History {
    pub entries: BTreeMap<String, EntryHistory>,
    pub made_parents: usize,
    /// The entries of an earlier record that are back in their original state.
    pub settled: Vec<String>,
    /// The size of all the kept originals together.
    #[serde(default)]
    pub kept_bytes: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct EntryHistory {
    pub was: Option<EntryState>,
    /// The file was past the limit on kept originals, so its content is gone.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_lost: bool,
    /// Our last two versions of the entry. Two are needed, because each is recorded before a write that may
    /// fail.
    pub ours: Vec<Option<Shape>>,
    /// The extended attributes of an entry that we have removed.
    #[serde(default, skip_serializing_if = "Xattrs::is_empty")]
    pub xattrs: Xattrs,
}

impl History {
    pub fn saved_contents(&self) -> Vec<String> {
        let content = |past: &EntryHistory| match &past.was.as_ref()?.shape {
            Shape::File(sha256) if !past.is_lost => Some(sha256.clone()),
            _ => None,
        };
        self.entries.values().filter_map(content).collect()
    }

    /// Whether the entry is as one of our last two changes left it.
    pub fn is_ours(&self, name: &str, now: Option<&EntryState>) -> bool {
        self.entries.get(name).is_some_and(|it| it.ours.contains(&now.map(|it| it.shape.clone())))
    }
}

impl Tree {
    pub(super) fn restoring(path: &str, history: History, rolls_back: bool) -> Self {
        let (path, source) = (path.to_owned(), Source::Undo { history, rolls_back });
        let (mode, owner, group, purge, limits) = Default::default();
        Self { path, source, mode, owner, group, purge, limits }
    }

    pub(super) fn rolls_back(&self) -> bool {
        matches!(self.source, Source::Undo { rolls_back: true, .. })
    }

    pub(super) fn path_of(&self, name: &str) -> PathBuf {
        if name.is_empty() {
            self.path.clone().into()
        } else {
            format!("{}/{name}", self.path).into()
        }
    }

    /// Returns the entry name for a path inside the tree.
    pub(super) fn name_of<'a>(&self, path: &'a str) -> Option<&'a str> {
        path.strip_prefix(&self.path)?.strip_prefix('/')
    }
}

pub fn listing_of(contents: &BTreeMap<String, Blob>, is_private: bool) -> Listing {
    let mode = if is_private { 0o600 } else { 0o644 };
    let entry = |blob: &Blob| (Shape::File(hex::encode(Sha256::digest(blob.bytes()))), mode);
    Listing(contents.iter().map(|(name, blob)| (name.clone(), entry(blob))).collect())
}
