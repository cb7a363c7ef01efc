//! A change to a file, from its staging to its commit.

use std::path::PathBuf;

use hostconfig_crds::{
    reason::Reason,
    reference::{Kind, ResourceId},
};

use super::{
    desired::File,
    observe::content_sha256,
    original::{MAX_SAVED_BYTES, Original, SetAttributes, Was},
    parent::Parent,
    remote::{Downloads, download_key},
};
use crate::model::Attributes;
use crate::{
    host::files::{Content, Entry, FileChange, NotPlaced, Work, Xattrs, is_kernel_file},
    kinds::{
        contract::{CxBatch, CxMut, Outcome},
        sshd, systemd_files,
    },
    model::{Doing, Problem, Records, Restore, places::UNIT_DIRECTORIES},
    packages::SOURCE_PATHS,
};

pub struct StagedFile {
    change: FileChange,
    /// The path of the staged entry, if the change makes a new one.
    staged: PathBuf,
    missing_parents: usize,
    defines_unit: bool,
    defines_repository: bool,
}

impl StagedFile {
    pub async fn new(change: FileChange, cx: &mut CxBatch<'_>) -> Result<Self, Problem> {
        Self::within(&Parent::of(&change.path, cx.host), change, cx).await
    }

    pub(super) async fn within(
        parent: &Parent,
        change: FileChange,
        cx: &mut CxBatch<'_>,
    ) -> Result<Self, Problem> {
        let download = fetched(&change, cx);
        let staged = cx.staging.stage_file(&change, download).await;
        if staged.as_ref().is_err_and(|problem| problem.reason == Reason::StateDamaged) {
            forget_download(&change, cx);
        }
        Ok(Self::at(staged?, change, parent))
    }

    /// Wraps a change whose new entry is already staged at `staged`.
    pub fn at(staged: PathBuf, change: FileChange, parent: &Parent) -> Self {
        let changes = |places: &[&str]| {
            change.work != Work::Metadata && parent.puts_within(&change.path, places)
        };
        let (defines_unit, defines_repository) =
            (changes(&UNIT_DIRECTORIES), changes(&SOURCE_PATHS));
        Self { change, staged, missing_parents: parent.missing, defines_unit, defines_repository }
    }

    /// Records how the file is now, and copies its content unless an earlier change has done so.
    pub(super) async fn original(
        &self,
        id: &ResourceId,
        cx: &mut CxBatch<'_>,
    ) -> Result<Original, Problem> {
        let known: Option<Original> = cx.records.borrow().original(id);
        let is_kept = known.is_some_and(|known| known.was != Was::File(None));
        self.capture(is_kept, MAX_SAVED_BYTES, cx).await
    }

    /// Records how the file is now, with a copy of its content whatever its size. Also returns the restore
    /// for a rollback.
    pub async fn checkpoint(&self, cx: &mut CxBatch<'_>) -> Result<(Original, Restore), Problem> {
        let now = self.capture(false, u64::MAX, cx).await?;
        let path = self.change.path.to_string_lossy();
        let file = File { rolls_back: true, ..File::restoring(now.clone(), &path) };
        Ok((now, Restore::put_back(ResourceId::new(Kind::File, path), &file)))
    }

    /// Makes a checkpoint's record fit for the ledger, which keeps no content over [`MAX_SAVED_BYTES`].
    pub(super) fn within_limit(&self, now: Original) -> Original {
        let is_large = self.change.before.as_ref().is_some_and(|it| it.size > MAX_SAVED_BYTES);
        if is_large && now.saved_content().is_some() {
            Original { was: Was::TooLarge, ..now }
        } else {
            now
        }
    }

    /// Records how the entry is now. A file's content is copied unless `is_kept`, or its size is over
    /// `limit`.
    async fn capture(
        &self,
        is_kept: bool,
        limit: u64,
        cx: &mut CxBatch<'_>,
    ) -> Result<Original, Problem> {
        let change = &self.change;
        let was = match change.before.as_ref().map(|found| (&found.entry, found.size)) {
            None | Some((Entry::Special, _)) => Was::Absent,
            Some((Entry::Directory { .. }, _)) => Was::Directory,
            Some((Entry::Symlink(target), _)) => Was::Symlink(target.clone()),
            Some((Entry::File, _)) if change.work == Work::Metadata || is_kept => Was::File(None),
            Some((Entry::File, size)) if size > limit => Was::TooLarge,
            Some((Entry::File, _)) => {
                Was::File(Some(cx.staging.keep_original(&change.path).await?))
            }
        };
        let (mode, uid, gid) =
            change.before.as_ref().map_or((0, 0, 0), |found| (found.mode, found.uid, found.gid));
        let ours = self.ours(cx).iter().map(|ours| cx.records.borrow().digest(ours)).collect();
        let set = SetAttributes::by(change);
        let is_removed = change.before.is_some() && set.is_none();
        let xattrs = if is_removed { cx.host.xattrs(&change.path) } else { Xattrs::new() };
        let earlier = set.as_ref().map_or_else(Default::default, |set| Attributes {
            directory: false,
            mode: set.modes.first().map(|_| mode),
            uid: set.uids.first().map(|_| uid),
            gid: set.gids.first().map(|_| gid),
        });
        let made_parents = self.missing_parents;
        Ok(Original {
            was,
            mode,
            uid,
            gid,
            made_parents,
            ours,
            set,
            xattrs,
            earlier,
            saved_with: None,
        })
    }

