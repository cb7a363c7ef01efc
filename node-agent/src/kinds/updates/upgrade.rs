//! A frozen set as a resource. Its changes are a download, which needs no drain, the upgrade, and the restarts
//! of the services that use replaced files.

use hostconfig_crds::{
    reason::Reason,
    updates::{Frozen, PackageSet, UpdateDisruption},
};
use hostconfig_text::first_of;
use serde::{Deserialize, Serialize};

use super::{
    left_down,
    memo::{self, Aftermath, Memo},
    next_job::{Work, member, next_job},
    rules::Rules,
};
use crate::{
    host::{Host, command::label},
    kinds::{
        contract::{
            Change, Clash, Cx, CxBatch, CxMut, Describe, Difference, FollowUp, Outcome, Prepared,
            Resource, StageResult, Task, Traits, Verdict, Watch, Written, each,
        },
        package::{self, StagedJob},
    },
    model::{Failure, Problem, Records, Renderer, Restore, UndoStep},
};

const MAX_NAMES_SHOWN: usize = 10;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Upgrade {
    /// The frozen versions for this host's OS release and architecture.
    set: PackageSet,
    exclude: Vec<String>,
    include: Vec<String>,
    /// The node is not drained for the upgrade, so no service is restarted.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    is_undrained: bool,
    /// This is the last step of a rollback, which only restarts services on the files that have come back.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    ends_rollback: bool,
}

impl Describe for Upgrade {
    fn key(&self) -> &str {
        memo::KEY
    }

    /// A set never downgrades a package, so two sets never conflict.
    fn clash(&self, _: &dyn Describe) -> Option<Clash> {
        None
    }

    fn watches(&self) -> Vec<Watch> {
        vec![Watch::Packages]
    }

    fn writes(&self, _: &dyn Host) -> Vec<Written> {
        Vec::new()
    }
}

impl Resource for Upgrade {
    type Spec = Frozen;
    type Action = Work;
    type Staged = (Task<Work>, Option<StagedJob>);
    /// An upgrade has no original, because Revert never downgrades.
    type Original = ();

    const TRAITS: Traits = Traits {
        starts_job: true,
        transacts: true,
        asks_for_drain_in_force: true,
        ..Traits::USUAL
    };

    fn render(frozen: &Frozen, renderer: &mut Renderer<'_>) -> Result<Self, Failure> {
        Ok(Self {
            set: frozen.sets.get(&renderer.facts().platform()).cloned().unwrap_or_default(),
            exclude: frozen.exclude.clone(),
            include: frozen.include.clone(),
            is_undrained: frozen.disruption == UpdateDisruption::None,
            ends_rollback: false,
        })
    }

    async fn follow_up(&self, cx: &mut Cx<'_>, work: &CxMut<'_>) -> FollowUp {
        let member = member(cx.config);
        if let Some(wait) = package::under_way(&member, &cx.records()) {
            return Ok(Some(wait));
        }
        // The exit status proves neither success nor failure, so the database decides.
        let failure = package::take_failure(&member, work.in_progress);
        let (left, _) = self.observe(cx).await?;
        if left.needs_transaction() {
            // After a transaction that only prepares for the upgrade, it is no failure that the upgrade is still due.
            let has_failed = !cx.host.packages()?.database().await?.broken.is_empty()
                || !left.memo.has_only_prepared;
            let advice = "The output says why. Add the package to spec.updates.exclude, or run `kubectl hostconfig patch` once there is a fix.";
            let failure = failure.map(|it| Problem { advice: advice.to_owned(), ..it });
            return failure.filter(|_| has_failed).map_or(Ok(None), Err);
        }
        let mut memo = Memo { replaced: Default::default(), ..left.memo.clone() };
        if let Some(output) = failure.and_then(|it| it.output) {
            let signs = cx.host.packages()?.profile().failed_script_signs;
            let lines = output.lines().filter(|line| signs.iter().any(|it| line.contains(it)));
            memo.failed_scripts
                .extend(lines.map(|it| it.trim_start_matches("warning: ").to_owned()));
        }
        memo.aftermath.follow(cx.host).await?;
        let (is_restarting, has_started) =
            (!memo.aftermath.to_restart.is_empty(), memo.has_started_services);
        if memo != left.memo {
            memo::store(&mut work.records.borrow_mut(), cx.config, memo);
        }
        if is_restarting { Ok(None) } else { left_down::follow(cx, work, has_started).await }
    }

