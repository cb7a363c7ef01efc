//! The trait that observes and changes the resources of one kind.

use std::path::Path;

use hostconfig_crds::{
    reason::Reason,
    reference::{Kind, ResourceId},
};
use serde::{Serialize, de::DeserializeOwned};

use super::{
    context::{Cx, CxBatch, CxMut, InProgress},
    describe::Describe,
    dropped::DroppedFields,
    verdict::{Outcome, Verdict},
};
use crate::{
    host::{
        Host,
        command::Finished,
        files::{Content, FileChange, Work},
    },
    model::{Claim, Failure, Naming, Problem, Raw, Records, Renderer, Restore, UndoStep},
};

/// The desired state of one resource. Checkpoints store it, so a new field needs a serde default.
///
/// Every kind implements the methods from `render` to `undo`. The others have defaults.
pub trait Resource: Describe + Serialize + DeserializeOwned {
    /// The kind's type in the API.
    type Spec: 'static;
    type Action: 'static;
    type Staged: 'static;
    /// The state before our first change. The ledger stores it, so its JSON may never change.
    type Original: Serialize + DeserializeOwned;

    const TRAITS: Traits = Traits::USUAL;

    fn render(spec: &Self::Spec, renderer: &mut Renderer<'_>) -> Result<Self, Failure>;

    /// Reads the host, and compares it with the desired state. This may be slow, but must change nothing.
    async fn assess(&self, cx: &mut Cx<'_>) -> Result<Verdict<Self::Action>, Problem>;

    /// Prepares each change without any visible effect on the host, and returns the results in order.
    /// A staged change may never be committed. There are several tasks only if [`Describe::batches`].
    async fn stage(tasks: Vec<Task<Self::Action>>, cx: &mut CxBatch<'_>) -> Vec<StageResult<Self>>;

    /// Makes the change. The records are on disk by now.
    async fn commit(staged: Self::Staged, cx: &mut CxBatch<'_>) -> Result<Outcome, Problem>;

    /// Combines the originals of two changes. The first wins, and the later adds only what the first lacks.
    fn merge(first: Self::Original, later: Self::Original) -> Self::Original;

    /// Returns the desired state that carries out a step of a Revert, or `None` if there is nothing to do.
    fn undo(step: &UndoStep, records: &Records) -> Option<Self>;

    // The next methods are for kinds that write files or take templates.

    /// Every file change in the action, including any that the rules in `paths` don't apply to.
    fn all_file_changes(action: &Self::Action) -> Vec<&FileChange> {
        Self::file_changes(action)
    }

    /// The file changes in the action, which are checked against the rules in `paths`.
    fn file_changes(_: &Self::Action) -> Vec<&FileChange> {
        Vec::new()
    }

    /// The SHA-256 of each saved file content that the original refers to.
    fn saved_contents(_: &Self::Original) -> Vec<String> {
        Vec::new()
    }

    /// Whether the entry has `template: true`, so that its `rebootIf` is rendered too.
    fn is_template(_: &Self::Spec) -> bool {
        false
    }

    // The next methods are for work that goes on after the commit.

    /// Edits the records that must be on disk before the commit, apart from originals and triggers.
    fn record(_: &Self::Staged, _: &mut Records) {}

    /// Checks on work under way, before `assess`. An audit skips this.
    async fn follow_up(&self, _: &mut Cx<'_>, _: &CxMut<'_>) -> FollowUp {
        Ok(None)
    }

    /// Called when any job in the journal has ended. The result is `None` if the job never ran.
    async fn job_ended(_job: &str, _: Option<&Finished>, _: &CxMut<'_>) {}

    /// Cancels any work under way that the resources in force no longer need.
    fn keep_only(_in_force: &[&Self], _: &InProgress) {}

    // The next methods serve Revert and rollback.

    /// Returns this resource as if it declared the earlier values of the [fields](Describe::fields) that it has
    /// dropped. A field that can't safely go back is noted in `DroppedFields` instead.
    async fn with_dropped(
        &self,
        _: Self::Original,
        _: &mut DroppedFields,
        _: &Cx<'_>,
    ) -> Option<Self> {
        None
    }

    /// Takes a field that has been reverted out of the original.
    fn forget_field(_: &mut Self::Original, _field: &str) {}

    /// Says what stays on the host, for a step for which `undo` has nothing to do.
    fn why_not_undone(_: &UndoStep, _: &Records) -> Option<&'static str> {
        None
    }

    /// Whether two configs' claims on one name would be undone in the same way.
    fn is_undone_alike(_: &Claim, _: &Claim) -> bool {
        true
    }

    /// The state that a rollback must restore even if this resource was not changed. Kinds that
    /// answer triggers are asked for it before a revision's first change.
    async fn baseline(&self, _: &dyn Host) -> Option<Self> {
        None
    }

    // The next methods serve dry runs.

    /// Returns the problem that staging would find with each change, without changing anything. Slow checks
    /// run only if `validates` is set. A problem with the reason `Skipped` says why a check was impossible.
    async fn rehearse(
        changes: &[(&Self, &Self::Action)],
        host: &dyn Host,
        validates: bool,
    ) -> Vec<Option<Problem>> {
        let mut objections = Vec::new();
        for (_, action) in changes {
            // Only files and edits have a `validate` command, and they change one file each.
            objections.push(match Self::file_changes(action).first() {
                Some(change) if validates => objection(change, host).await,
                _ => None,
            });
        }
        objections
    }

    /// The path and the new text of the changed file, if everyone may read that text. A diff shows it.
    fn public_text(_: &Self::Action) -> Option<(&Path, &str)> {
        None
    }

    // The next methods only make checks faster.

    /// A fast check of many resources at once. Each resource marked `true` is converged, and skips
    /// `follow_up` and `assess`.
    async fn holding(_: &[&Self], _: &mut [Cx<'_>]) -> Vec<bool> {
        Vec::new()
    }
}

/// What to wait for while work under way lasts, or an error if that work has failed.
pub type FollowUp = Result<Option<Problem>, Problem>;

pub type StageResult<R> =
    Result<Prepared<<R as Resource>::Staged, <R as Resource>::Original>, Problem>;

/// The properties that all resources of a kind share.
#[derive(Clone, Copy)]
pub struct Traits {
    pub naming: Naming,
    /// The resources can conflict with those of this other kind, if they have the same [`Describe::path`].
    pub conflicts_as: Option<Kind>,
    /// Each resource belongs to one config, even if another config uses the same name.
    pub per_config: bool,
    /// A change runs as a job, which can do anything to the host.
    pub starts_job: bool,
    /// All changes share one transaction, under the package manager's lock.
    pub transacts: bool,
    pub answers_triggers: bool,
    /// An original holds only our latest value, so an undo needs [`possible_originals`].
    pub forgets_earlier_values: bool,
    /// A resource has a last step to take once its revision is confirmed.
    pub awaits_confirmation: bool,
    /// The revision is put in force without a drain, and the resource asks for one later if needed.
    pub asks_for_drain_in_force: bool,
    /// A resource may reboot more than once for one revision, and prevents a reboot loop itself.
    pub limits_own_reboots: bool,
    /// A resource grants access, which is revoked under every removal policy when the resource is
    /// dropped. The kind then gets an undo step with `restores` set to false.
    pub grants_access: bool,
}

impl Traits {
    pub const USUAL: Self = Self {
        naming: Naming::Plain,
        conflicts_as: None,
        per_config: false,
        starts_job: false,
        transacts: false,
        answers_triggers: false,
        forgets_earlier_values: false,
        awaits_confirmation: false,
        asks_for_drain_in_force: false,
        limits_own_reboots: false,
        grants_access: false,
    };
}

pub struct Task<A> {
    pub action: A,
    pub config: String,
    pub id: ResourceId,
    /// False for a repair or an undo, because the state that they find is not the host's original state.
    pub keeps_original: bool,
    /// The change may be rolled back, so the kind must fill in [`Prepared::restores`].
    pub checkpoints: bool,
}

/// A change that is ready to be committed.
pub struct Prepared<S, O> {
    pub staged: S,
    /// The original of each claim that the change affects.
    pub originals: Vec<(ResourceId, O)>,
    /// The steps that take back this one change, applied in reverse order. They lead to the state
    /// just before this change, whereas an original leads to the state before our first change.
    pub restores: Vec<Restore>,
    /// False if the commit only prepares for the real change, such as by refreshing a package index.
    pub changes_it: bool,
}

impl<S, O> Prepared<S, O> {
    pub fn new(staged: S, original: Option<(ResourceId, O)>, restores: Vec<Restore>) -> Self {
        Self { staged, originals: original.into_iter().collect(), restores, changes_it: true }
    }
}

/// Runs the change's `validate` command without staging the change, and returns the problem that it finds.
async fn objection(change: &FileChange, host: &dyn Host) -> Option<Problem> {
    let (Work::Write(content), Some(command)) = (&change.work, &change.validate) else {
        return None;
    };
    match content {
        Content::Inline(blob) => host.validate(change, blob.bytes(), command).await.err(),
        _ => Some(Problem::new(Reason::Skipped, "not validated, as a plan downloads nothing")),
    }
}

/// Stages the tasks one after another.
pub async fn each<A, T>(tasks: Vec<Task<A>>, mut stage: impl AsyncFnMut(Task<A>) -> T) -> Vec<T> {
    let mut all = Vec::with_capacity(tasks.len());
    for task in tasks {
        all.push(stage(task).await);
    }
    all
}

/// Returns the original that the step must put back, or `None` if the step restores nothing.
pub fn original_of<O: DeserializeOwned>(step: &UndoStep, records: &Records) -> Option<O> {
    if step.restores { records.original(&step.id) } else { None }
}

/// Returns the step's original, and then its earlier versions, newest first. An original is recorded
/// before its change, so after a crash the host may still have the value from an earlier version.
pub fn possible_originals<K>(step: &UndoStep, records: &Records) -> Vec<K::Original>
where
    K: Resource<Original: Clone + PartialEq>,
{
    let Some(latest): Option<K::Original> = original_of(step, records) else { return Vec::new() };
    let superseded = records.superseded.get(&step.id).into_iter().flatten().rev();
    // Skip versions left over from an earlier record of the same resource.
    let led_to_it = |it: &K::Original| K::merge(it.clone(), latest.clone()) == latest;
    let earlier = superseded.filter_map(Raw::parse_tagged).filter(led_to_it);
    [latest.clone()].into_iter().chain(earlier).collect()
}
