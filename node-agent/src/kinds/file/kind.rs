//! Files as a kind of resource.

use std::path::Path;

use hostconfig_crds::{
    reason::Reason,
    reference::{Kind, ResourceId},
    resources::{self as spec, FileType, Presence},
    validate,
};

use super::{
    attributes::closed_for_secret,
    bulk_check,
    change::StagedFile,
    desired::{File, Shape},
    limits::Limits,
    observe::Observed,
    original::{Original, Was},
    parent::Parent,
    plan, remote,
    wanted::Wanted,
};
use crate::{
    host::{
        Host,
        files::{Content, FileChange, Work},
    },
    kinds::{
        contract::{
            AfterJob, Clash, Cx, CxBatch, CxMut, Describe, DroppedFields, Edge, FollowUp,
            InProgress, Outcome, Peers, Prepared, Resource, StageResult, Task, Traits, UndoOrder,
            Verdict, Written, both_set_differently, each, original_of,
        },
        paths::is_packaged,
        sshd, systemd_files,
    },
    model::{Failure, Naming, Problem, Raw, Records, Renderer, UndoStep},
};

impl Describe for File {
    fn key(&self) -> &str {
        &self.path
    }

    fn clash(&self, other: &dyn Describe) -> Option<Clash> {
        let other: &Self = other.get()?;
        let shapes = match (&self.shape, &other.shape) {
            (Shape::File(one), Shape::File(other)) => ("content", both_set_differently(one, other)),
            (Shape::Symlink(one), Shape::Symlink(other)) => ("linkTarget", one != other),
            (Shape::Absent, _) if other.limits.if_exists => ("state", false),
            // A config that declares only a file's mode or owner never creates it, and so doesn't keep it from a rollback.
            (Shape::Absent, Shape::File(None)) if self.rolls_back => ("state", false),
            (_, Shape::Absent) if self.limits.if_exists => ("state", false),
            (Shape::Absent, _) | (_, Shape::Absent) => ("state", self.shape != other.shape),
            (one, other) => ("type", one != other),
        };
        Clash::on([
            shapes,
            ("mode", both_set_differently(&self.mode, &other.mode)),
            ("mode", self.limits.forbid(other.mode) || other.limits.forbid(self.mode)),
            ("owner", both_set_differently(&self.owner, &other.owner)),
            ("group", both_set_differently(&self.group, &other.group)),
        ])
    }

    fn yield_to(&mut self, other: &dyn Describe) -> bool {
        let Some(other) = other.get::<Self>() else { return false };
        let keeps_content = match (&mut self.shape, &other.shape) {
            (Shape::File(content), Shape::File(Some(_))) => content.take().is_some(),
            _ => false,
        };
        let own_mode = self.mode;
        // The other config's secret stays in the file, so the file must not be opened to every user again.
        let close = |mode| if other.private { closed_for_secret(mode) } else { mode };
        self.mode =
            other.mode.or(own_mode.map(close)).filter(|mode| !other.limits.forbid(Some(*mode)));
        // The step has numbers where the other config may have names, so a difference here proves nothing.
        self.owner = other.owner.clone().or(self.owner.take());
        self.group = other.group.clone().or(self.group.take());
        keeps_content || (self.mode != own_mode && self.shape != Shape::Absent)
    }

    fn writes(&self, _: &dyn Host) -> Vec<Written> {
        vec![match self.shape {
            Shape::File(None) | Shape::Directory => Written::entry(&self.path),
            Shape::File(Some(_)) | Shape::Symlink(_) | Shape::Absent => Written::whole(&self.path),
        }]
    }

    fn path(&self) -> Option<&Path> {
        Some(self.path.as_ref())
    }

    fn edges(&self, peers: &Peers<'_>) -> Vec<Edge> {
        let parent = Path::new(&self.path).parent().and_then(|it| peers.file_at_or_above(it));
        // A directory can be removed only after the entries in it.
        let goes = |at: usize| peers.get::<Self>(at).is_some_and(|it| it.shape == Shape::Absent);
        let parent = parent.map(|at| if goes(at) { Edge::Before(at) } else { Edge::After(at) });
        // A link to a declared file or tree is made after its target.
        let target = match (&self.shape, Path::new(&self.path).parent()) {
            (Shape::Symlink(target), Some(directory)) => {
                peers.file_at_or_above(&directory.join(target)).filter(|at| !goes(*at))
            }
            _ => None,
        };
        let accounts = peers.accounts(self.owner.as_deref(), self.group.as_deref());
        accounts.chain(parent).chain(target.map(Edge::After)).collect()
    }

    /// A file with a validator is not batched, because the validator may read the files that come before it.
    fn batches(&self) -> bool {
        self.validate.is_none()
    }

