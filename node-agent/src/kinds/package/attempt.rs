//! What has been tried for each package, and what the end of a job says to try next.

use std::collections::HashMap;

use hostconfig_crds::{reason::Reason, resources::Presence};

use super::{desired::Package, refresh};
use crate::{
    host::{command::Finished, packages::PackageManager},
    kinds::contract::{Cx, CxMut, FollowUp, InProgress, Verdict},
    model::{
        Problem, Records,
        journal::{PackageJob, Purpose},
    },
};

#[derive(Default)]
pub struct Attempts(pub HashMap<String, Attempt>);

/// What has been tried for one package since it last failed or converged.
#[derive(Clone, Default)]
pub struct Attempt {
    pub is_refreshed: bool,
    /// A hint that names the repositories that the refresh could not read, whether or not we manage them.
    pub unread: Option<Problem>,
    pub wants_refresh: bool,
    refresh_failure: Option<Problem>,
    pub recovered: bool,
    pub alone: bool,
    /// The error to report if the last transaction did not work, and whether it had other packages too.
    ended: Option<(Problem, bool)>,
}

impl Package {
    pub(super) async fn follow_attempt(&self, cx: &Cx<'_>, work: &CxMut<'_>) -> FollowUp {
        if let Some(wait) = under_way(&self.name, &cx.records()) {
            return Ok(Some(wait));
        }
        let manager = cx.host.packages()?;
        let database = manager.database().await?;
        let attempt = work.in_progress.get::<Attempts>().0.get(&self.name).cloned();
        let is_refreshed = attempt.is_some_and(|it| it.is_refreshed);
        let provided = self.is_provided(cx, &database, is_refreshed).await?;
        if provided && !cx.records().journal.packages.virtual_names.contains(&self.name) {
            let mut records = work.records.borrow_mut();
            records.journal.edit().packages.virtual_names.insert(self.name.clone());
        }
        // The exit status proves neither success nor failure, so the database decides.
        let verdict = if provided {
            Ok(self.compare_providers(&database))
        } else {
            self.compare(&database, &cx.records().critical)
        };
        let unconverged = matches!(verdict, Ok(Verdict::Change(_)));
        let attempts = &mut work.in_progress.get::<Attempts>().0;
        let Some(mut attempt) = attempts.remove(&self.name) else { return Ok(None) };
        if !unconverged {
            return Ok(None);
        }
        if let Some(problem) = attempt.refresh_failure.take()
            && self.state == Presence::Present
        {
            return Err(problem);
        }
        if let Some((problem, shared)) = attempt.ended.take() {
            let output = problem.output.as_deref().unwrap_or_default();
            let stale = manager.profile().stale_index_signs.iter().any(|it| output.contains(it));
            match (stale && !attempt.is_refreshed, shared) {
                (true, _) => attempt.wants_refresh = true,
                (false, true) => attempt.alone = true,
                (false, false) => return Err(problem),
            }
        }
        attempts.insert(self.name.clone(), attempt);
        Ok(None)
    }
}

pub fn under_way(member: &str, records: &Records) -> Option<Problem> {
    let job = records.journal.packages.running.as_ref().filter(|job| job.members.contains(member));
    job.map(|_| Problem::new(Reason::Applying, "the package manager is at work"))
}

/// Returns the error to report if the last transaction did not work, and forgets the attempt.
pub fn take_failure(member: &str, in_progress: &InProgress) -> Option<Problem> {
    let attempts = &mut in_progress.get::<Attempts>().0;
    let (problem, _) = attempts.get_mut(member)?.ended.take()?;
    attempts.remove(member).and(Some(problem))
}

/// `finished` is `None` for a job that never ran.
pub async fn job_ended(job: &str, finished: Option<&Finished>, cx: &CxMut<'_>) {
    let running = cx.records.borrow().journal.packages.running.clone();
    let Some(running) = running.filter(|running| running.job == job) else { return };
    if let (Some(finished), Ok(manager)) = (finished, cx.host.packages()) {
        note_result(cx, manager, &running, finished).await;
    }
    cx.records.borrow_mut().journal.edit().packages.running = None;
}

async fn note_result(
    cx: &CxMut<'_>,
    manager: &dyn PackageManager,
    running: &PackageJob,
    finished: &Finished,
) {
    let database = manager.database().await;
    let (mut records, mut attempts) = (cx.records.borrow_mut(), cx.in_progress.get::<Attempts>());
    let was_pending =
        running.purpose == Purpose::Refresh && records.journal.packages.refresh_pending;
    let refresh_failure =
        was_pending.then(|| refresh::failure(cx.host, &records.ledger, finished)).flatten();
    let journal = &mut records.journal.edit().packages;
    journal.refresh_pending &= !was_pending || refresh_failure.is_some();
    let settled = running.purpose == Purpose::Recover
        || (running.purpose == Purpose::Transact && finished.succeeded());
    if settled && let Ok(database) = database {
        journal.touched.retain(|name| database.broken.contains_key(name));
    }
    for name in &running.members {
        let attempt = attempts.0.entry(name.clone()).or_default();
        match running.purpose {
            Purpose::Refresh => {
                (attempt.is_refreshed, attempt.wants_refresh) = (true, false);
                attempt.unread = refresh::unread(manager, finished);
                attempt.refresh_failure.clone_from(&refresh_failure);
            }
            Purpose::Recover => attempt.recovered = true,
            // The state of each unit shows whether its restart has worked.
            Purpose::Restart => {}
            Purpose::Transact => {
                let advice = "The package is not as declared; the output says why.";
                let problem =
                    finished.problem(Reason::PackageFailed, "the package manager", advice);
                let problem = manager.profile().without_progress(problem);
                attempt.ended = Some((problem, running.members.len() > 1));
            }
        }
    }
}
