//! Edits as a kind of resource.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use hostconfig_crds::{
    reason::Reason,
    reference::{Kind, ResourceId},
    resources as spec, validate,
};
use hostconfig_edit::{self as edit, Part, Undo};
use sha2::{Digest, Sha256};

use super::{
    appearing,
    desired::{Edit, Edited, Original, claim},
    render,
    text::calculate,
};
use crate::model::{Layout, Raw};
use crate::{
    host::{
        Host,
        files::{self, FileChange},
    },
    kinds::{
        contract::{
            AfterJob, Change, Clash, Cx, CxBatch, CxMut, Describe, Edge, FollowUp, Outcome, Peers,
            Prepared, Resource, StageResult, Task, Traits, Verdict, Written, each,
            possible_originals,
        },
        file::{self, Shape, StagedFile},
        sshd, systemd_files,
    },
    model::{Doing, Failure, Naming, Problem, Records, Renderer, Restore, UndoStep},
};

pub struct Action {
    change: FileChange,
    originals: Vec<(ResourceId, Original)>,
    notes: Notes,
}

/// What the kind itself records when a change is committed.
pub struct Notes {
    layout: Option<(String, Layout)>,
    first_found: Vec<(ResourceId, Original)>,
}

impl Describe for Edit {
    fn key(&self) -> &str {
        &self.name
    }

    fn clash(&self, other: &dyn Describe) -> Option<Clash> {
        if let Some(file) = other.get::<file::File>() {
            // A rollback puts the whole file back, and the edit is then made again.
            return Clash::on([("content", !file.rolls_back && self.is_undone_by(file))]);
        }
        let (ours, theirs) = self.contradiction(other.get()?)?;
        let field = ours.key.strip_prefix(&self.path)?.trim_start().to_owned();
        Some(Clash { field, claims: Some((ours, theirs)) })
    }

    fn yield_to(&mut self, other: &dyn Describe) -> bool {
        let Some(theirs) = other.parts() else { return false };
        let count = self.undoing.len();
        self.undoing.retain(|(key, _)| theirs.iter().all(|claim| claim.key != *key));
        self.undoing.len() < count
    }

    fn writes(&self, _: &dyn Host) -> Vec<Written> {
        vec![Written::part(&self.path)]
    }

    fn path(&self) -> Option<&Path> {
        Some(self.path.as_ref())
    }

    fn parts(&self) -> Option<Vec<ResourceId>> {
        let undone = self.undoing.iter().map(|(key, _)| claim(key));
        let mut all = Vec::from_iter(self.parts.iter().map(|it| self.claim_of(it)).chain(undone));
        all.dedup();
        Some(all)
    }

    fn edges(&self, peers: &Peers<'_>) -> Vec<Edge> {
        Vec::from_iter(peers.file_at_or_above(self.path.as_ref()).map(Edge::After))
    }

    fn kept(&self) -> Option<Raw> {
        let holder = || file::SecretHolder { path: self.path.clone(), ..Default::default() };
        self.secret_fed.then(|| Raw::of(&holder()))
    }

    fn after_job(&self) -> AfterJob {
        AfterJob::TrustWatches
    }

    /// A line with no pattern is claimed under its text, so a changed value is a new claim that replaces the
    /// old one.
    fn supersedes(&self, claim: &ResourceId, records: &Records) -> bool {
        let ([part @ Part::Line(_)], Kind::FileEdit) = (&self.parts[..], claim.kind) else {
            return false;
        };
        records
            .original::<Original>(claim)
            .is_some_and(|it| it.path == self.path && part.supersedes(&it.undo))
    }

    /// Reverts the parts of one file in one write, so that the file is never left half reverted.
    fn absorb(&mut self, next: &dyn Describe) -> bool {
        let Some(next) = next.get::<Self>().filter(|next| next.path == self.path) else {
            return false;
        };
        self.undoing.extend(next.undoing.iter().cloned());
        true
    }
}

impl Resource for Edit {
    type Spec = spec::FileEdit;
    type Action = Action;
    type Staged = (StagedFile, Notes);
    type Original = Original;

