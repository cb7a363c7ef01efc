//! Trees as a kind of resource.

use std::{collections::BTreeSet, path::Path};

use hostconfig_crds::{reason::Reason, reference::Kind, resources as spec, validate};
use hostconfig_text::{first_of, printable};

use super::{
    archive,
    desired::{EntryHistory, EntryState, History, Source, Tree},
    plan::Plan,
};
use crate::{
    host::{
        Host,
        archives::Shape,
        files::{self, Content, FileChange, Work, Xattrs},
    },
    kinds::{
        contract::{
            AfterJob, Change, Clash, Cx, CxBatch, CxMut, Describe, Difference, DroppedFields, Edge,
            FollowUp, InProgress, Outcome, Peers, Prepared, Resource, StageResult, Task, Traits,
            Verdict, Written, both_set_differently, declared, each, original_of,
        },
        file::{self, File, Limits, MAX_SAVED_BYTES, Parent, StagedFile},
        sshd,
    },
    model::{Failure, Naming, Problem, Records, Renderer, Restore, UndoStep},
};

const PURGED_NAMES_LOGGED: usize = 100;

impl Describe for Tree {
    fn key(&self) -> &str {
        &self.path
    }

    fn yield_to(&mut self, other: &dyn Describe) -> bool {
        let (Source::Undo { history, .. }, Some(other)) = (&mut self.source, other.get::<Self>())
        else {
            return false;
        };
        // The other config declares all of the content. Only the mode of the directory can go back.
        let count = history.entries.len();
        history
            .entries
            .retain(|name, it| name.is_empty() && it.was.is_some() && other.mode.is_none());
        history.entries.len() < count
    }

    fn clash(&self, other: &dyn Describe) -> Option<Clash> {
        let (differs, mode, limits, owner, group) = match (other.get::<Self>(), other.get::<File>())
        {
            (Some(it), _) => (
                ("contentFrom", it.source != self.source && !self.restores_only_its_directory()),
                it.mode,
                it.limits,
                &it.owner,
                &it.group,
            ),
            (_, Some(it)) => (
                ("type", it.shape != file::Shape::Directory),
                it.mode,
                it.limits,
                &it.owner,
                &it.group,
            ),
            _ => return Clash::on([("type", true)]),
        };
        Clash::on([
            differs,
            ("mode", both_set_differently(&self.mode, &mode)),
            ("mode", self.limits.forbid(mode) || limits.forbid(self.mode)),
            ("owner", both_set_differently(&self.owner, owner)),
            ("group", both_set_differently(&self.group, group)),
        ])
    }

    fn writes(&self, _: &dyn Host) -> Vec<Written> {
        vec![Written::entry(&self.path)]
    }

    fn path(&self) -> Option<&Path> {
        Some(self.path.as_ref())
    }

    fn edges(&self, peers: &Peers<'_>) -> Vec<Edge> {
        peers.owners_and_parent(self.path.as_ref(), self.owner.as_deref(), self.group.as_deref())
    }

    fn fields(&self) -> Vec<String> {
        declared([
            ("mode", self.mode.is_some()),
            ("maxMode", self.limits.max_mode.is_some()),
            ("owner", self.owner.is_some()),
            ("group", self.group.is_some()),
        ])
    }

    fn after_job(&self) -> AfterJob {
        AfterJob::TrustWatches
    }

    fn needed_contents(&self) -> Vec<String> {
        let Source::Undo { history, .. } = &self.source else { return Vec::new() };
        history.saved_contents()
    }
}

impl Resource for Tree {
    type Spec = spec::File;
    type Action = (Self, Option<Plan>);
    /// The flag is set if the change leaves entries that should have gone back.
    type Staged = (Self, Vec<StagedFile>, bool);
    type Original = History;

    const TRAITS: Traits =
        Traits { naming: Naming::Path, conflicts_as: Some(Kind::File), ..Traits::USUAL };

    fn render(spec: &spec::File, renderer: &mut Renderer<'_>) -> Result<Self, Failure> {
        let from = spec.content_from.clone().unwrap_or_default();
        let source = match from.in_cluster() {
            Some(object) => {
                let contents = renderer.contents(&object, spec.template)?;
                let is_no_name =
                    |it: &&String| it.contains('/') || validate::path(&format!("/{it}")).is_err();
                if let Some(key) = contents.keys().find(is_no_name) {
                    let message = format!("the key {key:?} is not a file's name; rename it");
                    return Err(renderer.invalid("contentFrom", &message));
                }
                Source::Files { contents, is_private: renderer.is_secret_fed() }
            }
            None => archive::render(&from, renderer)?,
        };
        let path = renderer.field("path", &spec.path, spec.path_form())?;
        if spec.purge {
            validate::purged_path(&path).map_err(|why| renderer.invalid("path", &why))?;
        }
        Ok(Self {
            path,
            source,
            mode: renderer.mode(&spec.mode)?,
            owner: renderer.optional("owner", spec.owner.as_deref(), validate::account)?,
            group: renderer.optional("group", spec.group.as_deref(), validate::account)?,
            purge: spec.purge,
            limits: Limits::of(spec),
        })
    }

