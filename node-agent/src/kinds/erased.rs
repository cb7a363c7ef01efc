//! [`Resource`] with its types erased, so that the engine can treat every kind alike. `D` is the
//! table's enum of desired states.

use std::{any::Any, path::Path};

use futures::FutureExt;
use hostconfig_crds::revision::Revision;

use super::{
    contract::{
        Cx, CxBatch, CxMut, Describe, DroppedFields, InProgress, Outcome, Prepared, Resource, Task,
        Traits, Verdict,
    },
    service,
};
use crate::{
    host::{Host, Later, LaterResult, Staging, command::Finished, files::FileChange},
    model::{Claim, Failure, Problem, Raw, Records, Renderer, UndoStep},
};

/// A [`Resource::Action`].
pub struct Action(Box<dyn Any>);
/// A [`Resource::Staged`].
pub struct Staged(Box<dyn Any>);

const SAME_KIND: &str = "a kind is given only its own values";

/// Each method forwards to the [`Resource`] method of the same name.
pub trait AnyKind<D> {
    fn traits(&self) -> Traits;
    /// Renders the entry at `index` in the kind's list.
    fn render(&self, _: &Revision, index: usize, _: &mut Renderer<'_>) -> Result<D, Failure>;
    fn is_template(&self, _: &Revision, index: usize) -> bool;
    fn follow_up<'a>(
        &self,
        _: &'a dyn Describe,
        _: &'a mut Cx<'_>,
        _: &'a CxMut<'_>,
    ) -> LaterResult<'a, Option<Problem>>;
    fn assess<'a>(
        &self,
        _: &'a dyn Describe,
        _: &'a mut Cx<'_>,
    ) -> LaterResult<'a, Verdict<Action>>;
    fn stage<'a>(
        &self,
        _: Vec<Task<Action>>,
        _: &'a CxMut<'_>,
        _: &'a mut dyn Staging,
    ) -> Later<'a, Vec<Result<Prepared<Staged, Raw>, Problem>>>;
    fn rehearse<'a>(
        &self,
        _: &[(&'a dyn Describe, &'a Action)],
        _: &'a dyn Host,
        validates: bool,
    ) -> Later<'a, Vec<Option<Problem>>>;
    fn record(&self, _: &Staged, _: &mut Records);

    fn baseline<'a>(&self, _: &'a dyn Describe, _: &'a dyn Host) -> Later<'a, Option<Raw>>;

    /// Parses a desired state that a checkpoint has stored.
    fn parse(&self, _: &Raw) -> Option<D>;
    fn commit<'a>(
        &self,
        _: Staged,
        _: &'a CxMut<'_>,
        _: &'a mut dyn Staging,
    ) -> LaterResult<'a, Outcome>;
    fn merge(&self, first: Raw, later: Raw) -> Raw;
    fn undo(&self, _: &UndoStep, _: &Records) -> Option<D>;
    fn why_not_undone(&self, _: &UndoStep, _: &Records) -> Option<&'static str>;
    fn with_dropped<'a>(
        &self,
        _: &'a dyn Describe,
        original: &'a Raw,
        _: &'a mut DroppedFields,
        _: &'a Cx<'_>,
    ) -> Later<'a, Option<D>>
    where
        D: 'a;
    fn forget_field(&self, original: Raw, field: &str) -> Raw;
    fn is_undone_alike(&self, _: &Claim, _: &Claim) -> bool;
    /// Returns `None` if the original is not of this kind.
    fn saved_contents(&self, original: &Raw) -> Option<Vec<String>>;
    fn job_ended<'a>(
        &self,
        job: &'a str,
        _: Option<&'a Finished>,
        _: &'a CxMut<'_>,
    ) -> Later<'a, ()>;
    /// Ignores the resources of other kinds.
    fn keep_only(&self, in_force: &[&dyn Describe], _: &InProgress);
    fn holding<'a>(&self, _: &[&'a dyn Describe], _: &'a mut [Cx<'_>]) -> Later<'a, Vec<bool>>;
    fn file_changes<'a>(&self, _: &'a Action) -> Vec<&'a FileChange>;
    fn all_file_changes<'a>(&self, _: &'a Action) -> Vec<&'a FileChange>;
    fn public_text<'a>(&self, _: &'a Action) -> Option<(&'a Path, &'a str)>;
}