    async fn assess(&self, cx: &mut Cx<'_>) -> Result<Verdict<Work>, Problem> {
        let (work, passed_over) = self.observe(cx).await?;
        let left_down = left_down::units(&cx.records(), cx.config);
        if !work.abandoned.is_empty() {
            let names = first_of(&work.abandoned, MAX_NAMES_SHOWN);
            let difference = Difference::of("a half-done upgrade", "the versions from before it");
            let change =
                Change::new(format!("take back the upgrade of {names}"), difference, false, work);
            return Ok(Verdict::Change(Change { routine: true, ..change }));
        } else if !work.due.is_empty() {
            let (verb, is_quiet) =
                if work.is_downloaded { ("upgrade", false) } else { ("download", true) };
            let versions = shown(&work.due);
            let difference = Difference::of("older versions", &versions);
            let change = Change::new(format!("{verb} {versions}"), difference, false, work);
            return Ok(Verdict::Change(Change { routine: is_quiet, is_quiet, ..change }));
        } else if !work.memo.aftermath.to_restart.is_empty() {
            let units = first_of(&work.memo.aftermath.to_restart, MAX_NAMES_SHOWN);
            let difference = Difference::of("services that use replaced files", "none");
            let change = Change::new(format!("restart {units}"), difference, false, work);
            return Ok(Verdict::Change(Change { routine: true, ..change }));
        } else if !left_down.is_empty() {
            let units = first_of(&left_down, MAX_NAMES_SHOWN);
            let difference = Difference::of("services that an update has broken", "none");
            let change = Change::new(format!("start {units}"), difference, false, work);
            return Ok(Verdict::Change(Change { routine: true, is_quiet: true, ..change }));
        }
        let Memo { substitutes, failed_scripts, .. } = &work.memo;
        let reason =
            if failed_scripts.is_empty() { Reason::PassedOver } else { Reason::PackageFailed };
        let remarks = [
            (!failed_scripts.is_empty()).then(|| format!("installed in spite of a failed script: {}", first_of(failed_scripts, 3))),
            (!passed_over.is_empty()).then(|| format!("passed over: {}", first_of(&passed_over, MAX_NAMES_SHOWN))),
            (!substitutes.is_empty()).then(|| {
                format!("the set's versions have left the repositories, so this new node has taken later ones: {}", shown(substitutes))
            }),
        ];
        let remark = remarks.into_iter().flatten().reduce(|all, more| format!("{all}; {more}"));
        Ok(Verdict::Converged(remark.map(|it| Problem::new(reason, it))))
    }

    async fn stage(tasks: Vec<Task<Work>>, cx: &mut CxBatch<'_>) -> Vec<StageResult<Self>> {
        let (cx, staging) = (cx.work, &mut *cx.staging);
        each(tasks, async |mut task| {
            let job = next_job(&mut task, cx).await?;
            let mut restores = Vec::new();
            if let Some(plan) =
                job.as_ref().filter(|it| task.checkpoints && !it.restores.is_empty())
            {
                let last = Self { ends_rollback: true, ..Self::default() };
                restores.extend(plan.restores.iter().cloned());
                restores
                    .extend(task.action.restarts.then(|| Restore::answer(task.id.clone(), &last)));
            }
            let label = label(&task.id, &task.config);
            let job = job.map(|it| it.stage(&label, staging)).transpose()?;
            let changes_it = job.is_some() && task.action.is_downloaded;
            Ok(Prepared { changes_it, ..Prepared::new((task, job), None, restores) })
        })
        .await
    }

