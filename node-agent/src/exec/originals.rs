//! Tells when the recorded original of a file is no longer the one that a Revert should put back.
//!
//! A link or a mount among a path's parents can come to lead to another place, whose files have
//! originals of their own. And what someone has written while no config managed a file is its new original.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
};

use hostconfig_crds::{
    reason::Reason,
    reference::{Kind, ResourceId},
};

use crate::{
    host::mount_table::{self, Mounted},
    kinds::{self, Cx, CxMut, RenderedResource, Verdict, paths},
    model::{Entry, Problem, UndoStep},
};

/// Finds the place of each resource of one check. A place is the real directory that a path leads to.
#[derive(Default)]
pub struct Places {
    mounts: Option<Vec<Mounted>>,
    by_directory: HashMap<PathBuf, String>,
}

impl Places {
    /// Moves the resource's ledger entries to its present place. Returns true if they were of another place.
    pub fn follow(
        &mut self,
        work: &CxMut<'_>,
        resource: &RenderedResource,
    ) -> Result<bool, Problem> {
        let Some(place) = self.of(work, resource)? else { return Ok(false) };
        let (mut records, mut has_moved) = (work.records.borrow_mut(), false);
        for id in resource.desired.claims() {
            if records.ledger.entries.get(&id).is_some_and(|it| it.place.as_ref() != Some(&place)) {
                let entry = records.ledger.edit().entries.get_mut(&id);
                has_moved |= entry.is_some_and(|entry| entry.move_to(&place));
            }
        }
        Ok(has_moved)
    }

    /// Refuses to revert a resource in another place than the one that was changed.
    pub fn permit_revert(
        &mut self,
        work: &CxMut<'_>,
        resource: &RenderedResource,
    ) -> Result<(), Problem> {
        let Some(place) = self.of(work, resource)? else { return Ok(()) };
        let ledger = &work.records.borrow().ledger;
        let is_elsewhere = |id: &ResourceId| {
            ledger.entries.get(id).and_then(|it| it.place.as_ref()).is_some_and(|it| *it != place)
        };
        if !resource.desired.claims().iter().any(is_elsewhere) {
            return Ok(());
        }
        let message =
            "a link or a mount has changed, so the path no longer leads to what was written";
        Err(Problem::new(Reason::Conflict, message))
    }

    fn of(
        &mut self,
        work: &CxMut<'_>,
        resource: &RenderedResource,
    ) -> Result<Option<String>, Problem> {
        let path = resource.desired.path();
        let is_tree = resource.desired.kind() == Kind::Tree;
        let Some(directory) = (if is_tree { path } else { path.and_then(Path::parent) }) else {
            return Ok(None);
        };
        if !self.by_directory.contains_key(directory) {
            let mounts = self.mounts.take().map_or_else(|| mount_table::read(work.host), Ok)?;
            let place = paths::place(work.host, self.mounts.insert(mounts), directory);
            let digest = work.records.borrow().digest(&format!("{place:?}"));
            self.by_directory.insert(directory.to_owned(), digest);
        }
        Ok(self.by_directory.get(directory).cloned())
    }
}

/// Forgets the original of a file that someone has changed while no config managed it.
/// Returns true if the resource was unmanaged at all, and must be assessed again.
pub async fn forget_outdated(
    work: &CxMut<'_>,
    resource: &RenderedResource,
    cx: &mut Cx<'_>,
) -> bool {
    let mut claims = resource.desired.claims();
    claims.retain(|id| cx.records().ledger.entries.get(id).is_some_and(|it| it.was_unmanaged));
    if claims.is_empty() || resource.desired.path().is_none() {
        return false;
    }
    let attributes = cx.attributes;
    for id in &claims {
        let undo = kinds::of(id.kind).undo(&UndoStep::restoring(id), &cx.records());
        let Some(undo) = undo else { continue };
        // Ask what a Revert would do. If it would leave the file alone, someone has changed that file.
        let is_changed = match kinds::of(undo.kind()).assess(&*undo, cx).await {
            Ok(Verdict::Change(change)) => change.caveat.is_some(),
            Ok(_) => true,
            Err(problem) => problem.reason == Reason::Conflict,
        };
        if is_changed {
            let mut records = work.records.borrow_mut();
            records.ledger.edit().entries.entry(id.clone()).and_modify(Entry::forget_originals);
        }
    }
    work.records.borrow_mut().ledger.edit().note_managed(&claims);
    cx.attributes = attributes;
    true
}