    fn is_template(spec: &spec::File) -> bool {
        spec.template
    }

    async fn follow_up(&self, cx: &mut Cx<'_>, work: &CxMut<'_>) -> FollowUp {
        sshd::reload_if_pending(cx, work, self.path.as_ref()).await;
        self.follow_download(cx, work).await
    }

    async fn assess(&self, cx: &mut Cx<'_>) -> Result<Verdict<Self::Action>, Problem> {
        let Some(plan) = self.compare(cx).await? else {
            let caveat =
                "unless it is all there already, which shows once the archive has been fetched";
            let difference =
                Difference::of("an archive that has never been fetched", "its entries");
            let change = Change::new("unpack", difference, true, (self.clone(), None));
            return Ok(Verdict::Change(Change { caveat: Some(caveat.to_owned()), ..change }));
        };
        let is_undo = matches!(self.source, Source::Undo { .. });
        let mut left = plan.why_left();
        if plan.changes.is_empty() {
            // A declared tree is converged in spite of what it has had to leave. The remark lists that.
            return match left {
                Some(left) if is_undo => Err(left),
                left => Ok(Verdict::Converged(
                    left.map(|it| Problem::new(Reason::Conflict, it.to_string())),
                )),
            };
        }
        left.take_if(|_| !is_undo);
        let fires = plan.changes.iter().any(|it| it.work != Work::Metadata);
        let change =
            Change::new(plan.summary(), plan.difference(), fires, (self.clone(), Some(plan)));
        Ok(Verdict::Change(Change { caveat: left.map(|it| it.to_string()), ..change }))
    }

    /// Leaves out the removal of entries that we created, since that takes nothing from the system.
    fn all_file_changes((_, plan): &Self::Action) -> Vec<&FileChange> {
        plan.iter().flat_map(|plan| &plan.changes).collect()
    }

    fn file_changes((_, plan): &Self::Action) -> Vec<&FileChange> {
        let Some(plan) = plan else { return Vec::new() };
        plan.changes.iter().filter(|it| !plan.taken_back.contains(&it.path)).collect()
    }

    async fn stage(tasks: Vec<Task<Self::Action>>, cx: &mut CxBatch<'_>) -> Vec<StageResult<Self>> {
        let (cx, staging) = (cx.work, &mut *cx.staging);
        each(tasks, async |Task { action: (tree, plan), keeps_original, checkpoints, .. }| {
            let leaves_some = plan.as_ref().is_some_and(|it| it.why_left().is_some());
            let Plan { changes, mut history, untouched, .. } =
                plan.ok_or_else(|| files::busy(tree.path.as_ref()))?;
            let recorded = cx.records.borrow().original::<History>(&tree.claim());
            let room = MAX_SAVED_BYTES.saturating_sub(recorded.map_or(0, |it| it.kept_bytes));
            let (mut lost, mut kept_bytes) = (Vec::new(), 0);
            for (name, past) in &mut history.entries {
                let Some(Shape::File(sha256)) = past.was.as_mut().map(|it| &mut it.shape) else {
                    continue;
                };
                let (path, mut is_kept) =
                    (tree.path_of(name), keeps_original && untouched.contains(name));
                if is_kept {
                    let size = cx.host.stat(&path).map_or(0, |it| it.size);
                    is_kept = kept_bytes + size <= room;
                    if is_kept { kept_bytes += size } else { lost.push(name.clone()) }
                }
                // A checkpoint keeps content of any size, but only until its revision is confirmed.
                if is_kept || checkpoints {
                    *sha256 = staging.keep_original(&path).await?;
                }
            }
            let is_purged = |(name, past): &(&String, &EntryHistory)| {
                tree.purge && untouched.contains(*name) && past.ours == [None]
            };
            let purged = Vec::from_iter(history.entries.iter().filter(is_purged).map(|it| it.0));
            if !purged.is_empty() {
                let names = printable(&first_of(&purged, PURGED_NAMES_LOGGED));
                cx.host.log(&format!("purging from {}: {names}", tree.path));
            }
            staging.prepare_batch(&Vec::from_iter(&changes)).await?;
            let (unpacked, mut files) = (tree.unpacked(cx.in_progress), Vec::new());
            for change in changes {
                let download = match &change.work {
                    Work::Write(Content::Remote(it)) => {
                        let mut paths = unpacked.iter().map(|folder| folder.join(&it.sha256));
                        let path = paths.find(|path| cx.host.stat(path).is_some());
                        path.map(|path| (path, it.sha256.clone()))
                    }
                    _ => None,
                };
                let staged = staging.stage_file(&change, download).await;
                let staged = staged.inspect_err(|_| tree.forget_unpacked(cx.in_progress))?;
                let parent = Parent::of(&change.path, cx.host);
                files.push(StagedFile::at(staged, change, &parent));
            }
            let claim = tree.claim();
            let back = checkpoints.then(|| Self::restoring(&tree.path, history.clone(), true));
            let back = back.map(|back| Restore::put_back(claim.clone(), &back));
            for name in lost {
                history.entries.entry(name).and_modify(|past| past.is_lost = true);
            }
            let original = History { kept_bytes, ..history };
            Ok(Prepared::new(
                (tree, files, leaves_some),
                Some((claim, original)),
                Vec::from_iter(back),
            ))
        })
        .await
    }

