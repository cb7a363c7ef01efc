//! A job of the package manager's, and its record.

use std::{
    cell::OnceCell,
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use hostconfig_crds::{
    reason::Reason,
    reference::{Kind, ResourceId},
    resources::Presence,
};

use super::{
    attempt::Attempts,
    desired::{Bookkeeping, Original, Package},
    source,
};
use crate::{
    host::{
        Staging,
        command::Command,
        packages::{Database, HalfDone, PackageManager, PackageStep, Simulation},
    },
    kinds::contract::CxMut,
    model::{
        Problem, Records, Restore,
        journal::{PackageJob, Purpose},
    },
};

/// Stopping a package manager half way does harm, so this timeout is only a last resort.
const TIMEOUT: Duration = Duration::from_secs(2 * 3600);
/// This much output is enough for a refresh to name every repository that failed.
pub const OUTPUT_BYTES: usize = 64 << 10;

/// The next job for a batch of packages. The packages that the job leaves out are submitted again afterwards.
pub struct JobPlan {
    pub purpose: Purpose,
    pub script: String,
    pub members: BTreeSet<String>,
    /// The original of each package that the job changes, by its position in the batch.
    pub originals: BTreeMap<usize, Original>,
    /// The restores for all packages that the job changes, dependencies included.
    pub restores: Vec<Restore>,
    pub touched: BTreeSet<String>,
    /// The Unix time of each removal, by package name.
    pub removals: BTreeMap<String, i64>,
}

pub struct StagedJob {
    /// The job's name, or `None` if every package was refused.
    job: Option<String>,
    pub plan: JobPlan,
    started: OnceCell<Result<(), Problem>>,
}

impl JobPlan {
    /// Plans a job that has no originals and no restores.
    pub fn new(purpose: Purpose, script: String, members: &[&str]) -> Self {
        let (originals, restores, touched, removals) = Default::default();
        let members = members.iter().copied().map(str::to_owned).collect();
        Self { purpose, script, members, originals, restores, touched, removals }
    }

    /// Returns the job that must run first, if an earlier transaction may have left work half done.
    pub fn recovery(
        members: &[&str],
        database: &Database,
        cx: &CxMut<'_>,
    ) -> Result<Option<Self>, Problem> {
        let recovery = cx.host.packages()?.recovery();
        let touched = &cx.records.borrow().journal.packages.touched;
        if let Some((name, HalfDone { state, .. })) =
            database.broken.iter().find(|(name, _)| !touched.contains(*name))
        {
            let cause = format!("someone else's work left the package {name} {state}");
            let advice = recovery.map_or("Finish it on the host.", |it| it.advice);
            return Err(Problem::new(Reason::PackageDatabaseBroken, cause).advise(advice));
        }
        let attempts = cx.in_progress.get::<Attempts>();
        let is_tried =
            members.iter().any(|name| attempts.0.get(*name).is_some_and(|it| it.recovered));
        if touched.is_empty() || is_tried {
            return Ok(None);
        }
        Ok(recovery.map(|it| Self::new(Purpose::Recover, it.script, members)))
    }

    /// Plans the transaction of a patching round, whose packages no config declares.
    pub fn upgrade(
        member: &str,
        steps: &[PackageStep],
        simulation: Simulation,
        (manager, database): (&dyn PackageManager, &Database),
        records: &Records,
    ) -> Self {
        let way_back = |(name, version): (&String, &String)| {
            if !database.install_only.contains(name) {
                return restore(name, database, records);
            }
            let (version, undoing) = (Some(version.clone()), Some(Bookkeeping::default()));
            let added = Package {
                name: name.clone(),
                state: Presence::Absent,
                version,
                undoing,
                ..Package::default()
            };
            Restore::put_back(ResourceId::new(Kind::Package, name), &added)
        };
        let whole =
            simulation.versions.iter().filter(|(name, _)| !database.broken.contains_key(*name));
        Self {
            restores: whole.map(way_back).collect(),
            touched: &simulation.installs | &simulation.removes,
            ..Self::new(Purpose::Transact, manager.transaction_script(steps, database), &[member])
        }
    }

    pub fn stage(self, label: &str, staging: &mut dyn Staging) -> Result<StagedJob, Problem> {
        let timeout = Some(TIMEOUT);
        let command = Command { timeout, keep: OUTPUT_BYTES, label, ..Command::new(&self.script) };
        let job = if self.members.is_empty() {
            None
        } else {
            Some(staging.stage_job("packages", &command)?)
        };
        Ok(StagedJob { job, plan: self, started: OnceCell::new() })
    }
}

impl StagedJob {
    pub fn record(&self, records: &mut Records) {
        let Self { job: Some(job), plan, .. } = self else { return };
        if records.journal.packages.running.as_ref().is_some_and(|running| running.job == *job) {
            return;
        }
        records.notes.edit().package_removals.extend(plan.removals.clone());
        let journal = &mut records.journal.edit().packages;
        journal.touched.extend(plan.touched.iter().cloned());
        let (job, members) = (job.clone(), plan.members.clone());
        journal.running = Some(PackageJob { job, purpose: plan.purpose, members });
    }

    /// Only the first call starts the job. If that fails, the next poll finds whether it ran.
    pub async fn start(&self, staging: &mut dyn Staging) -> Result<(), Problem> {
        let started = match (&self.job, self.started.get()) {
            (Some(job), None) => staging.start_job(job).await,
            _ => Ok(()),
        };
        self.started.get_or_init(|| started).clone()
    }
}

pub fn restore(name: &str, database: &Database, records: &Records) -> Restore {
    let installed = database.installed.get(name);
    let version = installed.and_then(|it| it.versions.first().cloned());
    let package = Package {
        name: name.to_owned(),
        state: if installed.is_some() { Presence::Present } else { Presence::Absent },
        source: version.as_ref().and_then(|it| source::source_of(name, it, records)),
        version,
        hold: Some(database.held.contains(name)),
        recommends: None,
        undoing: Some(Bookkeeping::of(name, database)),
    };
    Restore::put_back(ResourceId::new(Kind::Package, name), &package)
}
