//! A frozen set as a resource. It takes two changes: a download, which needs no drain, and the upgrade.

use std::collections::{BTreeMap, BTreeSet};

use hostconfig_crds::{
    reason::Reason,
    updates::{Frozen, PackageSet},
};
use hostconfig_text::first_of;
use serde::{Deserialize, Serialize};

use super::{rules::Rules, solve::Solver};
use crate::{
    host::{Host, command::label},
    kinds::{
        contract::{
            Change, Clash, Cx, CxBatch, CxMut, Describe, Difference, FollowUp, Outcome, Prepared,
            Resource, StageResult, Task, Traits, Verdict, Watch, Written, each,
        },
        package::{self, JobPlan, StagedJob},
    },
    model::{Failure, Problem, Raw, Records, Renderer, UndoStep},
};

const MAX_NAMES_SHOWN: usize = 10;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Upgrade {
    /// The frozen versions for this host's OS release and architecture.
    set: PackageSet,
    exclude: Vec<String>,
    include: Vec<String>,
}

/// The result of resolving the set. The resource's memo has one for each config.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
struct Memo {
    /// A digest of all the inputs for which this result is valid.
    of: String,
    downloaded: BTreeSet<String>,
    /// The packages that can't be upgraded, each with the cause.
    blocked: BTreeMap<String, String>,
}

type Memos = BTreeMap<String, Memo>;

pub struct Seen {
    upgrade: Upgrade,
    due: PackageSet,
    /// The packages that are passed over, each as "name (cause)".
    passed_over: Vec<String>,
    memo: Memo,
    is_downloaded: bool,
}

