//! Packages that are ready together go in one transaction. That may first need a refresh of the index or a
//! recovery of half-done work. If the transaction fails, each package is tried alone. Packages that
//! differ in `recommends` take turns.

use std::{collections::BTreeSet, rc::Rc};

use hostconfig_crds::reference::{Kind, ResourceId};
use hostconfig_text::first_of;

use super::{
    attempt::{Attempt, Attempts},
    desired::{Bookkeeping, Original, Package},
    job::{JobPlan, StagedJob, restore},
    resolve::{accept, is_missing, resolve, suggest},
    source, way_back,
};
use crate::{
    host::{
        command::label,
        packages::{Database, PackageStep, next_recommends},
    },
    kinds::contract::{CxBatch, CxMut, Prepared, StageResult, Task},
    model::{Problem, Records, journal::Purpose},
};

/// A package's part in a job that it may share with others.
pub struct Staged {
    pub name: String,
    pub shared: Rc<StagedJob>,
}

pub async fn stage(
    mut tasks: Vec<Task<PackageStep>>,
    cx: &mut CxBatch<'_>,
) -> Vec<StageResult<Package>> {
    for Task { action: step, config, .. } in tasks.iter_mut().filter(|task| task.action.install) {
        step.file = source::downloaded(&step.name, cx.in_progress);
        if cx.records.borrow().trials.is_rolling_back(config) {
            way_back::take(cx.host, step);
        }
    }
    let mut refusals = vec![None; tasks.len()];
    let steps: Vec<&PackageStep> = tasks.iter().map(|task| &task.action).collect();
    let shared = next_job(&steps, &mut refusals, cx).await;
    // A declared version goes ahead without a copy of the old one, which a rollback then takes from the mirror.
    if let Ok(plan) = &shared
        && tasks.iter().any(|task| task.checkpoints)
        && let Err(problem) = way_back::keep(cx.host, plan).await
    {
        cx.host.log(&problem.cause);
    }
    let labels = Vec::from_iter(tasks.iter().map(|task| label(&task.id, &task.config)));
    let shared = shared.and_then(|it| it.stage(&first_of(&labels, 3), cx.staging)).map(Rc::new);
    let prepare = |(at, (task, refusal)): (usize, (Task<PackageStep>, Option<Problem>))| {
        let name = task.action.name;
        let shared =
            refusal.map_or_else(|| shared.clone(), Err).map_err(|it| give_up(&name, it, cx))?;
        let original = shared.plan.originals.get(&at).map(|it| (task.id, it.clone()));
        // Each package gets all restores, because we can't tell which package has brought which dependency.
        let restores = if task.checkpoints { shared.plan.restores.clone() } else { Vec::new() };
        Ok(Prepared {
            changes_it: original.is_some(),
            ..Prepared::new(Staged { name, shared }, original, restores)
        })
    };
    tasks.into_iter().zip(refusals).enumerate().map(prepare).collect()
}

/// Forgets the package's attempt, so that the next one starts afresh.
pub fn give_up(name: &str, problem: Problem, cx: &CxMut<'_>) -> Problem {
    let attempt = cx.in_progress.get::<Attempts>().0.remove(name);
    // An unreachable repository looks like a missing package. Only the refresh's output shows the difference.
    match attempt.and_then(|it| it.unread) {
        Some(unread) if is_missing(&problem) => {
            Problem { output: unread.output.clone(), ..problem.advise(unread) }
        }
        _ => problem,
    }
}

