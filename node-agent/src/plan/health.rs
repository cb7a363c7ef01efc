//! A round of health checks, one after another, and last the node's own critical units.

use std::time::Duration;

use hostconfig_crds::{host_config::HealthCheck, values};

use super::{effect::Ticket, retry::Failure};
use crate::model::{
    critical::Unhealthy,
    problem::Problem,
    time::{Moment, Now},
};

const RETRY_DELAY: Duration = Duration::from_millis(500);
const NODE_PATIENCE: Duration = Duration::from_secs(20);
/// Kubelet renews its Lease every 10 s, unless it is told otherwise.
const LEASE_PATIENCE: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct Health {
    /// Every check has passed since the last change.
    pub passed: bool,
    /// The name of the check that has run out of time, and why.
    pub failure: Option<(String, Failure)>,
    /// What the current check said last, while it is being retried.
    pub last_problem: Option<Problem>,
    pub round: Round,
}

#[derive(Default)]
pub struct Round {
    pub is_over: bool,
    /// A position among the checks. One past the end is the node.
    pub current: usize,
    pub since: Option<Moment>,
    pub not_before: Moment,
    pub probe: Option<Ticket>,
}

impl Health {
    /// After a change. A check that began before that proves nothing.
    pub fn invalidate(&mut self) {
        self.recheck();
        self.passed = false;
    }

    /// Starts another round. What has passed stays passed unless it fails.
    pub fn recheck(&mut self) {
        self.round = Round::default();
    }

    pub fn is_working(&self) -> bool {
        self.round.since.is_some() && self.failure.is_none()
    }

    pub fn current_name(&self, checks: &[HealthCheck]) -> String {
        let check = checks.get(self.round.current);
        check.map_or("node".to_owned(), HealthCheck::id)
    }

    /// What the current check is doing, while it has yet to pass.
    pub fn progress(&self, checks: &[HealthCheck]) -> String {
        match checks.get(self.round.current) {
            Some(check) => format!("running it until it passes, for up to {}", values::Duration(timeout(check))),
            None => "making sure that kubelet and the container runtime stay up, and that kubelet reports".to_owned(),
        }
    }

    /// Takes the current check's result, and gives the failure if that is a new one.
    pub fn take(
        &mut self,
        result: Result<(), Unhealthy>,
        checks: &[HealthCheck],
        now: Now,
        retries: bool,
    ) -> Option<(String, Problem)> {
        let check = checks.get(self.round.current);
        let waited = now.moment.since(self.round.since.unwrap_or(now.moment));
        let is_patient = waited < check.map_or(NODE_PATIENCE, timeout) && self.failure.is_none();
        self.round.probe = None;
        self.last_problem = result.as_ref().err().map(|unhealthy| match unhealthy {
            Unhealthy::Broken(problem) | Unhealthy::Unreported(problem) => problem.clone(),
        });
        match result {
            Ok(()) if check.is_some() => {
                (self.round.current, self.round.since) = (self.round.current + 1, None)
            }
            Ok(()) => {
                (self.passed, self.failure) = (true, None);
                (self.round.is_over, self.round.since) = (true, None);
            }
            // Not to know is no news, so what has passed or failed stays so for now.
            Err(Unhealthy::Unreported(_)) if waited < LEASE_PATIENCE => {
                self.round.not_before = now.moment + RETRY_DELAY
            }
            Err(_) if is_patient => {
                (self.passed, self.round.not_before) = (false, now.moment + RETRY_DELAY)
            }
            Err(Unhealthy::Unreported(problem)) => {
                return self.fail(problem.permanent(), checks, now, retries);
            }
            Err(Unhealthy::Broken(problem)) => return self.fail(problem, checks, now, retries),
        }
        None
    }

    fn fail(
        &mut self,
        problem: Problem,
        checks: &[HealthCheck],
        now: Now,
        retries: bool,
    ) -> Option<(String, Problem)> {
        let name = self.current_name(checks);
        let news = self.failure.is_none().then(|| (name.clone(), problem.clone()));
        // Every round counts, even one that a change has brought forward.
        let earlier = self.failure.take().map(|(_, it)| Failure { retry_at: now.moment, ..it });
        let failure = Failure::after(earlier, problem, now, retries);
        self.invalidate();
        self.round.not_before = failure.retry_at;
        self.failure = Some((name, failure));
        news
    }
}

fn timeout(check: &HealthCheck) -> Duration {
    check.timeout.unwrap_or(HealthCheck::DEFAULT_TIMEOUT).0
}