    fn after_job(&self) -> AfterJob {
        AfterJob::TrustWatches
    }

    fn fields(&self) -> Vec<String> {
        self.declared_fields()
    }

    fn kept(&self) -> Option<Raw> {
        self.as_secret_holder().as_ref().map(Raw::of)
    }

    fn makes_alias(&self) -> bool {
        matches!(self.shape, Shape::Symlink(_))
    }

    fn digest(&self, records: &Records) -> Option<String> {
        let Shape::File(Some(Content::Inline(blob))) = &self.shape else { return None };
        let metadata = (self.mode, &self.owner, &self.group, &self.validate, self.private);
        Some(match self.limits.are_unset() {
            true => records.digest_with(&metadata, blob.bytes()),
            false => records.digest_with(&(metadata, self.limits), blob.bytes()),
        })
    }

    fn needed_contents(&self) -> Vec<String> {
        self.undoing.as_deref().map(Self::saved_contents).unwrap_or_default()
    }

    fn undo_order(&self, records: &Records) -> UndoOrder {
        let made_directory = self.undoing.as_ref().is_some_and(|it| it.made_directory(records));
        if made_directory { UndoOrder::BackwardsAlone } else { UndoOrder::Backwards }
    }
}

impl Resource for File {
    type Spec = spec::File;
    type Action = FileChange;
    type Staged = StagedFile;
    type Original = Original;

    const TRAITS: Traits = Traits { naming: Naming::Path, ..Traits::USUAL };

    fn render(spec: &spec::File, renderer: &mut Renderer<'_>) -> Result<Self, Failure> {
        let shape = match (spec.state, spec.file_type, &spec.link_target) {
            (Presence::Absent, ..) => Shape::Absent,
            (_, FileType::Directory, _) => Shape::Directory,
            (_, FileType::Symlink, target) => {
                let target = target.as_deref().unwrap_or_default();
                Shape::Symlink(renderer.field("linkTarget", target, validate::link_target)?)
            }
            (_, FileType::File, _) => Shape::File(Content::render(spec, renderer)?),
        };
        Ok(Self {
            private: renderer.is_secret_fed(),
            path: renderer.field("path", &spec.path, spec.path_form())?,
            shape,
            mode: renderer.mode(&spec.mode)?,
            owner: renderer.optional("owner", spec.owner.as_deref(), validate::account)?,
            group: renderer.optional("group", spec.group.as_deref(), validate::account)?,
            validate: renderer.command("validate", spec.validate.as_deref(), spec.template)?,
            limits: Limits::of(spec),
            ..Self::default()
        })
    }

    fn is_template(spec: &spec::File) -> bool {
        spec.template
    }

    async fn follow_up(&self, cx: &mut Cx<'_>, work: &CxMut<'_>) -> FollowUp {
        sshd::reload_if_pending(cx, work, self.path.as_ref()).await;
        if let Some(wait) = sshd::wait_after_write(cx, self.path.as_ref()).await {
            return Ok(Some(wait));
        }
        self.follow_download(work).await
    }

    async fn assess(&self, cx: &mut Cx<'_>) -> Result<Verdict<FileChange>, Problem> {
        if let Some(closed) = self.with_attributes_of_secret(cx) {
            return closed.compare(closed.look(cx).await?);
        }
        let mut observed = self.look(cx).await?;
        self.take_from_other_owners(cx, &mut observed);
        self.expect_no_secret_is_opened(cx, &observed)?;
        self.expect_nothing_private_is_opened(cx, &observed).await?;
        cx.attributes = self.to_remember(&observed);
        self.expect_in_effect(cx, &observed).await?;
        self.expect_no_package_has_adopted(cx, &observed).await?;
        if cx.may_quote {
            self.add_details(cx.host, &mut observed);
        }
        self.compare(observed)
    }

    fn file_changes(change: &FileChange) -> Vec<&FileChange> {
        vec![change]
    }

    async fn stage(tasks: Vec<Task<FileChange>>, cx: &mut CxBatch<'_>) -> Vec<StageResult<Self>> {
        // An error is ignored here, because it occurs again when the file that it concerns is staged.
        let _ =
            cx.staging.prepare_batch(&Vec::from_iter(tasks.iter().map(|task| &task.action))).await;
        let mut last: Option<Parent> = None;
        each(tasks, async |Task { action, id, keeps_original, checkpoints, .. }| {
            last.take_if(|it| !it.is_of(&action.path));
            let parent = last.get_or_insert_with(|| Parent::of(&action.path, cx.host));
            let staged = StagedFile::within(parent, action, cx).await?;
            let (original, restore) = match (checkpoints, keeps_original) {
                (true, _) => {
                    let (now, restore) = staged.checkpoint(cx).await?;
                    (Some(staged.within_limit(now)), Some(restore))
                }
                (false, true) => (Some(staged.original(&id, cx).await?), None),
                (false, false) => (None, None),
            };
            let original = original.map(|original| (id, original));
            Ok(Prepared::new(staged, original, Vec::from_iter(restore)))
        })
        .await
    }