impl Describe for Upgrade {
    fn key(&self) -> &str {
        "packages"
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
    type Action = Seen;
    type Staged = (Task<Seen>, Option<StagedJob>);
    /// An upgrade has no original, because Revert never downgrades.
    type Original = ();

    const TRAITS: Traits = Traits {
        starts_job: true,
        transacts: true,
        asks_for_drain_in_force: true,
        ..Traits::USUAL
    };

    fn render(frozen: &Frozen, renderer: &mut Renderer<'_>) -> Result<Self, Failure> {
        let set = frozen.sets.get(&renderer.facts().platform()).cloned().unwrap_or_default();
        Ok(Self { set, exclude: frozen.exclude.clone(), include: frozen.include.clone() })
    }

    async fn follow_up(&self, cx: &mut Cx<'_>, work: &CxMut<'_>) -> FollowUp {
        let member = member(cx.config);
        if let Some(wait) = package::under_way(&member, &cx.records()) {
            return Ok(Some(wait));
        }
        // The exit status proves neither success nor failure, so the database decides.
        match package::take_failure(&member, work.in_progress) {
            Some(problem) if !self.observe(cx).await?.due.is_empty() => Err(problem),
            _ => Ok(None),
        }
    }

    async fn assess(&self, cx: &mut Cx<'_>) -> Result<Verdict<Seen>, Problem> {
        let seen = self.observe(cx).await?;
        if seen.due.is_empty() {
            let names = first_of(&seen.passed_over, MAX_NAMES_SHOWN);
            let remark = || Problem::new(Reason::PassedOver, format!("passed over: {names}"));
            return Ok(Verdict::Converged((!seen.passed_over.is_empty()).then(remark)));
        }
        let (verb, is_quiet) =
            if seen.is_downloaded { ("upgrade", false) } else { ("download", true) };
        let versions =
            Vec::from_iter(seen.due.iter().map(|(name, version)| format!("{name} {version}")));
        let versions = first_of(&versions, MAX_NAMES_SHOWN);
        let difference = Difference::of("older versions", &versions);
        let change = Change::new(format!("{verb} {versions}"), difference, false, seen);
        Ok(Verdict::Change(Change { routine: is_quiet, is_quiet, ..change }))
    }

    async fn stage(tasks: Vec<Task<Seen>>, cx: &mut CxBatch<'_>) -> Vec<StageResult<Self>> {
        let (cx, staging) = (cx.work, &mut *cx.staging);
        each(tasks, async |mut task| {
            let job = next_job(&mut task.action, &member(&task.config), cx).await?;
            let restores = match &job {
                Some(plan) if task.checkpoints => plan.restores.clone(),
                _ => Vec::new(),
            };
            let label = label(&task.id, &task.config);
            let job = job.map(|it| it.stage(&label, staging)).transpose()?;
            let changes_it = job.is_some() && task.action.is_downloaded;
            Ok(Prepared { changes_it, ..Prepared::new((task, job), None, restores) })
        })
        .await
    }

    fn record((Task { id, config, action, .. }, job): &Self::Staged, records: &mut Records) {
        let mut all: Memos = records.memos.get(id);
        all.retain(|other, _| records.ledger.claim(other, id).is_some());
        all.insert(config.clone(), action.memo.clone());
        records.memos.edit().set(id, Raw::of(&all));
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
    async fn observe(&self, cx: &Cx<'_>) -> Result<Seen, Problem> {
        let manager = cx.host.packages()?;
        let database = manager.database().await?;
        let bare = manager.profile().without_architecture;
        let records = &*cx.records();
        let rules = Rules::new(&self.exclude, &self.include, &database, records, bare);
        let retry = &records.journal.of(cx.config).retry;
        let of = records.digest(&(self, &database.held, &rules.pins, retry));
        let known =
            records.memos.get::<Memos>(cx.id).remove(cx.config).filter(|memo| memo.of == of);
        let memo = known.unwrap_or(Memo { of, ..Memo::default() });

        let (mut due, mut passed_over, mut is_half_done) = (PackageSet::new(), Vec::new(), false);
        for (name, version) in &self.set {
            let is_broken = database.broken.contains_key(name);
            if !is_broken
                && !database.newest(name, manager).is_some_and(|it| manager.is_older(it, version))
            {
                continue;
            }
            let by_rule = rules.passed_over(name, version).map(Into::into);
            if let Some(why) = by_rule.or(memo.blocked.get(name).map(String::as_str)) {
                passed_over.push(format!("{name} ({why})"));
            } else {
                is_half_done |= is_broken;
                due.insert(name.clone(), version.clone());
            }
        }
        let is_downloaded = is_half_done || due.keys().all(|name| memo.downloaded.contains(name));
        Ok(Seen { upgrade: self.clone(), due, passed_over, memo, is_downloaded })
    }
}

/// Returns the job to start, if any, and notes in the memo what is downloaded and what is blocked.
async fn next_job(
    seen: &mut Seen,
    member: &str,
    cx: &CxMut<'_>,
) -> Result<Option<JobPlan>, Problem> {
    let (manager, Upgrade { set, exclude, include }) = (cx.host.packages()?, &seen.upgrade);
    let database = manager.database().await?;
    if let Some(recovery) = JobPlan::recovery(&[member], &database, cx)? {
        return Ok(Some(recovery));
    }
    let bare = manager.profile().without_architecture;
    let rules = Rules::new(exclude, include, &database, &cx.records.borrow(), bare);
    let solution = Solver { host: cx.host, manager, rules: &rules, frozen: Some(set) }
        .prepare(&seen.due)
        .await?;
    seen.memo.downloaded = seen.due.keys().cloned().collect();
    // The advice is dropped, because it is written for a package that a config declares.
    seen.memo.blocked.extend(solution.blocked.into_iter().map(|(name, why)| (name, why.cause)));
    if !seen.is_downloaded || solution.steps.is_empty() {
        return Ok(None);
    }
    let (steps, records) = (&solution.steps, cx.records.borrow());
    Ok(Some(JobPlan::upgrade(member, steps, solution.simulation, (manager, &database), &records)))
}

/// The name of the upgrade among a job's members. No package can have this name.
fn member(config: &str) -> String {
    format!("updates of {config}")
}
