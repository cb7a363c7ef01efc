//! Packages as a kind of resource.

use hostconfig_crds::{
    reason::Reason,
    resources::{self as spec, Presence},
    validate,
};

use super::{
    attempt,
    desired::{Bookkeeping, Original, Package},
    rehearsal, source,
    transaction::{self, Staged},
};
use crate::{
    host::{Host, command::Finished, files::Remote, packages::PackageStep},
    kinds::contract::{
        Clash, Cx, CxBatch, CxMut, Describe, DroppedFields, Edge, FollowUp, InProgress, Outcome,
        Peers, Resource, StageResult, Task, Traits, Verdict, Watch, Written, both_set_differently,
        declared, give_way, original_of,
    },
    model::{Failure, Naming, Problem, Records, Renderer, UndoStep},
};

impl Describe for Package {
    fn key(&self) -> &str {
        &self.name
    }

    fn clash(&self, other: &dyn Describe) -> Option<Clash> {
        let other: &Self = other.get()?;
        Clash::on([
            ("state", self.state != other.state),
            ("version", both_set_differently(&self.version, &other.version)),
            ("hold", both_set_differently(&self.hold, &other.hold)),
            ("recommends", both_set_differently(&self.recommends, &other.recommends)),
        ])
    }

    fn yield_to(&mut self, other: &dyn Describe) -> bool {
        let Some(other) = other.get::<Self>().filter(|it| it.state == self.state) else {
            return false;
        };
        let keeps_version = give_way(&mut self.version, &other.version);
        if keeps_version {
            self.source = None;
        }
        give_way(&mut self.hold, &other.hold) || keeps_version
    }

    fn fields(&self) -> Vec<String> {
        declared([
            ("version", self.version.is_some() || self.source.is_some()),
            ("hold", self.hold.is_some()),
        ])
    }

    fn watches(&self) -> Vec<Watch> {
        vec![Watch::Packages]
    }

    /// The package manager knows the files of each package, and a purge asks it.
    fn writes(&self, _: &dyn Host) -> Vec<Written> {
        Vec::new()
    }

    fn edges(&self, peers: &Peers<'_>) -> Vec<Edge> {
        peers.package_sources.iter().copied().map(Edge::After).collect()
    }

    fn batches(&self) -> bool {
        true
    }

    fn activated(&self, records: &mut Records, config: &str) {
        let is_pinned =
            self.version.is_some() || self.source.is_some() || self.state == Presence::Absent;
        records.note_pin(&self.name, config, is_pinned.then(|| self.version.clone()));
    }
}

impl Resource for Package {
    type Spec = spec::Package;
    type Action = PackageStep;
    type Staged = Staged;
    type Original = Original;

    const TRAITS: Traits =
        Traits { naming: Naming::Package, starts_job: true, transacts: true, ..Traits::USUAL };

    fn render(spec: &spec::Package, renderer: &mut Renderer<'_>) -> Result<Self, Failure> {
        let name = renderer.field("name", &spec.name, validate::package_name)?;
        let version =
            renderer.optional("version", spec.version.as_deref(), validate::package_version)?;
        let source = match &spec.source {
            Some(it) => Some(Remote::render("source", &it.url, &it.sha256, renderer)?),
            None => None,
        };
        let spec::Package { state, hold, recommends, .. } = *spec;
        Ok(Self { name, state, version, hold, recommends, source, undoing: None })
    }

    async fn follow_up(&self, cx: &mut Cx<'_>, work: &CxMut<'_>) -> FollowUp {
        let pinned = self.pinned(&cx.records());
        match pinned.follow_attempt(cx, work).await? {
            None => self.follow_download(work).await,
            wait => Ok(wait),
        }
    }