    fn record(staged: &StagedFile, records: &mut Records) {
        staged.record(records);
    }

    async fn commit(staged: StagedFile, cx: &mut CxBatch<'_>) -> Result<Outcome, Problem> {
        staged.commit(cx).await
    }

    fn merge(mut first: Original, later: Original) -> Original {
        // The attributes of an entry say nothing of one that replaces it.
        if later.set.is_none() && later.was != Was::Absent {
            first.earlier = Default::default();
        }
        if first.was == Was::File(None) {
            first.saved_with = later.saved_content().map(|_| (later.mode, later.uid, later.gid));
            first.was = later.was;
        }
        if first.set.is_some() {
            first.xattrs = later.xattrs;
        }
        first.set = first.set.zip(later.set).map(|(set, later)| set.and(later));
        first.earlier = first.earlier.or(later.earlier);
        first.ours.extend(later.ours);
        first.ours.dedup();
        first.ours.drain(..first.ours.len().saturating_sub(2));
        first
    }

    fn undo(step: &UndoStep, records: &Records) -> Option<Self> {
        Some(Self::restoring(original_of(step, records)?, &step.id.key))
    }

    async fn with_dropped(
        &self,
        original: Original,
        dropped: &mut DroppedFields,
        cx: &Cx<'_>,
    ) -> Option<Self> {
        if self.shape == Shape::Absent {
            return None;
        }
        self.with_earlier_values(&original, dropped, cx).await
    }

    fn forget_field(original: &mut Original, field: &str) {
        original.forget(field);
    }

    fn saved_contents(original: &Original) -> Vec<String> {
        Vec::from_iter(original.saved_content().map(str::to_owned))
    }

    fn keep_only(in_force: &[&Self], in_progress: &InProgress) {
        remote::keep_downloads_for(in_force, in_progress);
    }

    async fn holding(all: &[&Self], cxs: &mut [Cx<'_>]) -> Vec<bool> {
        bulk_check::holding(all, cxs).await
    }

    fn public_text(change: &FileChange) -> Option<(&Path, &str)> {
        plan::public_text(change)
    }
}

impl File {
    /// Checks that sshd or systemd uses the file's settings. The check runs only once the file is as
    /// declared, so that its failure never blocks a repair.
    async fn expect_in_effect(&self, cx: &mut Cx<'_>, observed: &Observed) -> Result<(), Problem> {
        let path = Path::new(&self.path);
        let (Some(found), true) = (&observed.found, observed.same_content) else {
            return Ok(());
        };
        let Wanted { mode, uid, gid } = self.wanted(observed);
        if self.undoing.is_some()
            || !bulk_check::is_checked_for_effect(path)
            || (mode, uid, gid) != (found.mode, found.uid, found.gid)
        {
            return Ok(());
        }
        if systemd_files::is_daemon_file(path) {
            let text = cx.host.lossy_text(path).unwrap_or_default();
            return systemd_files::expect_in_effect(cx, path, &text);
        }
        sshd::expect_file_in_effect(cx, path).await
    }

    /// Keeps Revert from removing a file that we created, and that a package installed later has taken as its
    /// config.
    async fn expect_no_package_has_adopted(
        &self,
        cx: &Cx<'_>,
        observed: &Observed,
    ) -> Result<(), Problem> {
        let is_removed = cx.is_revert && self.shape == Shape::Absent && observed.sha256.is_some();
        if is_removed && !observed.changed_since && is_packaged(cx, self.path.as_ref()).await? {
            return Err(Problem::new(Reason::Conflict, "a package has come to own it"));
        }
        Ok(())
    }

    /// Whether the change only removes a file that we made, or points our own link elsewhere.
    pub fn is_our_creation(records: &Records, change: &FileChange) -> bool {
        let id = || ResourceId::new(Kind::File, change.path.to_string_lossy());
        matches!(change.work, Work::Remove { .. } | Work::Link(_))
            && records.original::<Original>(&id()).is_some_and(|it| it.was == Was::Absent)
    }

    /// Returns the change that the file needs, if any. This is for kinds that write files of their own.
    pub async fn needed_change(&self, cx: &Cx<'_>) -> Result<Option<FileChange>, Problem> {
        let Verdict::Change(change) = self.compare(self.look(cx).await?)? else { return Ok(None) };
        Ok(Some(change.action))
    }
}
