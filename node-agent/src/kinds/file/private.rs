//! Keeps private content from getting more readers when a config goes back. Private content is a secret that
//! stays on the host, or an original that was closed.

use std::path::{Path, PathBuf};

use hostconfig_crds::{
    reason::Reason,
    reference::{Kind, ResourceId},
};
use serde::Deserialize;

use super::{
    desired::{File, Shape},
    observe::Observed,
    original::Original,
    wanted::Wanted,
};
use crate::{
    host::files::{Entry, Found},
    kinds::contract::Cx,
    model::{CONTENT_FIELD, Problem, SECRET_FIELD},
};

pub(super) const CLOSED_ORIGINAL: &str =
    "the earlier content is not put back, because more users could read it now than before";

/// The fields of an edit's record that matter here.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct EditRecord {
    path: String,
    /// This is `None` in the records of early releases, so any of those edits may hold a secret.
    secret_fed: Option<bool>,
}

/// Which secrets keep an entry closed.
#[derive(Clone, Copy, PartialEq)]
pub enum Secrets {
    /// The secrets that no config declares any more. Even a declared attribute may not open them.
    Left,
    /// Declared secrets count too, as they do for a revert.
    All,
    /// A rollback puts its own secrets back together with the attributes, so those don't count.
    OfOthers,
}

impl Wanted {
    pub fn of(found: &Found) -> Self {
        Self { mode: found.mode, uid: found.uid, gid: found.gid }
    }

    /// Whether a user who could not read the file, or enter the directory, can with these attributes.
    pub fn admits_more_than(self, before: Self, is_directory: bool) -> bool {
        let others = if is_directory { 0o001 } else { 0o004 };
        let group = others << 3;
        before.mode & others == 0
            && (self.mode & !before.mode & (group | others) != 0
                || ![0, before.uid].contains(&self.uid)
                || (self.mode & group != 0 && ![0, before.gid].contains(&self.gid)))
    }
}

impl File {
    pub(super) async fn expect_nothing_private_is_opened(
        &self,
        cx: &Cx<'_>,
        observed: &Observed,
    ) -> Result<(), Problem> {
        let secrets = match &self.undoing {
            Some(_) if self.rolls_back => Secrets::OfOthers,
            Some(original) if !observed.changed_since && self.exposes(original, observed) => {
                return Err(Problem::new(Reason::Conflict, CLOSED_ORIGINAL));
            }
            Some(_) => Secrets::All,
            None => Secrets::Left,
        };
        let Some(path) = self.opened_secret(cx, observed, secrets).await else { return Ok(()) };
        let cause = format!(
            "a config has left a secret in {}, so the mode, owner and group stay as they are",
            if self.shape == Shape::Directory { path.to_string_lossy() } else { "it".into() }
        );
        let advice = format!("Take the secret out, and then open {} by hand.", self.path);
        Err(Problem::new(Reason::Conflict, cause).advise(advice))
    }

    /// Whether this state brings the original's content back for more readers than that content had.
    pub(super) fn exposes(&self, original: &Original, observed: &Observed) -> bool {
        let wanted = self.wanted(observed);
        let first = Wanted { mode: original.mode, uid: original.uid, gid: original.gid };
        matches!(self.shape, Shape::File(Some(_)))
            && !observed.same_content
            && wanted.admits_more_than(first, false)
            && wanted.admits_more_than(original.attributes_of_content(), false)
    }

    /// Returns a file with a secret that more users could read once the entry has its desired attributes.
    pub(super) async fn opened_secret(
        &self,
        cx: &Cx<'_>,
        observed: &Observed,
        secrets: Secrets,
    ) -> Option<PathBuf> {
        let found = self.found_of_same_type(observed)?;
        if !matches!(self.shape, Shape::File(None) | Shape::Directory) {
            return None;
        }
        opened_secret(cx, self.path.as_ref(), found, self.wanted(observed), secrets).await
    }
}