    fn ours(&self, cx: &CxMut<'_>) -> Option<Was> {
        let path = &self.change.path;
        match &self.change.work {
            Work::Metadata => None,
            Work::Write(content) => {
                Some(Was::File(Some(content_sha256(content, path, &cx.records.borrow()))))
            }
            Work::MakeDirectory => Some(Was::Directory),
            Work::Link(target) => Some(Was::Symlink(target.clone())),
            Work::Remove { .. } => Some(Was::Absent),
        }
    }

    pub fn record(&self, records: &mut Records) {
        if self.defines_unit {
            records.queue_daemon_reload();
        }
        if self.change.work != Work::Metadata && sshd::needs_reload(&self.change.path) {
            records.journal.edit().sshd_reload_pending = true;
        }
        if self.defines_repository {
            records.journal.edit().packages.refresh_pending = true;
        }
    }

    pub async fn commit(self, cx: &mut CxBatch<'_>) -> Result<Outcome, Problem> {
        let placed = cx.staging.place(&self.change, &self.staged).await;
        // The reloads are recorded again, because one that began since the first record has not seen the new
        // file.
        self.record(&mut cx.records.borrow_mut());
        match placed {
            Err(NotPlaced { problem, untouched: true }) => return Ok(Outcome::Untouched(problem)),
            Err(NotPlaced { problem, .. }) => return Err(problem),
            Ok(()) => forget_download(&self.change, cx),
        }
        // A rename that succeeds has worked. A file system may ignore a write in place or a new mode, so
        // those are checked again.
        let is_unsure = self.change.work == Work::Metadata || is_kernel_file(&self.change.path);
        let awaits_sshd = sshd::note_written(cx.in_progress, &self.change.path);
        let may_be_overridden = awaits_sshd || systemd_files::is_daemon_file(&self.change.path);
        Ok(if is_unsure || may_be_overridden { Outcome::Started } else { Outcome::Done })
    }

    /// Commits the files in order. After the first file the change has begun, so every failure is an error.
    pub async fn commit_all(files: Vec<Self>, cx: &mut CxBatch<'_>) -> Result<Outcome, Problem> {
        let mut outcome = Outcome::Done;
        for (number, file) in files.into_iter().enumerate() {
            match file.commit(cx).await? {
                Outcome::Untouched(problem) if number > 0 => return Err(problem),
                untouched @ Outcome::Untouched(_) => return Ok(untouched),
                Outcome::Started => outcome = Outcome::Started,
                _ => {}
            }
        }
        Ok(outcome)
    }
}

/// Returns the path of the change's downloaded content, and the SHA-256 that it must have.
fn fetched(change: &FileChange, cx: &CxMut<'_>) -> Option<(PathBuf, String)> {
    let Work::Write(content @ Content::Remote(remote)) = &change.work else { return None };
    let downloads = cx.in_progress.get::<Downloads>();
    let path = downloads.0.get(&download_key(&change.path, remote))?.path().to_owned();
    Some((path, content_sha256(content, &change.path, &cx.records.borrow())))
}

fn forget_download(change: &FileChange, cx: &CxMut<'_>) {
    if let Work::Write(Content::Remote(remote)) = &change.work {
        cx.in_progress.get::<Downloads>().0.remove(&download_key(&change.path, remote));
    }
}

/// Returns the restores for those of `paths` that exist. This is for a kind whose undo removes its files.
pub async fn checkpoint_existing(
    paths: &[PathBuf],
    cx: &mut CxBatch<'_>,
) -> Result<Vec<Restore>, Problem> {
    let mut restores = Vec::new();
    for path in paths {
        let Some(before) = cx.host.find(path).doing("read", path)? else { continue };
        let change = FileChange::removal(path, before);
        restores.push(StagedFile::new(change, cx).await?.checkpoint(cx).await?.1);
    }
    Ok(restores)
}
