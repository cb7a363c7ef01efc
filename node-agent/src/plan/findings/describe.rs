//! Describes each resource that is not Ready, or that has a remark.

use hostconfig_crds::{
    conditions::api_time,
    host_state::{Phase, ResourceReport},
    one_off,
    reason::Reason,
};
use hostconfig_text::{head, printable};

use super::{
    redact::{OUTPUT_BYTES, output_end},
    withhold::{precondition_output, withholding_note},
};
use crate::{
    model::Problem,
    plan::{
        configs::{Config, Configs, Failure, ResourceSet, ResourceState, Status, is_own_work},
        context::Context,
        mode::Mode,
    },
};

/// The report of one resource or health check, with the phase that it would put its config in.
pub struct Finding {
    pub phase: Phase,
    pub reason: Reason,
    pub report: ResourceReport,
}

/// Makes the findings of one config.
pub struct Finder<'a> {
    pub cx: &'a Context<'a>,
    pub configs: &'a Configs,
    pub config: &'a Config,
    /// Describes the work that queued resources are waiting for at the moment.
    pub queue_head: Option<&'a str>,
}

impl Finder<'_> {
    /// Returns every finding, with the worst first.
    pub fn all(&self) -> Vec<Finding> {
        let mut findings = if self.config.paused { Vec::new() } else { self.in_force() };
        let remarks = self.config.candidate().into_iter().flat_map(|candidate| &candidate.remarks);
        findings
            .extend(remarks.map(|(id, it)| self.describe(id.to_string(), Phase::Ready, it, None)));
        findings
    }

    /// Returns a finding for each precondition that keeps the latest revision from going in force.
    pub fn preconditions(&self) -> Vec<Finding> {
        let is_held_back = self.config.fails_precondition() && !self.config.paused;
        let Some(candidate) = self.config.candidate().filter(|_| is_held_back) else {
            return Vec::new();
        };
        let mut findings = Vec::new();
        for (precondition, problem) in candidate.preconditions.failures() {
            let wanted = precondition.description.as_ref().map(|it| format!(" ({})", it.trim()));
            let cause = format!("{}{}", problem.finding(), wanted.unwrap_or_default());
            let shown = Problem::new(problem.reason, cause)
                .advise(&problem.advice)
                .advise("The revision changes nothing on this node until the precondition passes.");
            let mut finding = self.describe(precondition.id(), Phase::Failed, &shown, None);
            finding.report.output = (problem.output.as_ref())
                .map(|it| precondition_output(self.cx, self.configs, &precondition.run, it));
            if let Some(failure) = candidate.preconditions.failure() {
                finding.report.attempts = failure.attempts;
                finding.report.next_retry =
                    self.cx.mode.watches().then(|| api_time(failure.retry_time));
            }
            findings.push(finding);
        }
        findings
    }

    /// Returns the finding that makes the revision in force count as failed, if there is one.
    pub fn first_failure(&self) -> Option<Finding> {
        let set = self.config.in_force.as_ref()?;
        let failing = set.resources.iter().filter(|it| it.failure.is_some());
        let mut found =
            failing.filter_map(|it| self.of_resource(set, it)).chain(self.of_health(set));
        found.find(|it| it.phase == Phase::Failed)
    }

    pub fn first_unready(&self) -> Option<Finding> {
        let first = self.in_force().into_iter().next().filter(|it| !it.report.ready)?;
        // For a health check that is still being retried, its last result says more than that it is running.
        match self.config.in_force.as_ref()?.health.last_problem() {
            Some(last) if first.reason == Reason::HealthChecking => {
                Some(self.describe(first.report.resource, first.phase, last, None))
            }
            _ => Some(first),
        }
    }

    /// Causes come before the resources that they block, and remarks come last.
    fn in_force(&self) -> Vec<Finding> {
        let Some(set) = &self.config.in_force else { return Vec::new() };
        let resources = set.resources.iter().filter_map(|it| self.of_resource(set, it));
        let mut findings = Vec::from_iter(resources.chain(self.of_health(set)));
        let worst_first = [Phase::Failed, Phase::Conflict, Phase::Retrying, Phase::Waiting];
        findings.sort_by_key(|it| {
            let rank = worst_first.iter().position(|phase| *phase == it.phase);
            (it.report.ready, it.report.blocked_by.is_some(), rank.unwrap_or(usize::MAX))
        });
        findings
    }

    fn of_health(&self, set: &ResourceSet) -> Option<Finding> {
        let health = &set.health;
        match health.failure() {
            Some((name, failure)) if set.is_applied() => {
                Some(self.of_failure(name.clone(), failure, None))
            }
            None if health.is_working() && !health.has_passed() => {
                let wait = Problem::new(Reason::HealthChecking, health.progress());
                Some(self.describe(health.current_name(), Phase::Applying, &wait, None))
            }
            _ => None,
        }
    }

    fn of_resource(&self, set: &ResourceSet, resource: &ResourceState) -> Option<Finding> {
        let name = || resource.id().to_string();
        let say = |phase, problem: &Problem| self.describe(name(), phase, problem, Some(resource));
        let applying = |reason, text: &str| say(Phase::Applying, &Problem::new(reason, text));
        let is_queued = resource.waits_for(Reason::Queued) && resource.deferred_since.is_none();
        Some(match (&resource.status, &resource.failure, &resource.conflict) {
            (_, _, Some(conflict)) if conflict.yields => say(Phase::Conflict, &conflict.problem),
            // The config that wins a conflict has what it declares, so it only gets a remark.
            (_, _, Some(conflict)) if resource.is_ready() => say(Phase::Ready, &conflict.problem),
            (Status::Ready(None) | Status::Finished, ..) => return None,
            (Status::Ready(Some(remark)), ..) => say(Phase::Ready, remark),
            (Status::Blocked(blocker), ..) => {
                let blocker = set.resources[*blocker].id().to_string();
                let mut finding = applying(Reason::Blocked, &format!("waiting for {blocker}"));
                finding.report.blocked_by = Some(blocker);
                finding
            }
            (Status::Waiting(wait), ..) if !is_own_work(wait) => say(Phase::Waiting, wait),
            // A failure stays in the status while it is being retried.
            (_, Some(failure), _) => self.of_failure(name(), failure, Some(resource)),
            _ if is_queued => match self.queue_head {
                Some(head) => applying(Reason::Queued, &format!("waiting for {head} to finish")),
                None => applying(Reason::Queued, "waiting for other changes on the node"),
            },
            (Status::Waiting(wait), ..) => say(Phase::Applying, wait),
            (Status::Pending, ..) if let Some(change) = &resource.in_flight => {
                applying(Reason::Applying, &format!("under way: {}", change.summary))
            }
            _ => applying(Reason::Applying, "waiting for other changes on the node"),
        })
    }

    fn of_failure(&self, name: String, failure: &Failure, of: Option<&ResourceState>) -> Finding {
        let mut finding =
            self.describe(name, phase_of(failure, self.cx.mode), &failure.problem, of);
        // A permanent failure is still retried, but reporting each attempt would only cost status writes.
        let is_permanent = failure.problem.permanent;
        finding.report.attempts = if is_permanent { 1 } else { failure.attempts };
        finding.report.next_retry =
            (self.cx.mode.watches() && !is_permanent).then(|| api_time(failure.retry_time));
        finding
    }

    /// If a Secret feeds the resource `of`, the problem's output is withheld.
    pub fn describe(
        &self,
        name: String,
        phase: Phase,
        problem: &Problem,
        of: Option<&ResourceState>,
    ) -> Finding {
        let mut report = ResourceReport {
            resource: name,
            ready: phase == Phase::Ready,
            reason: problem.reason.as_str().to_owned(),
            message: printable(&head(&problem.to_string(), OUTPUT_BYTES)),
            exit_code: problem.exit_code,
            ..ResourceReport::default()
        };
        if let Some(output) = &problem.output {
            let limit =
                if problem.reason == Reason::Ran { one_off::OUTPUT_BYTES } else { OUTPUT_BYTES };
            match of.and_then(|it| withholding_note(self.cx, self.configs, &self.config.name, it)) {
                Some(note) => report.message += &format!(" {note}"),
                None => report.output = Some(output_end(self.cx.redactor, output, limit)),
            }
        }
        Finding { phase, reason: problem.reason, report }
    }
}

pub fn phase_of(failure: &Failure, mode: &Mode) -> Phase {
    if failure.is_final(mode) { Phase::Failed } else { Phase::Retrying }
}
