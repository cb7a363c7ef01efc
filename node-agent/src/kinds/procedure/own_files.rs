//! Tracks the files that a procedure writes whole, so that a Revert leaves a file alone if someone
//! else has changed it.

use std::path::PathBuf;

use hostconfig_crds::{reason::Reason, reference::ResourceId};

use crate::{
    host::files::{FileChange, Work},
    kinds::{contract::Cx, file::content_sha256},
    model::{Problem, Records},
};

/// A version is recorded before it is written, and the write may fail, so the previous version counts too.
const VERSIONS: usize = 2;

/// The digests of what one change writes, by path.
pub struct Versions(Vec<(PathBuf, String)>);

impl Versions {
    /// A rollback declares no files, so the files that the resource has owned before count too.
    pub fn of<'a>(
        id: &ResourceId,
        changes: impl Iterator<Item = &'a FileChange>,
        own_files: &[PathBuf],
        records: &Records,
    ) -> Self {
        let known = records.notes.own_files.get(id);
        let version = |change: &FileChange| {
            let Work::Write(content) = &change.work else { return None };
            let is_own = own_files.contains(&change.path)
                || known.is_some_and(|it| it.contains_key(&change.path));
            let digest = || records.digest(&content_sha256(content, &change.path, records));
            is_own.then(|| (change.path.clone(), digest()))
        };
        Self(changes.filter_map(version).collect())
    }

    pub fn record(&self, id: &ResourceId, records: &mut Records) {
        for (path, digest) in &self.0 {
            let files = records.notes.edit().own_files.entry(id.clone()).or_default();
            let versions = files.entry(path.clone()).or_default();
            versions.retain(|it| it != digest);
            versions.push(digest.clone());
            versions.drain(..versions.len().saturating_sub(VERSIONS));
        }
    }
}

/// Fails if a file to be reverted has content that the resource didn't write.
pub fn permit_revert(cx: &Cx<'_>, changes: &[&FileChange]) -> Result<(), Problem> {
    let records = cx.records();
    let is_foreign = |change: &&&FileChange| {
        let ours = records.notes.own_files.get(cx.id).and_then(|it| it.get(&change.path));
        let found = change.replaces.as_ref().map(|sha256| records.digest(sha256));
        ours.zip(found).is_some_and(|(ours, found)| !ours.contains(&found))
    };
    let Some(change) = changes.iter().find(is_foreign) else { return Ok(()) };
    let cause = format!("someone has changed {} since it was last written", change.path.display());
    Err(Problem::new(Reason::Conflict, cause))
}
