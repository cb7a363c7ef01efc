//! Support for kinds whose change is a list of files to write and commands to run. These kinds share
//! their staging and commit code.

mod own_files;
mod step;
mod texts;

use std::path::PathBuf;

use hostconfig_crds::reference::ResourceId;
use serde::{Serialize, de::DeserializeOwned};

use self::own_files::Versions;
pub use self::{
    step::{Run, StagedStep, Step},
    texts::{Texts, earliest, read, read_text, rewrite, text},
};
use super::contract::DroppedFields;
use super::contract::{
    Change, Cx, CxBatch, Describe, Difference, Extent, Outcome, Prepared, Resource, StageResult,
    Task, Traits, Verdict, each, original_of,
};
use crate::{
    host::{
        command::{Exit, label},
        files::FileChange,
    },
    model::{Claim, Failure, Problem, Raw, Records, Renderer, Restore, UndoStep},
};

/// A [`Procedure::proof`] exits with this code to choose the alternative steps.
const ALTERNATIVE: Exit = Exit::Code(75);

/// A simpler form of [`Resource`]. An item that has the same name in both traits has the same meaning.
pub trait Procedural: Describe + Serialize + DeserializeOwned {
    type Spec: 'static;
    type Original: Clone + Serialize + DeserializeOwned + 'static;

    const TRAITS: Traits = Traits::USUAL;

