//! Packages that are ready together go in one transaction. On the way it may take a refresh of the
//! index, a recovery of half-done work, or a second try with each package alone.

use std::{
    cell::OnceCell,
    collections::{BTreeMap, BTreeSet},
    rc::Rc,
    time::Duration,
};

use hostconfig_crds::{
    reason::Reason,
    reference::{Kind, ResourceId},
    resources::Presence,
};

use super::{
    attempt::{Attempt, Attempts},
    desired::{Original, Package},
    resolve::{accept, is_missing, resolve},
    source,
};
use crate::{
    host::{
        Staging,
        command::Command,
        packages::{Database, Step},
    },
    kinds::{
        context::CxMut,
        resource::{Prepared, Task},
        verdict::Outcome,
    },
    model::{
        checkpoint::Restore,
        journal::{PackageJob, Purpose},
        problem::Problem,
        records::Records,
    },
};

/// Ending a package manager half way does harm, so this is only a last resort.
const TIMEOUT: Duration = Duration::from_secs(2 * 3600);
/// Enough for a refresh to name every repository that failed.
const OUTPUT_BYTES: usize = 64 << 10;

/// The next job for a batch of packages. Those that it leaves out are submitted again afterwards.
struct Round {
    purpose: Purpose,
    script: String,
    members: BTreeSet<String>,
    /// By position in the batch, for each package that it changes.
    originals: BTreeMap<usize, Original>,
    /// For all that it changes, dependencies included.
    restores: Vec<Restore>,
    touched: BTreeSet<String>,
    /// When, by name.
    removals: BTreeMap<String, i64>,
}

/// One package's share in a round.
pub struct Staged {
    name: String,
    shared: Rc<StagedRound>,
}

struct StagedRound {
    /// None where all that was tried has been refused.
    job: Option<String>,
    round: Round,
    started: OnceCell<Result<(), Problem>>,
}

pub async fn stage(
    mut tasks: Vec<Task<Step>>,
    cx: &CxMut<'_>,
    staging: &mut dyn Staging,
) -> Vec<Result<Prepared<Staged, Original>, Problem>> {
    for step in tasks.iter_mut().map(|task| &mut task.action).filter(|step| step.install) {
        step.file = source::downloaded(&step.name, cx.in_progress);
    }
    let mut refusals = vec![None; tasks.len()];
    let steps: Vec<&Step> = tasks.iter().map(|task| &task.action).collect();
    let shared = next_round(&steps, &mut refusals, cx).await.and_then(|round| {
        let command =
            Command { timeout: Some(TIMEOUT), keep: OUTPUT_BYTES, ..Command::new(&round.script) };
        let job = (!round.members.is_empty())
            .then(|| staging.stage_job("packages", &command))
            .transpose()?;
        Ok(Rc::new(StagedRound { job, round, started: OnceCell::new() }))
    });
    let prepare = |(at, (task, refusal)): (usize, (Task<Step>, Option<Problem>))| {
        let name = task.action.name;
        let shared =
            refusal.map_or_else(|| shared.clone(), Err).map_err(|it| give_up(&name, it, cx))?;
        let original = shared.round.originals.get(&at).map(|it| (task.id, it.clone()));
        // There is no telling which package has brought which dependency.
        let restores = if task.checkpoints { shared.round.restores.clone() } else { Vec::new() };
        Ok(Prepared {
            changes_it: original.is_some(),
            ..Prepared::new(Staged { name, shared }, original, restores)
        })
    };
    tasks.into_iter().zip(refusals).enumerate().map(prepare).collect()
}

impl Staged {
    pub fn record(&self, records: &mut Records) {
        let StagedRound { job: Some(job), round, .. } = &*self.shared else { return };
        if records.journal.packages.running.as_ref().is_some_and(|running| running.job == *job) {
            return;
        }
        records.notes.edit().package_removals.extend(round.removals.clone());
        let journal = &mut records.journal.edit().packages;
        journal.touched.extend(round.touched.iter().cloned());
        journal.running = Some(PackageJob {
            job: job.clone(),
            purpose: round.purpose,
            members: round.members.clone(),
        });
    }

    /// The first of a round starts the job. If that fails, the next poll finds whether it ran.
    pub async fn commit(
        self,
        cx: &CxMut<'_>,
        staging: &mut dyn Staging,
    ) -> Result<Outcome, Problem> {
        let started = match (&self.shared.job, self.shared.started.get()) {
            (Some(job), None) => staging.start_job(job).await,
            _ => Ok(()),
        };
        let started = self.shared.started.get_or_init(|| started).clone();
        started.map(|()| Outcome::Submitted).map_err(|problem| give_up(&self.name, problem, cx))
    }
}

/// The next try starts afresh.
fn give_up(name: &str, problem: Problem, cx: &CxMut<'_>) -> Problem {
    let refreshed = cx.in_progress.get::<Attempts>().0.remove(name).and_then(|it| it.refreshed);
    // An unreachable repository looks like a missing package, and only the refresh tells.
    match refreshed.filter(|_| is_missing(&problem)) {
        Some(output) => problem.with_output(&output),
        None => problem,
    }
}