/// Returns a file with a secret, at or below `path`, that more users could read if `path` became as `wanted`.
pub async fn opened_secret(
    cx: &Cx<'_>,
    path: &Path,
    found: &Found,
    wanted: Wanted,
    secrets: Secrets,
) -> Option<PathBuf> {
    let is_directory = matches!(found.entry, Entry::Directory { .. });
    if !wanted.admits_more_than(Wanted::of(found), is_directory) {
        return None;
    }
    let top = cx.host.resolve(path)?;
    // A file that is closed itself gains no readers from its directory.
    let is_opened = |file: &Path| {
        let is_open = |it: Found| it.mode & 0o044 != 0 || ![0, found.uid].contains(&it.uid);
        cx.host.resolve(file).is_some_and(|it| it.starts_with(&top))
            && cx.host.stat(file).is_some_and(|it| !is_directory || is_open(it))
    };
    if let Some(file) = edited_with_secrets(cx, secrets).into_iter().find(|it| is_opened(it)) {
        return Some(file);
    }
    for id in written_with_secrets(cx, secrets) {
        if is_opened(id.key.as_ref()) && !loses_secret(cx, &id, is_directory).await {
            return Some(id.key.into());
        }
    }
    None
}

fn edited_with_secrets(cx: &Cx<'_>, secrets: Secrets) -> Vec<PathBuf> {
    let records = cx.records();
    // A checkpoint may bring a secret back.
    let saved = records.trials.configs.values().flat_map(|trial| &trial.checkpoint.entries);
    let saved = saved.filter_map(|(id, entry)| Some((id, entry.as_ref()?)));
    let saved = saved.filter(|_| secrets != Secrets::Left);
    let edits = records.ledger.of_kind(Kind::FileEdit).chain(saved).filter_map(|(_, entry)| {
        let edit = entry.original.as_ref()?.parse_tagged::<EditRecord>()?;
        let may_be_secret = edit.secret_fed != Some(false);
        let counts = match secrets {
            Secrets::Left => entry.claims.is_empty() && edit.secret_fed == Some(true),
            Secrets::All => may_be_secret,
            Secrets::OfOthers => {
                may_be_secret
                    && (entry.claims.iter().any(|it| it.config != cx.config)
                        || entry.released.as_ref().is_some_and(|it| it.config != cx.config))
            }
        };
        counts.then(|| edit.path.into())
    });
    edits.collect()
}

fn written_with_secrets(cx: &Cx<'_>, secrets: Secrets) -> Vec<ResourceId> {
    let records = cx.records();
    let own = records.trials.configs.get(cx.config).map(|it| &it.checkpoint.entries);
    // A rollback goes back to attributes that a secret has had, if the secret was there before the trial.
    let predates_trial = |id: &ResourceId| {
        own.and_then(|it| it.get(id)?.as_ref()).is_some_and(|it| {
            it.has_left_secret || it.claims.iter().any(|it| it.fields.contains_key(SECRET_FIELD))
        })
    };
    let files = records.ledger.of_kind(Kind::File).filter(|(id, entry)| {
        let declares = |field: &str| entry.claims.iter().any(|it| it.fields.contains_key(field));
        let is_left = entry.has_left_secret && !declares(CONTENT_FIELD);
        match secrets {
            Secrets::Left => is_left,
            Secrets::All => is_left || declares(SECRET_FIELD),
            Secrets::OfOthers => is_left && !predates_trial(id),
        }
    });
    files.map(|(id, _)| id.clone()).collect()
}

/// Whether the file has its original content again. A file is reverted only after its directory, so for a
/// directory it is enough that the original is about to come back.
async fn loses_secret(cx: &Cx<'_>, id: &ResourceId, is_for_directory: bool) -> bool {
    let path = Path::new(&id.key);
    let Ok(now) = cx.host.sha256(path).await else { return false };
    let records = cx.records();
    let Some(original) = records.original::<Original>(id) else { return false };
    let Some(saved) = original.saved_content() else { return false };
    let entry = records.ledger.entries.get(id);
    saved == now
        || (is_for_directory
            && entry.is_some_and(|it| it.dropped_fields.contains(CONTENT_FIELD))
            && original.is_ours(&records, cx.host.stat(path).as_ref(), Some(&now)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_new_reader_counts_as_opening() {
        let with = |(mode, uid, gid)| Wanted { mode, uid, gid };
        for (before, after, opens) in [
            ((0o600, 0, 0), (0o644, 0, 0), true),
            ((0o600, 0, 0), (0o640, 0, 0), true),
            ((0o600, 0, 0), (0o600, 7, 0), true),
            ((0o640, 0, 7), (0o640, 0, 8), true),
            ((0o600, 0, 7), (0o700, 0, 8), false),
            ((0o640, 7, 7), (0o600, 0, 0), false),
            ((0o644, 0, 0), (0o666, 7, 7), false),
        ] {
            assert_eq!(with(after).admits_more_than(with(before), false), opens, "{after:?}");
        }
    }
}