async fn next_job(
    steps: &[&PackageStep],
    refusals: &mut [Option<Problem>],
    cx: &CxMut<'_>,
) -> Result<JobPlan, Problem> {
    let manager = cx.host.packages()?;
    let database = manager.database().await?;
    let attempt = |step: &&PackageStep| cx.in_progress.get::<Attempts>().0.get(&step.name).cloned();
    let tried: Vec<Attempt> = steps.iter().map(|step| attempt(step).unwrap_or_default()).collect();
    let refresh_pending = cx.records.borrow().journal.packages.refresh_pending;
    let names = Vec::from_iter(steps.iter().map(|step| step.name.as_str()));
    let refresh = || Ok(JobPlan::new(Purpose::Refresh, manager.refresh_script(), &names));

    if let Some(recovery) = JobPlan::recovery(&names, &database, cx)? {
        return Ok(recovery);
    }
    let is_stale = |(step, it): (&&PackageStep, &Attempt)| {
        step.install && !step.is_repacked && (refresh_pending || it.wants_refresh)
    };
    if steps.iter().zip(&tried).any(is_stale) {
        return refresh();
    }

    let alone = tried.iter().position(|it| it.alone);
    let recommends = next_recommends(steps.iter().copied());
    let is_due = |at: &usize| !steps[*at].install || steps[*at].recommends == recommends;
    let chosen =
        alone.map_or_else(|| Vec::from_iter((0..steps.len()).filter(is_due)), |at| vec![at]);
    let is_split = alone.is_none() && chosen.len() < steps.len();
    let resolved = resolve(manager, chosen.iter().map(|at| steps[*at]).collect()).await?;
    let mut candidates = Vec::new();
    for (at, step) in chosen.into_iter().zip(resolved) {
        match step {
            Ok(step) => candidates.push((at, step)),
            Err(problem) if is_missing(&problem) && !tried[at].is_refreshed => {
                return refresh();
            }
            Err(problem) => refusals[at] = Some(problem),
        }
    }

    if refusals.iter().flatten().any(is_missing) {
        let known = manager.names_in_index().await.unwrap_or_default();
        for (step, refusal) in steps.iter().zip(&mut *refusals) {
            *refusal = refusal.take().map(|problem| suggest(problem, &step.name, &known));
        }
    }
    let (accepted, simulation) = accept(manager, &database, candidates, refusals).await;
    // A removal may work only together with a package whose turn is still to come.
    for (step, refusal) in steps.iter().zip(&mut *refusals) {
        if is_split && step.remove {
            *refusal = None;
        }
    }
    // A downloaded package may have been refused only because the index is too old to have its dependencies.
    let may_be_stale =
        |at: usize| steps[at].file.is_some() && refusals[at].is_some() && !tried[at].is_refreshed;
    if (0..steps.len()).any(may_be_stale) {
        refusals.fill(None);
        return refresh();
    }
    let (records, now) = (cx.records.borrow(), cx.host.now().wall.as_second());
    let dated: Vec<PackageStep> =
        accepted.iter().map(|(_, it)| with_removal_time(it.clone(), &records, &database)).collect();
    let declared: BTreeSet<&str> = dated.iter().map(subject).collect();
    let is_declared = |name: &&str| declared.iter().any(|it| database.listed_name(it) == *name);
    let brought = simulation.installs.iter().map(String::as_str).filter(|it| !is_declared(it));
    let new = brought.clone().filter(|it| !database.installed.contains_key(*it));
    let dependencies = BTreeSet::from_iter(new.map(str::to_owned));
    let changed = declared.iter().copied().chain(brought);
    let restores = changed.map(|it| restore(it, &database, &records)).collect();
    let original =
        |(at, it): &(usize, _)| (*at, original(&steps[*at].name, it, &database, &dependencies));
    Ok(JobPlan {
        purpose: Purpose::Transact,
        restores,
        script: manager.transaction_script(&dated, &database),
        members: accepted.iter().map(|(at, _)| steps[*at].name.clone()).collect(),
        originals: accepted.iter().map(original).collect(),
        touched: simulation.installs.into_iter().chain(simulation.removes).collect(),
        removals: dated.into_iter().filter(|it| it.remove).map(|it| (it.name, now)).collect(),
    })
}

/// If the step brings back a package that we removed, this adds the time of that removal.
fn with_removal_time(mut step: PackageStep, records: &Records, database: &Database) -> PackageStep {
    if step.install && !database.installed.contains_key(&step.name) {
        let original: Option<Original> =
            records.original(&ResourceId::new(Kind::Package, &step.name));
        let unknown = original.is_some_and(|it| it.installed).then_some(0);
        step.removed_at = records.notes.package_removals.get(&step.name).copied().or(unknown);
    }
    step
}

/// The package that a step changes. For a virtual name, that is the provider.
fn subject(step: &PackageStep) -> &str {
    match &step.mark {
        Some(mark) if !step.install => &mark.package,
        _ => &step.name,
    }
}

fn original(
    declared: &str,
    step: &PackageStep,
    database: &Database,
    dependencies: &BTreeSet<String>,
) -> Original {
    let (name, mut held) = (subject(step), (step.hold != step.release).then_some(step.release));
    let mut bookkeeping = Bookkeeping::of(name, database);
    bookkeeping.was_kept = database.installed.contains_key(name) && !step.remove;
    if !step.release {
        bookkeeping.locks.clear();
    } else if !bookkeeping.locks.is_empty() {
        held = Some(true);
    }
    Original {
        installed: database.installed.contains_key(name),
        held,
        provider: (name != declared).then(|| name.to_owned()),
        replaced_version: database
            .installed
            .get(name)
            .filter(|_| step.install)
            .and_then(|it| it.versions.last().cloned()),
        bookkeeping,
        dependencies: if step.install { dependencies.clone() } else { BTreeSet::new() },
    }
}