/// One row of the table.
pub struct Row<R: Resource, D> {
    /// The tag that the kind's originals are stored under.
    pub tag: &'static str,
    pub wrap: fn(R) -> D,
    pub list: fn(&Revision) -> &[R::Spec],
}

impl<R: Resource, D> AnyKind<D> for Row<R, D> {
    fn traits(&self) -> Traits {
        R::TRAITS
    }

    fn render(
        &self,
        revision: &Revision,
        index: usize,
        renderer: &mut Renderer<'_>,
    ) -> Result<D, Failure> {
        R::render(&(self.list)(revision)[index], renderer).map(self.wrap)
    }

    fn is_template(&self, revision: &Revision, index: usize) -> bool {
        R::is_template(&(self.list)(revision)[index])
    }

    fn follow_up<'a>(
        &self,
        it: &'a dyn Describe,
        cx: &'a mut Cx<'_>,
        work: &'a CxMut<'_>,
    ) -> LaterResult<'a, Option<Problem>> {
        it.get::<R>().expect(SAME_KIND).follow_up(cx, work).boxed_local()
    }

    fn assess<'a>(
        &self,
        it: &'a dyn Describe,
        cx: &'a mut Cx<'_>,
    ) -> LaterResult<'a, Verdict<Action>> {
        let it = it.get::<R>().expect(SAME_KIND);
        Box::pin(async move {
            let verdict = it.assess(cx).await?;
            if let (Some(file), Verdict::Change(change)) =
                ((it as &dyn Any).downcast_ref(), &verdict)
            {
                for change in R::file_changes(&change.action) {
                    service::check_file(cx, file, change).await?;
                }
            }
            Ok(verdict.map(|action| Action(Box::new(action))))
        })
    }

    fn stage<'a>(
        &self,
        tasks: Vec<Task<Action>>,
        cx: &'a CxMut<'_>,
        staging: &'a mut dyn Staging,
    ) -> Later<'a, Vec<Result<Prepared<Staged, Raw>, Problem>>> {
        let typed = |Task { action, config, id, keeps_original, checkpoints }: Task<Action>| Task {
            action: *action.0.downcast().expect(SAME_KIND),
            config,
            id,
            keeps_original,
            checkpoints,
        };
        let tag = self.tag;
        let tagged = move |(id, original): (_, R::Original)| (id, Raw::tagged(tag, &original));
        let erased = move |it: Prepared<R::Staged, R::Original>| Prepared {
            staged: Staged(Box::new(it.staged)),
            originals: it.originals.into_iter().map(tagged).collect(),
            restores: it.restores,
            changes_it: it.changes_it,
        };
        Box::pin(async move {
            let tasks = tasks.into_iter().map(typed).collect();
            let staged = R::stage(tasks, &mut CxBatch { work: cx, staging }).await;
            staged.into_iter().map(|it| it.map(erased)).collect()
        })
    }

    fn baseline<'a>(&self, it: &'a dyn Describe, host: &'a dyn Host) -> Later<'a, Option<Raw>> {
        let it = it.get::<R>().expect(SAME_KIND);
        Box::pin(async { it.baseline(host).await.as_ref().map(Raw::of) })
    }

    fn rehearse<'a>(
        &self,
        changes: &[(&'a dyn Describe, &'a Action)],
        host: &'a dyn Host,
        validates: bool,
    ) -> Later<'a, Vec<Option<Problem>>> {
        let typed = |(it, action): &(&'a dyn Describe, &'a Action)| {
            it.get::<R>().zip(action.0.downcast_ref()).expect(SAME_KIND)
        };
        let changes = Vec::from_iter(changes.iter().map(typed));
        Box::pin(async move { R::rehearse(&changes, host, validates).await })
    }

    fn parse(&self, stored: &Raw) -> Option<D> {
        stored.parse().map(self.wrap)
    }

    fn record(&self, staged: &Staged, records: &mut Records) {
        R::record(staged.0.downcast_ref().expect(SAME_KIND), records);
    }

    fn commit<'a>(
        &self,
        staged: Staged,
        cx: &'a CxMut<'_>,
        staging: &'a mut dyn Staging,
    ) -> LaterResult<'a, Outcome> {
        let staged = *staged.0.downcast().expect(SAME_KIND);
        Box::pin(async move { R::commit(staged, &mut CxBatch { work: cx, staging }).await })
    }

    fn merge(&self, first: Raw, later: Raw) -> Raw {
        let both = first.parse_tagged().zip(later.parse_tagged());
        both.map_or(first, |(first, later)| Raw::tagged(self.tag, &R::merge(first, later)))
    }

    fn undo(&self, step: &UndoStep, records: &Records) -> Option<D> {
        R::undo(step, records).map(self.wrap)
    }

    fn why_not_undone(&self, step: &UndoStep, records: &Records) -> Option<&'static str> {
        R::why_not_undone(step, records)
    }

    fn with_dropped<'a>(
        &self,
        it: &'a dyn Describe,
        original: &'a Raw,
        fields: &'a mut DroppedFields,
        cx: &'a Cx<'_>,
    ) -> Later<'a, Option<D>>
    where
        D: 'a,
    {
        let (it, wrap) = (it.get::<R>().expect(SAME_KIND), self.wrap);
        Box::pin(
            async move { it.with_dropped(original.parse_tagged()?, fields, cx).await.map(wrap) },
        )
    }

    fn forget_field(&self, original: Raw, field: &str) -> Raw {
        let Some(mut parsed) = original.parse_tagged() else { return original };
        R::forget_field(&mut parsed, field);
        Raw::tagged(self.tag, &parsed)
    }

    fn is_undone_alike(&self, one: &Claim, other: &Claim) -> bool {
        R::is_undone_alike(one, other)
    }

    fn saved_contents(&self, original: &Raw) -> Option<Vec<String>> {
        Some(R::saved_contents(&original.parse_tagged()?))
    }

    fn job_ended<'a>(
        &self,
        job: &'a str,
        result: Option<&'a Finished>,
        cx: &'a CxMut<'_>,
    ) -> Later<'a, ()> {
        R::job_ended(job, result, cx).boxed_local()
    }

    fn keep_only(&self, in_force: &[&dyn Describe], in_progress: &InProgress) {
        R::keep_only(&own(in_force), in_progress);
    }

    fn holding<'a>(&self, all: &[&'a dyn Describe], cxs: &'a mut [Cx<'_>]) -> Later<'a, Vec<bool>> {
        let all = own(all);
        Box::pin(async move { R::holding(&all, cxs).await })
    }

    fn file_changes<'a>(&self, action: &'a Action) -> Vec<&'a FileChange> {
        R::file_changes(action.0.downcast_ref().expect(SAME_KIND))
    }

    fn all_file_changes<'a>(&self, action: &'a Action) -> Vec<&'a FileChange> {
        R::all_file_changes(action.0.downcast_ref().expect(SAME_KIND))
    }

    fn public_text<'a>(&self, action: &'a Action) -> Option<(&'a Path, &'a str)> {
        R::public_text(action.0.downcast_ref()?)
    }
}

fn own<'a, R: Describe>(all: &[&'a dyn Describe]) -> Vec<&'a R> {
    all.iter().filter_map(|it| it.get()).collect()
}
