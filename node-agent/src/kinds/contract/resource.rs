//! What a kind implements, in the order in which the engine calls it.

use std::path::Path;

use hostconfig_crds::reference::{Kind, ResourceId};
use serde::{Serialize, de::DeserializeOwned};

use super::{
    context::{Cx, CxMut, InProgress},
    describe::Describe,
    verdict::{Outcome, Verdict},
};
use crate::{
    host::{Host, Staging, command::Finished, files::FileChange},
    model::{
        checkpoint::Restore,
        ledger::{Claim, UndoStep},
        names::Naming,
        problem::Problem,
        raw::Raw,
        records::Records,
        renderer::{Failure, Renderer},
    },
};

/// A checkpoint stores values of it, so a field may be added only with a default.
pub trait Resource: Describe + Serialize + DeserializeOwned {
    /// Its API type.
    type Spec: 'static;
    /// All that [`Self::plan`] needs to know of the host.
    type Seen;
    type Action: 'static;
    type Staged: 'static;
    /// How it was before our first change. This is stored, so its JSON may never change.
    type Original: Serialize + DeserializeOwned;

    const TRAITS: Traits = Traits::USUAL;

    fn render(spec: &Self::Spec, renderer: &mut Renderer<'_>) -> Result<Self, Failure>;

    /// Whether `rebootIf` is rendered too.
    fn is_template(_: &Self::Spec) -> bool {
        false
    }

    /// Follows work that is under way: a wait while it lasts, an error if it failed. Audit skips this.
    async fn follow_up(&self, _: &mut Cx<'_>, _: &CxMut<'_>) -> Result<Option<Problem>, Problem> {
        Ok(None)
    }

    async fn observe(&self, cx: &mut Cx<'_>) -> Result<Self::Seen, Problem>;

    fn plan(&self, seen: Self::Seen) -> Result<Verdict<Self::Action>, Problem>;

    /// The changes to files that the action makes, for the guard of the system's paths.
    fn file_changes(_: &Self::Action) -> Vec<&FileChange> {
        Vec::new()
    }

    /// For a plan: what staging would hold against each of these changes, found out without changing
    /// anything. Slower trials wait for `validates`. One of reason `Skipped` says why there is no telling.
    async fn rehearse(
        _: &[(&Self, &Self::Action)],
        _: &dyn Host,
        _validates: bool,
    ) -> Vec<Option<Problem>> {
        Vec::new()
    }

    /// What a rollback is to make sure of in any case. It is asked before a revision's first change,
    /// of kinds that answer triggers.
    async fn baseline(&self, _: &dyn Host) -> Option<Self> {
        None
    }

    /// Does all that the host can't see, and answers for each task in order. It may take long, and
    /// may come to nothing. There are several tasks only if [`Describe::batches`].
    async fn stage(
        tasks: Vec<Task<Self::Action>>,
        cx: &CxMut<'_>,
        staging: &mut dyn Staging,
    ) -> Vec<Result<Prepared<Self::Staged, Self::Original>, Problem>>;

    /// Notes what must be on disk before the change, beside its originals and triggers.
    fn record(_: &Self::Staged, _: &mut Records) {}

    /// Makes the change. The records have been synced.
    async fn commit(
        staged: Self::Staged,
        cx: &CxMut<'_>,
        staging: &mut dyn Staging,
    ) -> Result<Outcome, Problem>;

    /// The first record stands. A later one adds only what the first had no need to know.
    fn merge(first: Self::Original, later: Self::Original) -> Self::Original;

    /// The desired state that carries out a step of a Revert, unless there is nothing to do.
    fn undo(step: &UndoStep, records: &Records) -> Option<Self>;

    /// Whether two configs' claims of one name are of one thing.
    fn is_undone_alike(_: &Claim, _: &Claim) -> bool {
        true
    }

    /// The SHA-256 of each content that the original needs kept.
    fn saved_contents(_: &Self::Original) -> Vec<String> {
        Vec::new()
    }

    /// Called for every job in the journal. One that never ran has no result.
    async fn job_ended(_job: &str, _: Option<&Finished>, _: &CxMut<'_>) {}

    /// Ends the work under way that none of these needs.
    fn keep_only(_in_force: &[&Self], _: &InProgress) {}

    /// A short cut for a row of them, each with its context: which are seen to hold at a glance. The
    /// others are followed up and observed.
    async fn holding(_: &[&Self], _: &mut [Cx<'_>]) -> Vec<bool> {
        Vec::new()
    }

    /// A short cut for many that are about one thing: the pairs that may clash.
    fn may_clash(all: &[&Self]) -> Vec<(usize, usize)> {
        (0..all.len()).flat_map(|one| (one + 1..all.len()).map(move |other| (one, other))).collect()
    }

    /// For a plan's diff: the file, and the text that it will have, if anyone may read that.
    fn public_text(_: &Self::Action) -> Option<(&Path, &str)> {
        None
    }
}

/// What is the same for all resources of a kind.
#[derive(Clone, Copy)]
pub struct Traits {
    pub naming: Naming,
    /// It is about the same things as this other kind, by [`Describe::path`].
    pub conflicts_as: Option<Kind>,
    /// It belongs to its config alone, whatever another calls its own.
    pub per_config: bool,
    /// Its change is a job, which can do anything to the host.
    pub starts_job: bool,
    /// All its changes share a transaction, under the package manager's lock.
    pub transacts: bool,
    pub answers_triggers: bool,
    /// Its original knows only our latest value, so its undo needs [`possible_originals`].
    pub forgets_earlier_values: bool,
    /// It has a last step to take once its revision is confirmed.
    pub awaits_confirmation: bool,
    /// Only work in force shows whether it needs a drain, so its revision doesn't wait for one.
    pub asks_for_drain_in_force: bool,
    /// It may reboot more than once for one revision, and sees to it that there is no loop.
    pub limits_own_reboots: bool,
    /// The resource grants access, which goes when it is dropped, under every policy. The kind then gets
    /// an undo step that doesn't restore.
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
    /// What a repair or an undo finds is not how the host was before us.
    pub keeps_original: bool,
    /// It may be rolled back, so [`Prepared::restores`] is wanted.
    pub checkpoints: bool,
}

/// A change that is ready to be committed.
pub struct Prepared<S, O> {
    pub staged: S,
    /// By claim.
    pub originals: Vec<(ResourceId, O)>,
    /// What takes this one change back, last first. Unlike an original, that leads to how things are now.
    pub restores: Vec<Restore>,
    /// False where the commit only clears the way, as by refreshing an index.
    pub changes_it: bool,
}

impl<S, O> Prepared<S, O> {
    pub fn new(staged: S, original: Option<(ResourceId, O)>, restores: Vec<Restore>) -> Self {
        Self { staged, originals: original.into_iter().collect(), restores, changes_it: true }
    }
}

/// For a kind that stages one change after another.
pub async fn each<A, T>(tasks: Vec<Task<A>>, mut stage: impl AsyncFnMut(Task<A>) -> T) -> Vec<T> {
    let mut all = Vec::with_capacity(tasks.len());
    for task in tasks {
        all.push(stage(task).await);
    }
    all
}

/// What a step is to put back.
pub fn original_of<O: DeserializeOwned>(step: &UndoStep, records: &Records) -> Option<O> {
    records.original(&step.id).filter(|_| step.restores)
}

/// That, and then how it stood before each change that a crash may have kept from being made.
pub fn possible_originals<K>(step: &UndoStep, records: &Records) -> Vec<K::Original>
where
    K: Resource<Original: Clone + PartialEq>,
{
    let Some(latest): Option<K::Original> = original_of(step, records) else { return Vec::new() };
    let superseded = records.superseded.get(&step.id).into_iter().flatten().rev();
    // An older release may have begun the record anew meanwhile.
    let led_to_it = |it: &K::Original| K::merge(it.clone(), latest.clone()) == latest;
    let earlier = superseded.filter_map(Raw::parse_tagged).filter(led_to_it);
    [latest.clone()].into_iter().chain(earlier).collect()
}
