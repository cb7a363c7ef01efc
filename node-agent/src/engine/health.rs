//! Health checks, one after another, and last the node's own vital units. None holds up the engine.

use std::time::{Duration, Instant};

use hostconfig_crds::{host_config::HealthCheck, reason::Reason};

use super::{retry, slot::Failure};
use crate::{
    host::{
        jobs::{Command, Exit, Finished, Job, Progress},
        systemd::Systemd,
        vitals::{Ailment, Vitals},
    },
    problem::Problem,
    resource::service::SETTLE,
};

const RETRY_DELAY: Duration = Duration::from_millis(500);
const VITALS_PATIENCE: Duration = Duration::from_secs(20);
/// Kubelet renews its Lease every 10 s, unless it is told otherwise.
const LEASE_PATIENCE: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct Health {
    /// Every check has passed since the last change.
    pub passed: bool,
    /// The name of the check that has run out of time, and why.
    pub failure: Option<(String, Failure)>,
    /// This round is over.
    finished: bool,
    current: usize,
    since: Option<Instant>,
    not_before: Option<Instant>,
    job: Option<Job>,
    /// The running job began before the last change, so it proves nothing.
    outdated: bool,
}

/// When to look at the checks again.
pub enum Wake {
    Never,
    Soon,
    At(Instant),
    /// With kubelet's Lease read again by then.
    ForLease(Instant),
}

impl Drop for Health {
    fn drop(&mut self) {
        if let Some(job) = &self.job {
            job.stop(&Systemd::default());
            job.remove();
        }
    }
}

impl Health {
    /// After a change.
    pub fn invalidate(&mut self) {
        self.recheck();
        self.passed = false;
    }

    /// Starts another round. What has passed stays passed unless it fails.
    pub fn recheck(&mut self) {
        (self.finished, self.current, self.since, self.not_before, self.outdated) =
            (false, 0, None, None, self.job.is_some());
    }

    pub fn is_working(&self) -> bool {
        self.since.is_some() && self.failure.is_none()
    }

    pub fn current_name(&self, checks: &[HealthCheck]) -> String {
        checks
            .get(self.current)
            .map_or("node".to_owned(), |check| format!("healthCheck:{}", check.name))
    }

    pub fn advance(
        &mut self,
        config: &str,
        checks: &[HealthCheck],
        vitals: &Vitals,
        systemd: &Systemd,
        retries: bool,
    ) -> Wake {
        while !self.finished {
            if let Some(time) = self.not_before.filter(|time| *time > Instant::now()) {
                return Wake::At(time);
            }
            let since = *self.since.get_or_insert_with(Instant::now);
            let check = checks.get(self.current);
            let patience = check.map_or(VITALS_PATIENCE, |check| {
                check.timeout.unwrap_or(HealthCheck::DEFAULT_TIMEOUT).0
            });
            let result = match check {
                Some(check) => self.try_check(check, patience, systemd),
                None => match vitals.check(systemd, SETTLE) {
                    Ok(()) => Some(Ok(())),
                    Err(Ailment::Broken(problem)) => Some(Err(problem)),
                    // Not to know is no news, so what has passed or failed stays so for now.
                    Err(Ailment::Unreported(_)) if since.elapsed() < LEASE_PATIENCE => {
                        return Wake::ForLease(
                            *self.not_before.insert(Instant::now() + RETRY_DELAY),
                        );
                    }
                    Err(Ailment::Unreported(problem)) => Some(Err(problem.hopeless())),
                },
            };
            match result {
                None => return Wake::Soon,
                Some(Ok(())) if check.is_some() => {
                    (self.current, self.since) = (self.current + 1, None)
                }
                Some(Ok(())) => {
                    (self.finished, self.passed, self.failure, self.since) =
                        (true, true, None, None)
                }
                Some(Err(_)) if since.elapsed() < patience && self.failure.is_none() => {
                    (self.passed, self.not_before) = (false, Some(Instant::now() + RETRY_DELAY))
                }
                Some(Err(problem)) => {
                    self.fail(config, self.current_name(checks), problem, retries)
                }
            }
        }
        Wake::Never
    }

    fn fail(&mut self, config: &str, name: String, problem: Problem, retries: bool) {
        let attempts =
            self.failure.as_ref().map_or(1, |(_, failure)| failure.attempts.saturating_add(1));
        if attempts == 1 {
            tracing::warn!(
                config,
                resource = name,
                reason = problem.reason.as_str(),
                "{}",
                problem.message
            );
        }
        let retry_at = retry::retry_at(attempts, retries);
        self.invalidate();
        (self.not_before, self.failure) =
            (Some(retry_at), Some((name, Failure { problem, attempts, retry_at, tried: None })));
    }

    /// Nothing while it runs.
    fn try_check(
        &mut self,
        check: &HealthCheck,
        timeout: Duration,
        systemd: &Systemd,
    ) -> Option<Result<(), Problem>> {
        let Some(job) = &self.job else {
            let command = Command { timeout: Some(timeout), ..Command::new(&check.run) };
            let started = Job::prepare("health", &command).and_then(|job| {
                job.start(systemd, &command).inspect_err(|_| job.remove()).map(|()| job)
            });
            return started.map(|job| self.job = Some(job)).err().map(Err);
        };
        let finished = match job.poll(systemd) {
            Progress::Running => return None,
            Progress::NeverStarted => Finished { exit: Exit::Interrupted, output: String::new() },
            Progress::Finished(finished) => finished,
        };
        job.remove();
        self.job = None;
        if std::mem::take(&mut self.outdated) {
            return None;
        }
        let advice = "It has not passed within its timeout; check what it probes.";
        Some(finished.or_problem(Reason::HealthCheckFailed, "the health check", advice).map(drop))
    }
}
