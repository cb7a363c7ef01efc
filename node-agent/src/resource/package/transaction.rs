//! Packages that are ready together go in one transaction. On the way it may take a refresh of the
//! index, a recovery of half-done work, or a second try with each package alone.

use std::{collections::BTreeSet, time::Duration};

use hostconfig_crds::{
    reason::Reason,
    reference::{Kind, ResourceId},
    resources::Presence,
};

use super::{Original, Package, refresh};
use crate::{
    host::{
        jobs::{Command, Finished, Job, Progress},
        packages::{Available, Backend, Database, Simulation, Step, version_matches},
        systemd::Systemd,
    },
    problem::Problem,
    resource::{self, Outcome, Task, Verdict, World},
    store::{
        Store,
        journal::{PackageJob, Purpose},
    },
};

/// Ending a package manager half way does harm, so this is only a last resort.
const TIMEOUT: Duration = Duration::from_secs(2 * 3600);
/// Enough for a refresh to name every repository that failed.
const OUTPUT_BYTES: usize = 64 << 10;
const STALE_INDEX_SIGNS: [&str; 4] =
    ["Failed to fetch", "Unable to fetch", "Error downloading packages", "Cannot download"];

/// What has been tried for one package since it last failed or converged.
#[derive(Default)]
pub struct Attempt {
    /// The refresh's output, if there has been one.
    refreshed: Option<String>,
    wants_refresh: bool,
    refresh_failure: Option<Problem>,
    recovered: bool,
    alone: bool,
    /// The transaction that has just ended, and whether others were in it.
    ended: Option<(Problem, bool)>,
}

impl Package {
    pub fn follow_up(&self, world: &mut World) -> Result<Option<Problem>, Problem> {
        if world
            .store
            .journal
            .packages
            .running
            .as_ref()
            .is_some_and(|running| running.members.contains(&self.name))
        {
            return Ok(Some(Problem::new(Reason::Applying, "the package manager is at work")));
        }
        let database = world.host.packages.database(&world.host.systemd)?;
        let provided = self.is_provided(&world.host, &world.store, &database)?;
        if provided && !world.store.journal.packages.virtual_names.contains(&self.name) {
            world.store.journal.edit().packages.virtual_names.insert(self.name.clone());
        }
        // The exit status proves nothing either way: only the database does.
        let unconverged = !provided && matches!(self.plan(&database), Ok(Verdict::Change(_)));
        let Some(mut attempt) = world.activity.packages.remove(&self.name).filter(|_| unconverged)
        else {
            return Ok(None);
        };
        if let Some(problem) =
            attempt.refresh_failure.take().filter(|_| self.state == Presence::Present)
        {
            return Err(problem);
        }
        if let Some((problem, shared)) = attempt.ended.take() {
            let stale = STALE_INDEX_SIGNS
                .iter()
                .any(|sign| problem.output.as_ref().is_some_and(|output| output.contains(sign)));
            match (stale && attempt.refreshed.is_none(), shared) {
                (true, _) => attempt.wants_refresh = true,
                (false, true) => attempt.alone = true,
                (false, false) => return Err(problem),
            }
        }
        world.activity.packages.insert(self.name.clone(), attempt);
        Ok(None)
    }
}

pub fn apply(world: &mut World, tasks: &[Task<Step>]) -> Vec<Result<Outcome, Problem>> {
    let mut refusals = vec![None; tasks.len()];
    let shared = advance(world, tasks, &mut refusals).err();
    // A job that could not be seen to start may be running all the same.
    let may_run = world
        .store
        .journal
        .packages
        .running
        .as_ref()
        .is_some_and(|job| job.purpose == Purpose::Transact);
    let outcome = |(task, refusal): (&Task<Step>, Option<Problem>)| {
        let may_change = may_run && refusal.is_none();
        let Some(problem) = refusal.or_else(|| shared.clone()) else {
            return Ok(Outcome::Submitted);
        };
        let refreshed =
            world.activity.packages.remove(&task.action.name).and_then(|attempt| attempt.refreshed);
        // An unreachable repository looks like a missing package, and only the refresh tells.
        let problem = match refreshed.filter(|_| is_missing(&problem)) {
            Some(output) => problem.with_output(&output),
            None => problem,
        };
        if may_change { Err(problem) } else { Ok(Outcome::Untouched(problem)) }
    };
    tasks.iter().zip(refusals).map(outcome).collect()
}