    fn render(spec: &Self::Spec, renderer: &mut Renderer<'_>) -> Result<Self, Failure>;

    /// Observes and plans. An earlier procedure may have been killed after any of its steps.
    async fn assess(&self, cx: &mut Cx<'_>) -> Assessed<Self::Original>;

    fn merge(first: Self::Original, later: Self::Original) -> Self::Original;

    /// The desired state that puts an original back, for a Revert or a rollback.
    fn restoring(key: &str, original: Self::Original) -> Self;

    fn undo(step: &UndoStep, records: &Records) -> Option<Self> {
        Some(Self::restoring(&step.id.key, original_of(step, records)?))
    }

    fn with_dropped(&self, _: Self::Original, _: &mut DroppedFields) -> Option<Self> {
        None
    }

    fn forget_field(_: &mut Self::Original, _field: &str) {}

    fn is_undone_alike(_: &Claim, _: &Claim) -> bool {
        true
    }
}

pub type Assessed<O> = Result<Verdict<Procedure<O>>, Problem>;

/// An edit of the records, which is on disk before the first step runs.
pub type RecordEdit = Box<dyn Fn(&mut Records)>;

pub struct Procedure<O> {
    pub steps: Vec<Step>,
    /// The present state of everything that the steps will change.
    pub original: O,
    /// A check that must succeed before the steps are staged. It may be slow, but must change nothing.
    pub proof: Option<Run>,
    /// The steps to use instead if the check exits with [`ALTERNATIVE`].
    pub alternative: Option<Vec<Step>>,
    /// The resource's memo: one value to store before the first step, and one after the last.
    pub memos: Option<(Raw, Raw)>,
    /// The files that the resource writes whole. They are filled in from [`Describe::writes`].
    pub own_files: Vec<PathBuf>,
    pub notes: Vec<RecordEdit>,
}

pub struct Staged {
    id: ResourceId,
    /// The name of the commands in logs.
    label: String,
    steps: Vec<StagedStep>,
    versions: Versions,
    memos: Option<(Raw, Raw)>,
    notes: Vec<RecordEdit>,
}

impl<O> Procedure<O> {
    pub fn new(steps: Vec<Step>, original: O) -> Self {
        let (proof, alternative, memos, own_files, notes) = Default::default();
        Self { steps, original, proof, alternative, memos, own_files, notes }
    }

    pub fn verdict(
        self,
        summary: impl Into<String>,
        difference: Difference,
        fires: bool,
    ) -> Verdict<Self> {
        match self.steps.is_empty() {
            true => Verdict::Converged(None),
            false => Verdict::Change(Change::new(summary, difference, fires, self)),
        }
    }
}

impl<P: Procedural> Resource for P {
    type Spec = P::Spec;
    type Action = Procedure<P::Original>;
    type Staged = Staged;
    type Original = P::Original;

    const TRAITS: Traits = <P as Procedural>::TRAITS;

    fn render(spec: &P::Spec, renderer: &mut Renderer<'_>) -> Result<Self, Failure> {
        <P as Procedural>::render(spec, renderer)
    }

    async fn assess(&self, cx: &mut Cx<'_>) -> Assessed<P::Original> {
        let mut verdict = <P as Procedural>::assess(self, cx).await?;
        if let Verdict::Change(Change { action, .. }) = &mut verdict {
            if cx.is_revert {
                own_files::permit_revert(cx, &Self::file_changes(action))?;
            }
            let whole = self.writes(cx.host).into_iter().filter(|it| it.extent == Extent::Whole);
            action.own_files = whole.map(|it| it.path).collect();
        }
        Ok(verdict)
    }

    fn file_changes(procedure: &Self::Action) -> Vec<&FileChange> {
        let steps = procedure.steps.iter().chain(procedure.alternative.iter().flatten());
        steps.filter_map(Step::file_change).collect()
    }

    async fn stage(tasks: Vec<Task<Self::Action>>, cx: &mut CxBatch<'_>) -> Vec<StageResult<Self>> {
        each(tasks, async |Task { action, config, id, checkpoints, .. }| {
            let label = label(&id, &config);
            let Procedure { mut steps, original, proof, alternative, memos, own_files, notes } =
                action;
            if let Some(proof) = proof {
                let finished = proof.run(cx.host, &label).await?;
                match alternative {
                    Some(alternative) if finished.exit == ALTERNATIVE => steps = alternative,
                    _ => proof.expect_success(&finished, cx.host)?,
                }
            }
            let changes = steps.iter().filter_map(Step::file_change);
            let versions = Versions::of(&id, changes, &own_files, &cx.records.borrow());
            let mut staged =
                Staged { id: id.clone(), label, steps: Vec::new(), versions, memos, notes };
            for step in steps {
                staged.steps.push(step.stage(cx).await?);
            }
            let back = checkpoints.then(|| P::restoring(&id.key, original.clone()));
            let restores = Vec::from_iter(back.map(|back| Restore::put_back(id.clone(), &back)));
            Ok(Prepared::new(staged, Some((id, original)), restores))
        })
        .await
    }

    fn record(staged: &Staged, records: &mut Records) {
        staged.steps.iter().for_each(|step| step.record(records));
        staged.versions.record(&staged.id, records);
        staged.notes.iter().for_each(|note| note(records));
        if let Some((before, _)) = &staged.memos {
            records.memos.edit().set(&staged.id, before.clone());
        }
    }

    async fn commit(staged: Staged, cx: &mut CxBatch<'_>) -> Result<Outcome, Problem> {
        let Staged { id, label, steps, memos, .. } = staged;
        for (number, step) in steps.into_iter().enumerate() {
            match step.commit(&label, cx).await? {
                Outcome::Untouched(problem) if number > 0 => return Err(problem),
                untouched @ Outcome::Untouched(_) => return Ok(untouched),
                _ => {}
            }
        }
        if let Some((_, after)) = memos {
            cx.records.borrow_mut().memos.edit().set(&id, after);
        }
        Ok(Outcome::Started)
    }

    fn merge(first: P::Original, later: P::Original) -> P::Original {
        <P as Procedural>::merge(first, later)
    }

    fn undo(step: &UndoStep, records: &Records) -> Option<Self> {
        <P as Procedural>::undo(step, records)
    }

    async fn with_dropped(
        &self,
        original: P::Original,
        dropped: &mut DroppedFields,
        _: &Cx<'_>,
    ) -> Option<Self> {
        <P as Procedural>::with_dropped(self, original, dropped)
    }

    fn forget_field(original: &mut P::Original, field: &str) {
        <P as Procedural>::forget_field(original, field);
    }

    fn is_undone_alike(one: &Claim, other: &Claim) -> bool {
        <P as Procedural>::is_undone_alike(one, other)
    }
}