    fn record((Task { config, action, .. }, job): &Self::Staged, records: &mut Records) {
        memo::store(records, config, action.memo.clone());
        if let Some(job) = job {
            job.record(records);
        }
    }

    async fn commit((_, job): Self::Staged, cx: &mut CxBatch<'_>) -> Result<Outcome, Problem> {
        if let Some(job) = job {
            job.start(cx.staging).await?;
        }
        Ok(Outcome::Submitted)
    }

    fn merge((): (), (): ()) {}

    fn why_not_undone(_: &UndoStep, _: &Records) -> Option<&'static str> {
        Some("updates that are installed stay")
    }

    fn undo(_: &UndoStep, _: &Records) -> Option<Self> {
        None
    }
}

impl Upgrade {
    pub fn has_versions(&self) -> bool {
        !self.set.is_empty()
    }

    /// Returns the work that is left, and the packages that are passed over, each as "name (cause)".
    async fn observe(&self, cx: &Cx<'_>) -> Result<(Work, Vec<String>), Problem> {
        let manager = cx.host.packages()?;
        let database = manager.database().await?;
        let bare = manager.profile().without_architecture;
        let records = &*cx.records();
        let rules = Rules::new(&self.exclude, &self.include, &database, records, bare);
        let retry = &records.journal.of(cx.config).retry;
        let of = records.digest(&(self, &database.held, &rules.pins));
        let mut memo = memo::all(records).remove(cx.config).unwrap_or_default();
        if memo.aftermath.boot_id != cx.host.boot_id() {
            memo.aftermath = Aftermath::default();
        }
        if memo.of != of {
            let aftermath = if self.ends_rollback {
                Aftermath::of_transaction(cx.host)
            } else {
                memo.aftermath
            };
            memo = Memo { of, aftermath, replaced: memo.replaced, ..Memo::default() };
        }
        // A retry keeps what has been downloaded, because a new download would end the drain that is under way.
        if memo.retry != *retry {
            let blocked = std::mem::take(&mut memo.blocked);
            memo.downloaded.retain(|name| !blocked.contains_key(name));
            (memo.retry, memo.has_removed_kernels) = (retry.clone(), false);
            memo.has_started_services = false;
        }
        // The previous revision leaves the services to the rollback's last step.
        if !self.ends_rollback && records.trials.is_rolling_back(cx.config) {
            memo.aftermath = Aftermath::default();
        }

        let (mut due, mut passed_over, mut is_half_done) = (PackageSet::new(), Vec::new(), false);
        for (name, version) in &self.set {
            let half_done = database.broken.get(name);
            let is_lacking = match half_done {
                Some(it) => !manager.is_older(version, &it.version),
                None => {
                    database.newest(name, manager).is_some_and(|it| manager.is_older(it, version))
                }
            };
            if !is_lacking {
                continue;
            }
            let by_rule = rules.passed_over(name, version).map(Into::into);
            if let Some(why) = by_rule.or(memo.blocked.get(name).map(String::as_str)) {
                passed_over.push(format!("{name} ({why})"));
            } else {
                is_half_done |= half_done.is_some();
                due.insert(name.clone(), version.clone());
            }
        }
        let abandoned = memo.abandoned(&due, &database);
        let is_downloaded = is_half_done
            || !abandoned.is_empty()
            || due.keys().all(|name| memo.downloaded.contains(name));
        let (Self { set, exclude, include, .. }, restarts) = (self.clone(), !self.is_undrained);
        let work = Work { set, exclude, include, restarts, due, abandoned, is_downloaded, memo };
        Ok((work, passed_over))
    }
}

fn shown(set: &PackageSet) -> String {
    first_of(
        &Vec::from_iter(set.iter().map(|(name, version)| format!("{name} {version}"))),
        MAX_NAMES_SHOWN,
    )
}
