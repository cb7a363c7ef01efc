//! Runs a config's health checks, one after another. The last check is of the node's own units.

use std::time::Duration;

use super::retry::Failure;
use crate::{
    model::{HealthCheck, Moment, Problem, Unhealthy, protocol::Question},
    plan::{
        context::{Context, WorkHandle},
        effect::{Effect, Log, Probe, Ticket, Work},
    },
};

const RETRY_DELAY: Duration = Duration::from_millis(500);
const NODE_TIMEOUT: Duration = Duration::from_secs(20);
/// By default, kubelet renews its Lease every 10 s.
const LEASE_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct Health {
    checks: Vec<HealthCheck>,
    /// Every check has passed since the last change.
    has_passed: bool,
    /// The name of the check that has run out of time, and why it fails.
    failure: Option<(String, Failure)>,
    /// The last result of the current check, while it is being retried.
    last_problem: Option<Problem>,
    round: Round,
}

#[derive(Default)]
struct Round {
    is_over: bool,
    /// How many checks have passed in this round. After the last of them comes the node's check.
    passed: usize,
    /// When the current check was first tried.
    since: Option<Moment>,
    not_before: Moment,
    running: Option<WorkHandle>,
}

impl Health {
    pub fn new(checks: Vec<HealthCheck>) -> Self {
        Self { checks, ..Self::default() }
    }

    pub fn checks(&self) -> &[HealthCheck] {
        &self.checks
    }

    pub fn has_passed(&self) -> bool {
        self.has_passed
    }

    pub fn failure(&self) -> Option<&(String, Failure)> {
        self.failure.as_ref()
    }

    pub fn last_problem(&self) -> Option<&Problem> {
        self.last_problem.as_ref()
    }

    /// Starts over after a change, because a check that began before the change proves nothing.
    pub fn invalidate(&mut self) {
        (self.round, self.has_passed) = (Round::default(), false);
    }

    /// Starts another round, and keeps the last result meanwhile. A round under way is left to finish,
    /// or a round that takes longer than the config's interval would never end.
    pub fn recheck_if_idle(&mut self) {
        if self.round.running.is_none() && !self.is_working() {
            self.round = Round::default();
        }
    }

    pub fn is_working(&self) -> bool {
        self.round.since.is_some() && self.failure.is_none()
    }

    /// The user's check whose turn it is, or `None` if it is the turn of the node's check.
    pub fn current(&self) -> Option<&HealthCheck> {
        self.checks.get(self.round.passed)
    }

    pub fn current_name(&self) -> String {
        self.current().map_or("node".to_owned(), |check| check.id.clone())
    }

    /// Describes the current check for the status, while it has yet to pass.
    pub fn progress(&self) -> String {
        match self.current() {
            Some(check) => format!("running it until it passes, for up to {}", check.timeout),
            None => "making sure that kubelet and the container runtime stay up, and that kubelet reports".to_owned(),
        }
    }

    /// Whether the current check is to be started now. If it is due later, the timer is set for that.
    pub fn is_due(&self, cx: &mut Context) -> bool {
        if self.round.is_over || self.round.running.is_some() {
            return false;
        }
        if self.round.not_before > cx.now.moment {
            cx.wake_at(self.round.not_before);
        }
        self.round.not_before <= cx.now.moment
    }

    pub fn start(&mut self, cx: &mut Context, probe: Probe) {
        self.round.since.get_or_insert(cx.now.moment);
        self.round.running = Some(cx.start(Work::Health(probe)));
    }

    pub fn awaits(&self, ticket: Ticket) -> bool {
        self.round.running.as_ref().is_some_and(|work| work.ticket() == ticket)
    }

    /// Takes the result of the current check.
    pub fn finished(&mut self, cx: &mut Context, config: &str, result: Result<(), Unhealthy>) {
        let now = cx.now.moment;
        let waited = now.since(self.round.since.unwrap_or(now));
        let has_time = waited < self.current().map_or(NODE_TIMEOUT, |check| check.timeout.0);
        self.round.running = None;
        let (problem, is_inconclusive) = match result {
            Ok(()) => return self.pass(),
            Err(Unhealthy::Broken(problem)) => (problem, false),
            Err(Unhealthy::Unreported(problem)) => (problem, true),
        };
        self.last_problem = Some(problem.clone());
        if is_inconclusive {
            cx.emit(Effect::Ask(Question::KubeletLease));
        }
        if is_inconclusive && waited < LEASE_TIMEOUT {
            // Keep the last result while the probe is inconclusive.
            self.round.not_before = now + RETRY_DELAY;
        } else if has_time && self.failure.is_none() {
            (self.has_passed, self.round.not_before) = (false, now + RETRY_DELAY);
        } else {
            self.fail(cx, config, if is_inconclusive { problem.permanent() } else { problem });
        }
    }

    fn pass(&mut self) {
        (self.round.since, self.last_problem) = (None, None);
        if self.current().is_some() {
            self.round.passed += 1;
        } else {
            (self.has_passed, self.failure, self.round.is_over) = (true, None, true);
        }
    }

    fn fail(&mut self, cx: &mut Context, config: &str, problem: Problem) {
        let name = self.current_name();
        if self.failure.is_none() {
            let (config, check) = (config.to_owned(), name.clone());
            cx.log(Log::Unhealthy { config, check, problem: problem.clone() });
        }
        // Every round counts as an attempt, even a round that a change has started early.
        let earlier = self.failure.take().map(|(_, it)| Failure { retry_at: cx.now.moment, ..it });
        let failure = Failure::after(cx, earlier, problem);
        self.invalidate();
        self.round.not_before = failure.retry_at;
        self.failure = Some((name, failure));
    }
}