    const TRAITS: Traits = Traits {
        naming: Naming::Path,
        conflicts_as: Some(Kind::File),
        forgets_earlier_values: true,
        ..Traits::USUAL
    };

    fn render(spec: &spec::FileEdit, renderer: &mut Renderer<'_>) -> Result<Self, Failure> {
        let name = renderer.field("name", &spec.name, validate::label)?;
        let path = renderer.field("path", &spec.path, validate::literal_path)?;
        let parts = render::parts(spec, &name, &path, renderer)?;
        Ok(Self {
            secret_fed: renderer.is_secret_fed(),
            validate: renderer.command("validate", spec.validate.as_deref(), spec.template)?,
            create: spec.create,
            if_exists: spec.if_exists,
            path,
            name,
            parts,
            ..Self::default()
        })
    }

    fn is_template(spec: &spec::FileEdit) -> bool {
        spec.template
    }

    async fn follow_up(&self, cx: &mut Cx<'_>, work: &CxMut<'_>) -> FollowUp {
        sshd::reload_if_pending(cx, work, self.path.as_ref()).await;
        Ok(sshd::wait_after_write(cx, self.path.as_ref()).await)
    }

    async fn assess(&self, cx: &mut Cx<'_>) -> Result<Verdict<Action>, Problem> {
        let path = Path::new(&self.path);
        let found = cx.host.find(path).doing("read", path)?;
        let may_be_missing = self.if_exists || self.undoing.iter().any(|(_, it)| it.if_exists);
        if may_be_missing && found.is_none() {
            self.note_satisfied(cx, false);
            return Ok(Verdict::Converged(None));
        }
        cx.attributes = found.as_ref().and_then(file::attributes_of).unwrap_or(cx.attributes);
        let seen = self.compare(cx).await;
        // While another program is writing the file, its content is no reason to change it, to fail, or to
        // end an undo.
        let holds = matches!(seen, Ok(None)) && self.undoing.is_empty();
        if holds && self.if_exists {
            self.note_satisfied(cx, true);
        }
        if holds && sshd::may_be_config(path) {
            let lines = self.written_lines(cx);
            sshd::expect_in_effect(cx, path, &lines).await?;
        }
        if holds && systemd_files::is_daemon_file(path) {
            let lines = self.written_lines(cx);
            systemd_files::expect_in_effect(cx, path, &lines)?;
        }
        if !holds && cx.host.is_being_written(path) {
            return Err(files::busy(path));
        }
        let Some(Edited { file, observed, before, undos, difference, layout }) = seen? else {
            return Ok(Verdict::Converged(None));
        };
        if file.shape == Shape::File(None) && observed.found.is_none() {
            let cause = format!("{} doesn't exist, so it can't be edited", self.path);
            let advice = format!(
                "Correct the path, or set `create: true` or `ifExists: true`.{}",
                observed.hint
            );
            return Err(Problem::new(Reason::NotFound, cause).advise(advice));
        }
        let Verdict::Change(Change { fires, action: mut change, .. }) = file.compare(observed)?
        else {
            return Ok(Verdict::Converged(None));
        };
        // The new text may replace only the content that it was made from.
        let made_from = before.as_deref().or(change.before.as_ref().map(|_| &[][..]));
        change.replaces = made_from.map(|bytes| hex::encode(Sha256::digest(bytes)));
        let original = |(part, undo): (&Part, Option<Undo>)| {
            let (path, created_file) = (self.path.clone(), before.is_none());
            let (secret_fed, if_exists) = (Some(self.secret_fed), self.if_exists);
            let original = Original { path, undo: undo?, created_file, secret_fed, if_exists };
            Some((self.claim_of(part), original))
        };
        let originals = Vec::from_iter(self.parts.iter().zip(undos).filter_map(original));
        let notes = Notes {
            layout: layout.map(|it| (self.path.clone(), it)),
            first_found: appearing::first_found(cx, &originals),
        };
        let action = Action { change, originals, notes };
        Ok(Verdict::Change(Change::new("edit", difference, fires, action)))
    }