/// Starts the next job. Packages that it leaves out without a refusal are submitted again afterwards.
fn advance(
    world: &mut World,
    tasks: &[Task<Step>],
    refusals: &mut [Option<Problem>],
) -> Result<(), Problem> {
    let backend = world.host.packages.backend()?;
    let database = world.host.packages.database(&world.host.systemd)?;
    let names: BTreeSet<String> = tasks.iter().map(|task| task.action.name.clone()).collect();
    let attempts = &world.activity.packages;
    let tried = |at: usize, what: fn(&Attempt) -> bool| {
        attempts.get(&tasks[at].action.name).is_some_and(what)
    };
    let journal = &world.store.journal.packages;

    if let Some((name, state)) =
        database.broken.iter().find(|(name, _)| !journal.touched.contains(*name))
    {
        let message = format!(
            "someone else's work left the package {name} {state}. Finish it on the host with `dpkg --configure -a` or `apt-get -f install`."
        );
        return Err(Problem::new(Reason::PackageDatabaseBroken, message));
    }
    let recovery = backend.recovery_script();
    if !journal.touched.is_empty()
        && !recovery.is_empty()
        && !(0..tasks.len()).any(|at| tried(at, |attempt| attempt.recovered))
    {
        return start(world, Purpose::Recover, names, &recovery);
    }
    if (0..tasks.len()).any(|at| {
        tasks[at].action.install
            && (journal.refresh_owed || tried(at, |attempt| attempt.wants_refresh))
    }) {
        return start(world, Purpose::Refresh, names, &backend.refresh_script());
    }

    let alone = (0..tasks.len()).find(|at| tried(*at, |attempt| attempt.alone));
    let chosen: Vec<usize> = alone.map_or_else(|| (0..tasks.len()).collect(), |at| vec![at]);
    let resolved = resolve(
        &*backend,
        &world.host.systemd,
        chosen.iter().map(|at| &tasks[*at].action).collect(),
    )?;
    let mut candidates = Vec::new();
    for (at, step) in chosen.into_iter().zip(resolved) {
        match step {
            Ok(step) => candidates.push((at, step)),
            Err(problem)
                if is_missing(&problem) && !tried(at, |attempt| attempt.refreshed.is_some()) =>
            {
                return start(world, Purpose::Refresh, names, &backend.refresh_script());
            }
            Err(problem) => refusals[at] = Some(problem),
        }
    }

    let (accepted, simulation) =
        accept(&*backend, &world.host.systemd, &database, candidates, refusals);
    if accepted.is_empty() {
        return Ok(());
    }
    for (at, step) in &accepted {
        tasks[*at].effects.announce(
            &mut world.store,
            Some(resource::Original::Package(original(&tasks[*at].action.name, step, &database))),
        );
    }
    let members = accepted.iter().map(|(at, _)| tasks[*at].action.name.clone()).collect();
    let steps: Vec<Step> =
        accepted.into_iter().map(|(_, step)| dated(step, &mut world.store, &database)).collect();
    world
        .store
        .journal
        .edit()
        .packages
        .touched
        .extend(simulation.installs.into_iter().chain(simulation.removes));
    start(world, Purpose::Transact, members, &backend.transaction_script(&steps, &database))
}

