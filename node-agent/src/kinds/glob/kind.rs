//! Patterns and recursive entries as a kind of resource.

use std::path::Path;

use hostconfig_crds::{
    reference::ResourceId,
    resources::{self as spec, FileType},
};

use super::{
    desired::Glob,
    found::MAX_MATCHES,
    history::{Existence, History},
    plan::{Plan, Step},
    rule::Rule,
};
use crate::{
    host::{
        Host,
        archives::Shape,
        files::{FileChange, Work},
    },
    kinds::{
        contract::{
            Change, Clash, Cx, CxBatch, CxMut, Describe, DroppedFields, Edge, FollowUp, Outcome,
            Peers, Prepared, Resource, StageResult, Task, Traits, Verdict, Watch, Written,
            both_set_differently, declared, each, original_of,
        },
        file::{MAX_SAVED_BYTES, StagedFile},
        sshd,
    },
    model::{Failure, Naming, Problem, Raw, Records, Renderer, Restore, UndoStep},
};

/// The tag of this kind's originals, which is its name in the table of kinds.
const TAG: &str = "Glob";
/// The field "mode" stands for `mode` or `maxMode`, and this field for `mode` alone.
const EXACT_MODE: &str = "exact mode";
/// The fields that decide which paths match.
const SCOPE: [&str; 5] = ["glob", "recursive", "type File", "type Directory", "type Symlink"];

pub struct Staged {
    files: Vec<StagedFile>,
    /// The originals of the new matches that a repair changes. The engine records no original for a repair.
    new_matches: Option<(ResourceId, History)>,
    has_refusals: bool,
}

impl Describe for Glob {
    fn key(&self) -> &str {
        &self.path
    }

    fn clash(&self, other: &dyn Describe) -> Option<Clash> {
        let other = other.get::<Self>().filter(|it| !it.is_undo && !self.is_undo)?;
        Clash::on([
            ("state", self.removes != other.removes),
            ("type", self.file_type != other.file_type),
            ("glob", self.is_pattern != other.is_pattern),
            ("recursive", self.recursive != other.recursive),
            ("mode", both_set_differently(&self.mode, &other.mode)),
            ("mode", self.limits.forbid(other.mode) || other.limits.forbid(self.mode)),
            ("owner", both_set_differently(&self.owner, &other.owner)),
            ("group", both_set_differently(&self.group, &other.group)),
        ])
    }

    fn yield_to(&mut self, other: &dyn Describe) -> bool {
        let Some(other) = other.get::<Self>() else { return false };
        let mut has_yielded = false;
        self.back.edit(|_, past| {
            let (before, mode) = (past.changes(), past.was.attributes.mode);
            if other.mode.is_some_and(|it| it != mode) || other.limits.forbid(Some(mode)) {
                past.modes.clear();
            }
            if other.owner.is_some() {
                past.uids.clear();
            }
            if other.group.is_some() {
                past.gids.clear();
            }
            past.existence.take_if(|it| matches!(it, Existence::Removed { .. }) == other.removes);
            has_yielded |= past.changes() < before;
        });
        has_yielded
    }

    fn writes(&self, _: &dyn Host) -> Vec<Written> {
        vec![Written::entry(&self.path)]
    }

    /// The search adds the watches that a pattern needs.
    fn watches(&self) -> Vec<Watch> {
        Vec::from_iter((!self.is_pattern).then(|| Watch::Path(self.path.clone().into())))
    }

    fn path(&self) -> Option<&Path> {
        Some(self.path.as_ref())
    }

    fn edges(&self, peers: &Peers<'_>) -> Vec<Edge> {
        peers.owners_and_parent(self.path.as_ref(), self.owner.as_deref(), self.group.as_deref())
    }