    fn file_changes(action: &Action) -> Vec<&FileChange> {
        vec![&action.change]
    }

    async fn stage(tasks: Vec<Task<Action>>, cx: &mut CxBatch<'_>) -> Vec<StageResult<Self>> {
        each(tasks, async |Task { action, id, checkpoints, .. }| {
            let Action { change, originals, notes } = action;
            let undo = |(_, first): &(ResourceId, Original)| Self {
                name: id.key.clone(),
                path: first.path.clone(),
                undoing: originals.iter().map(|(id, it)| (id.key.clone(), it.clone())).collect(),
                rolls_back: true,
                ..Self::default()
            };
            let back = if checkpoints { originals.first().map(undo) } else { None };
            let restores = Vec::from_iter(back.map(|back| Restore::put_back(id, &back)));
            let staged = (StagedFile::new(change, cx).await?, notes);
            Ok(Prepared { staged, originals, restores, changes_it: true })
        })
        .await
    }

    fn record((staged, notes): &Self::Staged, records: &mut Records) {
        staged.record(records);
        appearing::record(&notes.first_found, records);
        if let Some((path, layout)) = &notes.layout {
            records.notes.edit().layouts.insert(path.clone(), layout.clone());
        }
    }

    async fn commit((staged, _): Self::Staged, cx: &mut CxBatch<'_>) -> Result<Outcome, Problem> {
        staged.commit(cx).await
    }

    fn merge(first: Original, later: Original) -> Original {
        Original {
            undo: first.undo.and(later.undo),
            secret_fed: later.secret_fed,
            if_exists: later.if_exists,
            ..first
        }
    }

    fn undo(step: &UndoStep, records: &Records) -> Option<Self> {
        let (key, originals) = (&step.id.key, possible_originals::<Self>(step, records));
        Some(Self {
            name: key.clone(),
            path: originals.first()?.path.clone(),
            undoing: originals.into_iter().map(|original| (key.clone(), original)).collect(),
            ..Self::default()
        })
    }

    /// Reads each file once, however many edits it has.
    async fn holding(all: &[&Self], cxs: &mut [Cx<'_>]) -> Vec<bool> {
        let mut by_path: BTreeMap<&str, Vec<usize>> = BTreeMap::new();
        let is_plain = |it: &Self| {
            it.undoing.is_empty() && !it.if_exists && !file::is_checked_for_effect(it.path.as_ref())
        };
        for (at, edit) in all.iter().enumerate().filter(|(_, edit)| is_plain(edit)) {
            by_path.entry(&edit.path).or_default().push(at);
        }
        let mut holding = vec![false; all.len()];
        for (path, edits) in by_path.into_iter().filter(|(_, edits)| edits.len() > 1) {
            let host = cxs[edits[0]].host;
            let Ok(Some(text)) = all[edits[0]].read(host) else { continue };
            let found = host.find(path.as_ref()).ok().flatten();
            let Some(attributes) = found.as_ref().and_then(file::attributes_of) else { continue };
            let parts: Vec<Vec<Part>> = edits.iter().map(|at| all[*at].parts.clone()).collect();
            let (path, size) = (PathBuf::from(path), text.len());
            let work = move || {
                edit::holding(&Vec::from_iter(parts.iter().map(Vec::as_slice)), &path, &text)
            };
            for (at, holds) in
                edits.iter().zip(calculate(host, size, work).await.unwrap_or_default())
            {
                if holds {
                    (holding[*at], cxs[*at].attributes) = (true, attributes);
                }
            }
        }
        holding
    }

    fn public_text(action: &Action) -> Option<(&Path, &str)> {
        file::public_text(&action.change)
    }
}

impl Edit {
    /// Returns the positions of the pairs of edits that may conflict.
    pub fn may_clash(all: &[&Self]) -> Vec<(usize, usize)> {
        edit::contradictions(&Vec::from_iter(all.iter().map(|edit| &edit.parts[..])))
    }
}