/// Notes when a package is removed, and tells that to the step that brings it back.
fn dated(mut step: Step, store: &mut Store, database: &Database) -> Step {
    let original = store.ledger.original(&ResourceId::new(Kind::Package, &step.name));
    let was_installed = matches!(original, Some(resource::Original::Package(it)) if it.installed);
    if step.remove {
        store
            .notes
            .edit()
            .package_removals
            .insert(step.name.clone(), jiff::Timestamp::now().as_second());
    } else if step.install && !database.installed.contains_key(&step.name) {
        step.removed_at =
            store.notes.package_removals.get(&step.name).copied().or(was_installed.then_some(0));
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

/// Turns each name and pin into exactly what the index has, so that no tool takes it for a pattern.
fn resolve(
    backend: &dyn Backend,
    systemd: &Systemd,
    steps: Vec<&Step>,
) -> Result<Vec<Result<Step, Problem>>, Problem> {
    let wanted: Vec<&str> =
        steps.iter().filter(|step| step.install).map(|step| step.name.as_str()).collect();
    let mut available =
        if wanted.is_empty() { Vec::new() } else { backend.look_up(systemd, &wanted)? }.into_iter();
    Ok(steps
        .into_iter()
        .map(
            |step| {
                if step.install { resolve_one(step, available.next()) } else { Ok(step.clone()) }
            },
        )
        .collect())
}

fn resolve_one(step: &Step, available: Option<Available>) -> Result<Step, Problem> {
    let name = &step.name;
    match (available, &step.version) {
        (Some(Available::Real(_)), None) => Ok(step.clone()),
        (Some(Available::Real(versions)), Some(wanted)) => {
            match versions.iter().find(|version| version_matches(wanted, version)) {
                Some(version) => Ok(Step { version: Some(version.clone()), ..step.clone() }),
                None => {
                    let offered = versions[..versions.len().min(10)].join(", ");
                    Err(Problem::new(
                        Reason::VersionNotFound,
                        format!(
                            "the host's repositories have no {name} {wanted}. Choose from: {offered}."
                        ),
                    ))
                }
            }
        }
        (Some(Available::Virtual(providers)), version) => match &providers[..] {
            [provider] if version.is_none() && !step.hold => {
                Ok(Step { name: provider.clone(), ..step.clone() })
            }
            _ => {
                let message = format!(
                    "{name} is a virtual name, provided by {}. Declare the package that you want.",
                    providers.join(", ")
                );
                Err(Problem::new(Reason::AmbiguousPackage, message))
            }
        },
        _ => Err(Problem::new(
            Reason::PackageNotFound,
            format!(
                "the host's repositories have no package {name}. Correct the name, or add its repository."
            ),
        )),
    }
}

fn is_missing(problem: &Problem) -> bool {
    matches!(problem.reason, Reason::PackageNotFound | Reason::VersionNotFound)
}

/// As many of the steps as work together and remove nothing undeclared.
fn accept(
    backend: &dyn Backend,
    systemd: &Systemd,
    database: &Database,
    mut waiting: Vec<(usize, Step)>,
    refusals: &mut [Option<Problem>],
) -> (Vec<(usize, Step)>, Simulation) {
    let simulate = |batch: &[(usize, Step)]| {
        let steps: Vec<Step> = batch.iter().map(|(_, step)| step.clone()).collect();
        vet(backend.simulate(systemd, &steps), &steps, database)
    };
    if let Some(Ok(simulation)) = (waiting.len() > 1).then(|| simulate(&waiting)) {
        return (waiting, simulation);
    }
    // One step can make room for another, so go round until nothing more fits.
    let (mut accepted, mut simulation) = (Vec::new(), Simulation::default());
    loop {
        let before = accepted.len();
        for (at, step) in std::mem::take(&mut waiting) {
            accepted.push((at, step));
            match simulate(&accepted) {
                Ok(with_it) => (simulation, refusals[at]) = (with_it, None),
                Err(problem) => {
                    refusals[at] = Some(problem);
                    waiting.extend(accepted.pop());
                }
            }
        }
        if accepted.len() == before || waiting.is_empty() {
            return (accepted, simulation);
        }
    }
}

/// Refuses a transaction that goes beyond what is declared, and names a hold that is in its way.
fn vet(
    simulated: Result<Simulation, Problem>,
    steps: &[Step],
    database: &Database,
) -> Result<Simulation, Problem> {
    let declares = |name: &str, what: fn(&Step) -> bool| {
        steps.iter().any(|step| what(step) && database.listed_name(&step.name) == name)
    };
    let undeclared: Vec<&str> = simulated
        .iter()
        .flat_map(|simulation| &simulation.removes)
        .map(String::as_str)
        .filter(|name| !declares(name, |step| step.remove))
        .collect();
    if !undeclared.is_empty() {
        let message = format!(
            "it would also remove {}. If that is right, declare those Absent too.",
            undeclared.join(", ")
        );
        return Err(Problem::new(Reason::WouldRemovePackages, message));
    }

    let output =
        simulated.as_ref().err().and_then(|problem| problem.output.as_deref()).unwrap_or_default();
    let involves = |name: &str| match &simulated {
        Ok(simulation) => simulation.installs.contains(name),
        // apt's complaint has the bare name, and dnf's has NAME-VERSION.
        Err(_) => output
            .split_whitespace()
            .filter_map(|word| word.strip_prefix(name))
            .any(|rest| matches!(rest.as_bytes(), [] | [b'-', b'0'..=b'9', ..])),
    };
    let mut held = database.held.iter().map(|name| database.listed_name(name));
    let Some(name) = held.find(|name| involves(name) && !declares(name, |step| step.release))
    else {
        return simulated;
    };
    let message = format!(
        "the hold on {name} is in the way. Lift it on the host, or declare {name} with the version and `hold` that you want."
    );
    Err(Problem::new(Reason::PackageHeld, message).with_output(output))
}

fn start(
    world: &mut World,
    purpose: Purpose,
    members: BTreeSet<String>,
    script: &str,
) -> Result<(), Problem> {
    let command = Command { timeout: Some(TIMEOUT), keep: OUTPUT_BYTES, ..Command::new(script) };
    let job = Job::prepare("packages", &command)?;
    world.store.journal.edit().packages.running =
        Some(PackageJob { job: job.name.clone(), purpose, members });
    // If this fails, the next `reap` finds whether the job ran.
    world.store.sync().and_then(|()| job.start(&world.host.systemd, &command))
}

pub fn reap(world: &mut World) -> bool {
    let Some(running) = world.store.journal.packages.running.clone() else { return false };
    let job = Job::named(&running.job);
    match job.poll(&world.host.systemd) {
        Progress::Running => return false,
        Progress::NeverStarted => {}
        Progress::Finished(finished) => note_result(world, &running, &finished),
    }
    world.store.journal.edit().packages.running = None;
    world.activity.ended_jobs.push(job);
    true
}

fn note_result(world: &mut World, running: &PackageJob, finished: &Finished) {
    let database = world.host.packages.database(&world.host.systemd);
    let was_owed = running.purpose == Purpose::Refresh && world.store.journal.packages.refresh_owed;
    let backend = world.host.packages.backend().ok().filter(|_| was_owed);
    let refresh_failure =
        backend.and_then(|it| refresh::failure(&*it, &world.store.ledger, finished));
    let journal = &mut world.store.journal.edit().packages;
    journal.refresh_owed &= !was_owed || refresh_failure.is_some();
    let settled = running.purpose == Purpose::Recover
        || (running.purpose == Purpose::Transact && finished.succeeded());
    if let Some(database) = database.ok().filter(|_| settled) {
        journal.touched.retain(|name| database.broken.contains_key(name));
    }
    for name in &running.members {
        let attempt = world.activity.packages.entry(name.clone()).or_default();
        match running.purpose {
            Purpose::Refresh => {
                (attempt.refreshed, attempt.wants_refresh) = (Some(finished.output.clone()), false);
                attempt.refresh_failure.clone_from(&refresh_failure);
            }
            Purpose::Recover => attempt.recovered = true,
            Purpose::Transact => {
                let problem = finished.problem(
                    Reason::PackageFailed,
                    "the package manager",
                    "The package is not as declared; the output says why.",
                );
                attempt.ended = Some((problem, running.members.len() > 1));
            }
        }
    }
}