    async fn assess(&self, cx: &mut Cx<'_>) -> Result<Verdict<PackageStep>, Problem> {
        let database = cx.host.packages()?.database().await?;
        if self.is_provided(cx, &database, false).await? {
            return Ok(self.compare_providers(&database));
        }
        let verdict = self.pinned(&cx.records()).compare(&database, &cx.records().critical)?;
        if matches!(&verdict, Verdict::Change(change) if change.action.remove)
            && database.installed.contains_key(&self.name)
        {
            self.check_removal(cx.host, &cx.critical()).await?;
        }
        if cx.is_revert && matches!(verdict, Verdict::Converged(None)) {
            let original = cx.records().original::<Original>(cx.id);
            let Some(original) = original else { return Ok(verdict) };
            let running = original.units_left(cx.host, &database).await;
            let left = original.left_by_revert(&self.name, &database, &running);
            return Ok(Verdict::Converged(left.map(|why| Problem::new(Reason::Conflict, why))));
        }
        Ok(verdict)
    }

    async fn rehearse(
        changes: &[(&Self, &PackageStep)],
        host: &dyn Host,
        validates: bool,
    ) -> Vec<Option<Problem>> {
        // If the package manager can't be asked now, the error shows when the config is applied.
        rehearsal::objections(changes, host, validates).await.unwrap_or_default()
    }

    async fn stage(tasks: Vec<Task<PackageStep>>, cx: &mut CxBatch<'_>) -> Vec<StageResult<Self>> {
        transaction::stage(tasks, cx).await
    }

    fn record(staged: &Staged, records: &mut Records) {
        staged.shared.record(records);
    }

    async fn commit(staged: Staged, cx: &mut CxBatch<'_>) -> Result<Outcome, Problem> {
        let started = staged.shared.start(cx.staging).await;
        started
            .map(|()| Outcome::Submitted)
            .map_err(|it| transaction::give_up(&staged.name, it, cx))
    }

    fn merge(first: Original, later: Original) -> Original {
        // A later change may have recorded a mark or a lock that the first change did not touch.
        let bookkeeping = Bookkeeping {
            was_kept: first.bookkeeping.was_kept && later.bookkeeping.was_kept,
            is_automatic: first.bookkeeping.is_automatic || later.bookkeeping.is_automatic,
            locks: if first.held.is_some() {
                first.bookkeeping.locks
            } else {
                later.bookkeeping.locks
            },
        };
        let replaced_version = first.replaced_version.or(later.replaced_version);
        let (held, dependencies) =
            (first.held.or(later.held), &first.dependencies | &later.dependencies);
        Original { held, bookkeeping, replaced_version, dependencies, ..first }
    }

    fn undo(step: &UndoStep, records: &Records) -> Option<Self> {
        let Original { installed, held, provider, bookkeeping, .. } = original_of(step, records)?;
        Some(Self {
            name: provider.unwrap_or_else(|| step.id.key.clone()),
            state: if installed { Presence::Present } else { Presence::Absent },
            hold: held.map(|held| held && installed),
            undoing: Some(bookkeeping),
            ..Self::default()
        })
    }

    async fn with_dropped(
        &self,
        original: Original,
        dropped: &mut DroppedFields,
        cx: &Cx<'_>,
    ) -> Option<Self> {
        if dropped.has("version")
            && let Ok(manager) = cx.host.packages()
            && let Ok(database) = manager.database().await
            && let Some(why) = original.version_left(&self.name, &database)
        {
            dropped.leave("version", &why);
        }
        let held =
            original.held.filter(|_| dropped.has("hold") && self.state == Presence::Present)?;
        Some(Self { hold: Some(held), ..self.clone() })
    }

    fn forget_field(original: &mut Original, field: &str) {
        match field {
            "hold" => original.held = None,
            _ => original.replaced_version = None,
        }
    }

    fn keep_only(in_force: &[&Self], in_progress: &InProgress) {
        source::keep_downloads_for(in_force, in_progress);
    }

    async fn job_ended(job: &str, finished: Option<&Finished>, cx: &CxMut<'_>) {
        attempt::job_ended(job, finished, cx).await;
    }
}