async fn next_round(
    steps: &[&Step],
    refusals: &mut [Option<Problem>],
    cx: &CxMut<'_>,
) -> Result<Round, Problem> {
    let manager = cx.host.packages()?;
    let database = manager.database().await?;
    let attempt = |step: &&Step| cx.in_progress.get::<Attempts>().0.get(&step.name).cloned();
    let tried: Vec<Attempt> = steps.iter().map(|step| attempt(step).unwrap_or_default()).collect();
    let (touched, refresh_pending) = {
        let journal = &cx.records.borrow().journal.packages;
        (journal.touched.clone(), journal.refresh_pending)
    };
    let for_all = |purpose: Purpose, script: String| {
        let (originals, restores, touched, removals) = Default::default();
        let members = steps.iter().map(|step| step.name.clone()).collect();
        Round { purpose, script, members, originals, restores, touched, removals }
    };

    if let Some((name, state)) = database.broken.iter().find(|(name, _)| !touched.contains(*name)) {
        let message = format!(
            "someone else's work left the package {name} {state}. Finish it on the host with `dpkg --configure -a` or `apt-get -f install`."
        );
        return Err(Problem::new(Reason::PackageDatabaseBroken, message));
    }
    let recovery = manager.recovery_script();
    if !touched.is_empty() && !recovery.is_empty() && !tried.iter().any(|it| it.recovered) {
        return Ok(for_all(Purpose::Recover, recovery));
    }
    let is_stale =
        |(step, it): (&&Step, &Attempt)| step.install && (refresh_pending || it.wants_refresh);
    if steps.iter().zip(&tried).any(is_stale) {
        return Ok(for_all(Purpose::Refresh, manager.refresh_script()));
    }

    let alone = tried.iter().position(|it| it.alone);
    let chosen: Vec<usize> = alone.map_or_else(|| (0..steps.len()).collect(), |at| vec![at]);
    let resolved = resolve(manager, chosen.iter().map(|at| steps[*at]).collect()).await?;
    let mut candidates = Vec::new();
    for (at, step) in chosen.into_iter().zip(resolved) {
        match step {
            Ok(step) => candidates.push((at, step)),
            Err(problem) if is_missing(&problem) && tried[at].refreshed.is_none() => {
                return Ok(for_all(Purpose::Refresh, manager.refresh_script()));
            }
            Err(problem) => refusals[at] = Some(problem),
        }
    }

    let (accepted, simulation) = accept(manager, &database, candidates, refusals).await;
    // What a file depends on may be missing only from an old index.
    let may_be_stale = |at: usize| {
        steps[at].file.is_some() && refusals[at].is_some() && tried[at].refreshed.is_none()
    };
    if (0..steps.len()).any(may_be_stale) {
        refusals.fill(None);
        return Ok(for_all(Purpose::Refresh, manager.refresh_script()));
    }
    let (records, now) = (cx.records.borrow(), cx.host.now().wall.as_second());
    let dated: Vec<Step> =
        accepted.iter().map(|(_, it)| dated(it.clone(), &records, &database)).collect();
    let declared: BTreeSet<&str> = dated.iter().map(|it| it.name.as_str()).collect();
    let is_declared = |name: &&str| declared.iter().any(|it| database.listed_name(it) == *name);
    let brought = simulation.installs.iter().map(String::as_str).filter(|it| !is_declared(it));
    let restores = declared
        .iter()
        .copied()
        .chain(brought)
        .map(|it| restore(it, &database, &records))
        .collect();
    Ok(Round {
        purpose: Purpose::Transact,
        restores,
        script: manager.transaction_script(&dated, &database),
        members: accepted.iter().map(|(at, _)| steps[*at].name.clone()).collect(),
        originals: accepted
            .iter()
            .map(|(at, it)| (*at, original(&steps[*at].name, it, &database)))
            .collect(),
        touched: simulation.installs.into_iter().chain(simulation.removes).collect(),
        removals: dated.into_iter().filter(|it| it.remove).map(|it| (it.name, now)).collect(),
    })
}

/// Tells the step that brings a package back when we removed it.
fn dated(mut step: Step, records: &Records, database: &Database) -> Step {
    if step.install && !database.installed.contains_key(&step.name) {
        let original: Option<Original> =
            records.original(&ResourceId::new(Kind::Package, &step.name));
        let unknown = original.is_some_and(|it| it.installed).then_some(0);
        step.removed_at = records.notes.package_removals.get(&step.name).copied().or(unknown);
    }
    step
}

fn original(declared: &str, step: &Step, database: &Database) -> Original {
    Original {
        installed: database.installed.contains_key(&step.name),
        held: (step.hold != step.release).then_some(step.release),
        provider: (step.name != declared).then(|| step.name.clone()),
    }
}

fn restore(name: &str, database: &Database, records: &Records) -> Restore {
    let installed = database.installed.get(name);
    let version = installed.and_then(|it| it.versions.first().cloned());
    let package = Package {
        name: name.to_owned(),
        state: if installed.is_some() { Presence::Present } else { Presence::Absent },
        source: version.as_ref().and_then(|it| source::source_of(name, it, records)),
        version,
        hold: Some(database.held.contains(name)),
    };
    Restore::put_back(ResourceId::new(Kind::Package, name), &package)
}
