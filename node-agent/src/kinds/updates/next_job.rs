//! Picks the next job of an upgrade. All that can fail without harm is done before the node is drained.

use hostconfig_crds::{host_state::Admission, updates::PackageSet};

use super::{
    half_done, kernels, left_down,
    memo::{Aftermath, Memo},
    rules::Rules,
    solve::Solver,
    supply::Origin,
};
use crate::{
    kinds::{
        contract::{CxMut, Task},
        package::{JobPlan, way_back},
    },
    model::{Problem, journal::Purpose},
};

/// What is left to do for a set.
pub struct Work {
    pub set: PackageSet,
    pub exclude: Vec<String>,
    pub include: Vec<String>,
    /// Whether services are restarted after the upgrade.
    pub restarts: bool,
    pub due: PackageSet,
    /// The half-done packages that have to go back to their old versions.
    pub abandoned: Vec<String>,
    pub is_downloaded: bool,
    pub memo: Memo,
}

impl Work {
    pub fn needs_transaction(&self) -> bool {
        !self.due.is_empty() || !self.abandoned.is_empty()
    }
}

/// The name of the upgrade among a job's members. No package can have this name.
pub fn member(config: &str) -> String {
    format!("updates of {config}")
}

/// Returns the job to start, if any, and notes in the memo how far the upgrade has come.
pub async fn next_job(task: &mut Task<Work>, cx: &CxMut<'_>) -> Result<Option<JobPlan>, Problem> {
    let (Task { action: work, config, id, checkpoints, .. }, host) = (task, cx.host);
    let (member, manager) = (&member(config), host.packages()?);
    if !work.needs_transaction() {
        let script = if work.memo.aftermath.to_restart.is_empty() {
            work.memo.has_started_services = true;
            left_down::start_script(&left_down::units(&cx.records.borrow(), config))
        } else {
            work.memo.aftermath.take_script()
        };
        return Ok(Some(JobPlan::new(Purpose::Restart, script, &[member])));
    }
    let database = manager.database().await?;
    if let Some(recovery) = JobPlan::recovery(&[member], &database, cx)? {
        return Ok(Some(recovery));
    } else if !work.abandoned.is_empty() {
        if work.restarts {
            work.memo.aftermath = Aftermath::of_transaction(host);
        }
        work.memo.has_only_prepared = true;
        return half_done::take_back(host, &work.memo, member).await.map(Some);
    }
    let bare = manager.profile().without_architecture;
    let rules = Rules::new(&work.exclude, &work.include, &database, &cx.records.borrow(), bare);
    let admission = cx.records.borrow().assignments.in_force.get(config).map(|it| it.admission);
    let origin = Origin { config, is_new_node: admission == Some(Admission::Joined) };
    let solution =
        Solver::new(host, manager, &rules, Some(&work.set)).prepare(&work.due, &origin).await?;

    if solution.simulation.installs.iter().any(|name| manager.is_kernel(name, &database)) {
        if !work.is_downloaded && !std::mem::replace(&mut work.memo.has_removed_kernels, true) {
            let steps =
                kernels::removals(&mut cx.looking_at(config, "", id), manager, &rules).await;
            if !steps.is_empty() {
                work.memo.has_only_prepared = true;
                let plan = JobPlan::new(
                    Purpose::Transact,
                    manager.transaction_script(&steps, &database),
                    &[member],
                );
                return Ok(Some(JobPlan {
                    touched: steps.into_iter().map(|it| it.name).collect(),
                    ..plan
                }));
            }
        }
        kernels::expect_room(host)?;
    }
    work.memo.downloaded = work.due.keys().cloned().collect();
    work.memo.substitutes.extend(solution.substitutes);
    // The advice is dropped, because it is written for a package that a config declares.
    work.memo.blocked.extend(solution.blocked.into_iter().map(|(name, why)| (name, why.cause)));
    if solution.steps.is_empty() {
        return Ok(None);
    }
    if work.is_downloaded {
        work.memo.note_replaced(&solution.simulation, &database);
    }
    let plan = JobPlan::upgrade(
        member,
        &solution.steps,
        solution.simulation,
        (manager, &database),
        &cx.records.borrow(),
    );
    if *checkpoints {
        way_back::keep(host, &plan).await?;
    }
    if work.is_downloaded && work.restarts {
        work.memo.aftermath = Aftermath::of_transaction(host);
    }
    Ok(work.is_downloaded.then_some(plan))
}
