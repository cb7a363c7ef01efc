//! Works out a file's new text. Large work is kept off the engine's thread.

use std::{collections::HashMap, path::PathBuf, sync::mpsc};

use hostconfig_edit::{self as edit, Part, Undo};
use sha2::{Digest, Sha256};

use super::desired::{Edit, Original, claim};
use crate::{host::Host, kinds::contract::Cx};

/// If the file's size times the number of parts is below this, the work is quicker than a switch to another
/// thread.
const SMALL_WORK: usize = 16 << 10;

/// The digest of the text that each undo last made, by file and by the undo's name. With it goes whether
/// a replacement had to leave a line as it was.
///
/// The engine looks again after a change. Without this, an undo would then take someone else's
/// copy of our line for ours, and remove that too.
#[derive(Default)]
struct Reverted(HashMap<String, HashMap<String, (Vec<u8>, bool)>>);

/// Does large work on another thread. Returns `None` if the work has panicked there.
pub async fn calculate<T: Send + 'static>(
    host: &dyn Host,
    size: usize,
    work: impl FnOnce() -> T + Send + 'static,
) -> Option<T> {
    if size < SMALL_WORK {
        return Some(work());
    }
    let (sender, result) = mpsc::channel();
    host.compute(Box::new(move || {
        let _ = sender.send(work());
    }))
    .await;
    result.try_recv().ok()
}

fn stopped() -> edit::Error {
    edit::Error::Refused(
        "the edit stopped on an internal error, which the agent's log shows".into(),
    )
}

impl Edit {
    /// Returns the text with the parts applied, and how to revert each part that changed it.
    pub(super) async fn applied(
        &self,
        cx: &Cx<'_>,
        text: &[u8],
    ) -> Result<(Vec<u8>, Vec<Option<Undo>>), edit::Error> {
        cx.in_progress.get::<Reverted>().0.remove(&self.path);
        let parts = Vec::from_iter(self.parts.iter().map(|part| self.with_earlier_line(cx, part)));
        let (path, text) = (PathBuf::from(&self.path), text.to_owned());
        let size = text.len().saturating_mul(parts.len());
        let work = move || edit::apply_to(&parts, &path, &text);
        calculate(cx.host, size, work).await.ok_or_else(stopped)?
    }

    /// Makes a line replace the line that an earlier revision wrote, even if `match` does not find that.
    fn with_earlier_line(&self, cx: &Cx<'_>, part: &Part) -> Part {
        let widened = || {
            let (Part::Line(_) | Part::Replace(_)) = part else { return None };
            let (id, records) = (self.claim_of(part), cx.records());
            if records.ledger.claims_of(&id).iter().any(|claim| claim.config != cx.config) {
                return None;
            }
            part.replacing(&records.original::<Original>(&id)?.undo)
        };
        widened().unwrap_or_else(|| part.clone())
    }

    /// Returns the text with the parts reverted. A part that someone has changed or claimed since stays. A
    /// changed part is reported as an error once all other parts are reverted.
    pub(super) async fn reverted(&self, cx: &Cx<'_>, text: &[u8]) -> Result<Vec<u8>, edit::Error> {
        let is_free = |(key, _): &&(String, Original)| {
            // A part with no ledger entry has passed to another name of the file, unless this is a rollback.
            let records = cx.records();
            records.ledger.entries.get(&claim(key)).map_or(self.rolls_back, |entry| {
                entry.claims.iter().all(|claim| claim.config == cx.config)
            })
        };
        let mut originals = Vec::from_iter(self.undoing.iter().filter(is_free).map(|(_, it)| it));
        let digest = Sha256::digest(text).to_vec();
        let done = {
            let memory = cx.in_progress.get::<Reverted>();
            let last = memory.0.get(&self.path).and_then(|it| it.get(&self.name));
            last.filter(|(made, _)| *made == digest).map(|(_, has_left_line)| *has_left_line)
        };
        let (is_done, had_left_line) = (done.is_some(), done == Some(true));
        originals.retain(|it| !is_done || it.undo.written().is_none());
        let undos = Vec::from_iter(originals.iter().map(|it| it.undo.clone()));
        let (path, before) = (PathBuf::from(&self.path), text.to_owned());
        let size = text.len().saturating_mul(undos.len());
        let work = move || edit::revert_all(&Vec::from_iter(&undos), &path, &before);
        let (after, refusal) = calculate(cx.host, size, work).await.ok_or_else(stopped)?;
        if after != text {
            let mut memory = cx.in_progress.get::<Reverted>();
            let of_file = memory.0.entry(self.path.clone()).or_default();
            let has_left_line = refusal == Some(edit::Error::ChangedSince)
                && originals.iter().any(|it| matches!(it.undo, Undo::Replace(_)));
            of_file.insert(self.name.clone(), (Sha256::digest(&after).to_vec(), has_left_line));
            return Ok(after);
        }
        if had_left_line
            || (!self.rolls_back && originals.iter().any(|it| it.may_have_left_secret(text)))
        {
            return Err(edit::Error::ChangedSince);
        }
        refusal.map_or(Ok(after), Err)
    }
}

impl Original {
    /// Whether a line or block that is no longer as we wrote it may still hold its secret. The part's record
    /// must then stay, because it keeps Revert from making the file readable.
    fn may_have_left_secret(&self, text: &[u8]) -> bool {
        let (Some(written), Some(true)) = (self.undo.written(), self.secret_fed) else {
            return false;
        };
        let text = String::from_utf8_lossy(text);
        let words = written.split(|c: char| !c.is_alphanumeric());
        words.filter(|word| word.len() >= 4).any(|word| text.contains(word))
    }
}