    fn fields(&self) -> Vec<String> {
        let mut fields = declared([
            ("state", self.removes),
            // A match that is removed loses its attributes, so they come back with the match.
            ("mode", self.mode.is_some() || self.limits.max_mode.is_some() || self.removes),
            (EXACT_MODE, self.mode.is_some()),
            ("owner", self.owner.is_some() || self.removes),
            ("group", self.group.is_some() || self.removes),
            ("glob", self.is_pattern),
            ("recursive", self.recursive),
        ]);
        fields.push(format!("type {:?}", self.file_type));
        fields
    }

    fn needed_contents(&self) -> Vec<String> {
        self.back.saved_contents()
    }
}

impl Resource for Glob {
    type Spec = spec::File;
    type Action = (Self, Plan);
    type Staged = Staged;
    type Original = History;

    const TRAITS: Traits = Traits { naming: Naming::Path, ..Traits::USUAL };

    fn render(spec: &spec::File, renderer: &mut Renderer<'_>) -> Result<Self, Failure> {
        Self::of(spec, renderer)
    }

    fn is_template(spec: &spec::File) -> bool {
        spec.template
    }

    async fn follow_up(&self, cx: &mut Cx<'_>, work: &CxMut<'_>) -> FollowUp {
        sshd::reload_if_pending(cx, work, self.path.as_ref()).await;
        Ok(None)
    }

    async fn assess(&self, cx: &mut Cx<'_>) -> Result<Verdict<Self::Action>, Problem> {
        let plan = self.compare(cx).await?;
        if plan.steps.is_empty() {
            return plan.refusal().map_or(Ok(Verdict::Converged(plan.remark())), Err);
        }
        let fires = plan.steps.iter().any(|it| it.change.work != Work::Metadata);
        let caveat = plan.refusal().or(plan.remark()).map(|it| it.to_string());
        let (summary, difference) = (plan.summary(), plan.difference(self));
        let change = Change::new(summary, difference, fires, (self.clone(), plan));
        Ok(Verdict::Change(Change { caveat, ..change }))
    }

    fn file_changes((_, plan): &Self::Action) -> Vec<&FileChange> {
        plan.steps.iter().map(|it| &it.change).collect()
    }

    async fn stage(tasks: Vec<Task<Self::Action>>, cx: &mut CxBatch<'_>) -> Vec<StageResult<Self>> {
        each(tasks, async |task| stage_one(task, cx).await).await
    }

    fn record(staged: &Staged, records: &mut Records) {
        staged.files.iter().for_each(|file| file.record(records));
        let Some((claim, later)) = &staged.new_matches else { return };
        let merged = records.original::<History>(claim).unwrap_or_default().merge(later.clone());
        if let Some(entry) = records.ledger.edit().entries.get_mut(claim) {
            entry.original = Some(Raw::tagged(TAG, &merged));
        }
    }

    /// The other matches are still changed if a match, such as an immutable file, can't be.
    async fn commit(staged: Staged, cx: &mut CxBatch<'_>) -> Result<Outcome, Problem> {
        let (mut failure, mut has_changed, mut needs_check) = (None, false, staged.has_refusals);
        for file in staged.files {
            match file.commit(cx).await {
                Ok(Outcome::Untouched(problem)) => failure = failure.or(Some(problem)),
                Err(problem) => (failure, has_changed) = (failure.or(Some(problem)), true),
                Ok(outcome) => {
                    needs_check |= matches!(outcome, Outcome::Started);
                    has_changed = true;
                }
            }
        }
        match failure {
            Some(problem) if has_changed => Err(problem),
            Some(problem) => Ok(Outcome::Untouched(problem)),
            None if needs_check => Ok(Outcome::Started),
            None => Ok(Outcome::Done),
        }
    }

    fn merge(first: History, later: History) -> History {
        first.merge(later)
    }

    fn undo(step: &UndoStep, records: &Records) -> Option<Self> {
        Some(Self::restoring(&step.id.key, original_of(step, records)?))
    }