    fn record((_, files, _): &Self::Staged, records: &mut Records) {
        files.iter().for_each(|file| file.record(records));
    }

    async fn commit(
        (tree, files, leaves_some): Self::Staged,
        cx: &mut CxBatch<'_>,
    ) -> Result<Outcome, Problem> {
        let outcome = StagedFile::commit_all(files, cx).await?;
        if !matches!(outcome, Outcome::Untouched(_)) {
            tree.forget_unpacked(cx.in_progress);
        }
        // Another check follows, which reports the entries that are left.
        Ok(if leaves_some && matches!(outcome, Outcome::Done) { Outcome::Started } else { outcome })
    }

    fn merge(mut first: History, later: History) -> History {
        for name in &later.settled {
            first.entries.remove(name);
        }
        first.kept_bytes += later.kept_bytes;
        for (name, EntryHistory { was, is_lost, ours, xattrs }) in later.entries {
            let new = EntryHistory { was, is_lost, ours: Vec::new(), xattrs: Xattrs::new() };
            let past = first.entries.entry(name).or_insert(new);
            if past.xattrs.is_empty() {
                past.xattrs = xattrs;
            }
            past.ours.extend(ours);
            past.ours.dedup();
            past.ours.drain(..past.ours.len().saturating_sub(2));
        }
        first
    }

    fn undo(step: &UndoStep, records: &Records) -> Option<Self> {
        Some(Self::restoring(&step.id.key, original_of::<History>(step, records)?, false))
    }

    async fn with_dropped(
        &self,
        original: History,
        dropped: &mut DroppedFields,
        cx: &Cx<'_>,
    ) -> Option<Self> {
        let mut tree = self.clone();
        if self.mode.is_none() && (dropped.has("mode") || dropped.has("maxMode")) {
            let top = original.entries.get("");
            tree.mode = top.map(|it| it.was.as_ref().map_or(0o755, |was| was.mode));
        }
        // An entry that we have created would be root's.
        let mut earlier = |field: &str, id: fn(&EntryState) -> u32| {
            let all = original.entries.values().map(|it| it.was.as_ref().map_or(0, id));
            let all = BTreeSet::from_iter(all);
            if all.len() > 1 {
                dropped.leave(field, "its entries had different ones before");
            }
            let only = all.first().filter(|_| all.len() == 1 && dropped.has(field));
            only.map(u32::to_string)
        };
        tree.owner = tree.owner.or(earlier("owner", |it| it.uid));
        tree.group = tree.group.or(earlier("group", |it| it.gid));
        let Some(found) = cx.host.stat(self.path.as_ref()) else { return Some(tree) };
        let (uid, gid) = file::account_ids(cx.host, [&tree.owner, &tree.group]).await.ok()?;
        let wanted = file::Wanted {
            mode: tree.mode.unwrap_or(found.mode),
            uid: uid.unwrap_or(found.uid),
            gid: gid.unwrap_or(found.gid),
        };
        let opened =
            file::opened_secret(cx, self.path.as_ref(), &found, wanted, file::Secrets::All);
        if let Some(path) = opened.await {
            dropped.leave_all(&format!("{} may hold a secret", path.display()));
            return None;
        }
        Some(tree)
    }

    fn saved_contents(original: &History) -> Vec<String> {
        original.saved_contents()
    }

    fn keep_only(in_force: &[&Self], in_progress: &InProgress) {
        archive::keep_unpacked_for(in_force, in_progress);
    }
}

impl Tree {
    fn restores_only_its_directory(&self) -> bool {
        matches!(&self.source, Source::Undo { history, .. } if history.entries.keys().eq([""]))
    }
}