    async fn with_dropped(
        &self,
        mut back: History,
        dropped: &mut DroppedFields,
        cx: &Cx<'_>,
    ) -> Option<Self> {
        let rule = Rule::locate(self, cx.host).await.ok()?;
        let is_narrowed = SCOPE.iter().any(|field| dropped.has(field));
        back.edit(|path, past| {
            let is_unmatched = is_narrowed && !rule.selects(path.as_ref(), past.was.file_type);
            let stays = |field: &str| !is_unmatched && !dropped.has(field);
            if stays("mode") && stays(EXACT_MODE) {
                past.modes.clear();
            }
            if stays("owner") {
                past.uids.clear();
            }
            if stays("group") {
                past.gids.clear();
            }
            past.existence.take_if(|it| stays("state") || matches!(it, Existence::Created { .. }));
        });
        Some(Self { back, ..self.clone() })
    }

    fn forget_field(original: &mut History, field: &str) {
        original.edit(|_, past| match field {
            "mode" => past.modes.clear(),
            "owner" => past.uids.clear(),
            "group" => past.gids.clear(),
            "state" if matches!(past.existence, Some(Existence::Removed { .. })) => {
                past.existence = None;
            }
            _ => {}
        });
    }

    fn saved_contents(original: &History) -> Vec<String> {
        original.saved_contents()
    }
}

async fn stage_one(task: Task<(Glob, Plan)>, cx: &mut CxBatch<'_>) -> StageResult<Glob> {
    let Task { action: (glob, plan), keeps_original, checkpoints, .. } = task;
    let (claim, is_repair) = (glob.claim(), !keeps_original && !glob.is_undo);
    let recorded: History = cx.records.borrow().original(&claim).unwrap_or_default();
    let is_gone = |path: &str| cx.host.find(path.as_ref()).is_ok_and(|it| it.is_none());
    let gone = recorded.entries.iter().filter(|(path, it)| it.existence.is_none() && is_gone(path));
    let gone = Vec::from_iter(gone.map(|(path, _)| path.clone()));
    let has_space = recorded.entries.len() - gone.len() < MAX_MATCHES;
    // A user may own the matches, so the limit on copies holds for a checkpoint too.
    let mut room = MAX_SAVED_BYTES.saturating_sub(recorded.saved_bytes());

    cx.staging.prepare_batch(&Vec::from_iter(plan.steps.iter().map(|it| &it.change))).await?;
    let (mut files, mut history) = (Vec::new(), History::default());
    for Step { change, mut past, is_alias } in plan.steps {
        let name = change.path.to_string_lossy().into_owned();
        let is_kept = recorded.entries.get(&name).is_some_and(|it| it.existence.is_some());
        if let Some(Existence::Removed { shape, bytes, .. }) = &mut past.existence
            && past.was.file_type == FileType::File
            && (checkpoints || (!glob.is_undo && !is_kept && has_space))
            && *bytes <= room
        {
            room -= *bytes;
            *shape = Some(Shape::File(cx.staging.keep_original(&change.path).await?));
        }
        // What a repair finds at a recorded path is drift, and Revert must not bring that back.
        if is_repair && let Some(known) = recorded.entries.get(&name) {
            past.modes.retain(|_| !known.modes.is_empty());
            past.uids.retain(|_| !known.uids.is_empty());
            past.gids.retain(|_| !known.gids.is_empty());
        }
        history.entries.insert(name, past);
        if !is_alias {
            files.push(StagedFile::new(change, cx).await?);
        }
    }
    let back = checkpoints.then(|| Glob::restoring(&glob.path, history.clone()));
    let restores = Vec::from_iter(back.map(|back| Restore::put_back(claim.clone(), &back)));
    let original = (claim, History { gone, ..history });
    let new_matches = is_repair.then(|| original.clone());
    let staged = Staged { files, new_matches, has_refusals: !plan.refused.is_empty() };
    Ok(Prepared::new(staged, Some(original), restores))
}
