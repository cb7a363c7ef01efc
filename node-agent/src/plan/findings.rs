//! What there is to say of each resource that is not Ready, or has a remark.

use hostconfig_crds::{
    conditions::api_time,
    host_state::{Phase, ResourceReport},
    one_off,
    reason::Reason,
};

use super::{
    config::Config,
    headline::{Finding, phase_of},
    output::{OUTPUT_BYTES, end_of, withholding},
    resource::{ResourceState, Status, is_under_way},
    retry::Failure,
    revision::LoadedRevision,
    state::Step,
};
use crate::model::problem::Problem;

/// The worst first.
pub fn of(step: &Step<'_>, config: &Config) -> Vec<Finding> {
    let mut findings = config
        .in_force
        .as_ref()
        .filter(|_| !config.paused)
        .map(|revision| findings(step, revision))
        .unwrap_or_default();
    let remarks = config.candidate().into_iter().flat_map(|candidate| &candidate.remarks);
    findings.extend(
        remarks.map(|(id, remark)| describe(step, id.to_string(), Phase::Ready, remark, None)),
    );
    sort(&mut findings);
    findings
}

/// Causes come before what they block, and remarks last.
fn sort(findings: &mut [Finding]) {
    findings.sort_by_key(|it| (it.report.ready, it.report.blocked_by.is_some(), rank(it.phase)));
}

/// What makes the revision count as failed, if anything does.
pub fn first_failure(step: &Step<'_>, revision: &LoadedRevision) -> Option<ResourceReport> {
    let failing = revision.resources.iter().filter(|it| it.failure.is_some());
    let found =
        failing.filter_map(|it| finding(step, revision, it)).chain(health_finding(step, revision));
    found.into_iter().find(|it| it.phase == Phase::Failed).map(|it| it.report)
}

pub fn first_unready(step: &Step<'_>, revision: &LoadedRevision) -> Option<ResourceReport> {
    let mut findings = findings(step, revision);
    sort(&mut findings);
    let first = findings.into_iter().next().filter(|it| !it.report.ready)?;
    // A health check that is still being retried has more to say than that.
    let last =
        revision.health.last_problem.as_ref().filter(|_| first.reason == Reason::HealthChecking);
    Some(last.map_or(first.report.clone(), |it| {
        describe(step, first.report.resource, first.phase, it, None).report
    }))
}

fn findings(step: &Step<'_>, revision: &LoadedRevision) -> Vec<Finding> {
    let resources = revision.resources.iter().filter_map(|it| finding(step, revision, it));
    resources.chain(health_finding(step, revision)).collect()
}

fn health_finding(step: &Step<'_>, revision: &LoadedRevision) -> Option<Finding> {
    match &revision.health.failure {
        Some((name, failure)) if revision.is_applied() => {
            Some(failing(step, name.clone(), failure, None))
        }
        None if revision.health.is_working() && !revision.health.passed => {
            let checks = &revision.source.rendered.health_checks;
            let wait = Problem::new(Reason::HealthChecking, revision.health.progress(checks));
            Some(describe(step, revision.health.current_name(checks), Phase::Applying, &wait, None))
        }
        _ => None,
    }
}

fn finding(
    step: &Step<'_>,
    revision: &LoadedRevision,
    resource: &ResourceState,
) -> Option<Finding> {
    let withheld = |problem: &Problem| {
        problem
            .output
            .as_ref()
            .and_then(|_| withholding(step, &revision.assignment.config, resource))
    };
    let say = |phase: Phase, problem: &Problem| {
        describe(step, resource.id().to_string(), phase, problem, withheld(problem))
    };
    Some(match (&resource.status, &resource.failure, &resource.conflict) {
        (_, _, Some(conflict)) if conflict.yields => say(Phase::Conflict, &conflict.problem),
        // The owner has what it declares, so the conflict is only a remark for it.
        (_, _, Some(conflict)) if resource.is_ready() => say(Phase::Ready, &conflict.problem),
        (Status::Ready(None) | Status::Retired, ..) => return None,
        (Status::Ready(Some(remark)), ..) => say(Phase::Ready, remark),
        (Status::Blocked(blocker), ..) => {
            let blocker = revision.resources[*blocker].id().to_string();
            let mut finding = say(
                Phase::Applying,
                &Problem::new(Reason::Blocked, format!("waiting for {blocker}")),
            );
            finding.report.blocked_by = Some(blocker);
            finding
        }
        (Status::Waiting(wait), ..) if !is_under_way(wait) => say(Phase::Waiting, wait),
        // A retry under way doesn't hide the failure.
        (_, Some(failure), _) => {
            failing(step, resource.id().to_string(), failure, withheld(&failure.problem))
        }
        (Status::Waiting(_), ..)
            if resource.waits_for(Reason::Queued) && resource.deferred_since.is_none() =>
        {
            say(Phase::Applying, &Problem::new(Reason::Queued, queue(step)))
        }
        (Status::Waiting(wait), ..) => say(Phase::Applying, wait),
        (Status::Pending, ..) if let Some(change) = &resource.in_flight => say(
            Phase::Applying,
            &Problem::new(Reason::Applying, format!("under way: {}", change.summary)),
        ),
        (Status::Pending | Status::Failed, ..) => {
            say(Phase::Applying, &Problem::new(Reason::Applying, "waiting for its turn"))
        }
    })
}

/// What is ahead now, which need not be what a resource was queued behind.
fn queue(step: &Step<'_>) -> String {
    let staged = step
        .state
        .batches
        .iter()
        .flat_map(|batch| &batch.members)
        .find_map(|it| step.state.locate(*it));
    let ahead = step.writer().or_else(|| {
        staged.map(|at| format!("{} of config {}", step.state.resource(at).id(), step.name(at.0)))
    });
    ahead
        .map_or("waiting for its turn".to_owned(), |ahead| format!("waiting for {ahead} to finish"))
}

fn failing(
    step: &Step<'_>,
    resource: String,
    failure: &Failure,
    withheld: Option<String>,
) -> Finding {
    let mut finding = describe(step, resource, phase_of(step, failure), &failure.problem, withheld);
    // What no retry can help is still looked at again, but counting that would only write status.
    finding.report.attempts = if failure.problem.permanent { 1 } else { failure.attempts };
    finding.report.next_retry = (step.state.settings.watch && !failure.problem.permanent)
        .then(|| api_time(failure.retry_time));
    finding
}

fn describe(
    step: &Step<'_>,
    resource: String,
    phase: Phase,
    problem: &Problem,
    withheld: Option<String>,
) -> Finding {
    let limit = if problem.reason == Reason::Ran { one_off::OUTPUT_BYTES } else { OUTPUT_BYTES };
    let output = problem
        .output
        .as_ref()
        .filter(|_| withheld.is_none())
        .map(|it| end_of(step.state, it, limit));
    let withheld = withheld.map(|words| format!(" {words}")).unwrap_or_default();
    let report = ResourceReport {
        resource,
        ready: phase == Phase::Ready,
        reason: problem.reason.as_str().to_owned(),
        message: hostconfig_text::printable(&hostconfig_text::head(
            &problem.to_string(),
            OUTPUT_BYTES,
        )) + &withheld,
        output,
        exit_code: problem.exit_code,
        ..ResourceReport::default()
    };
    Finding { phase, reason: problem.reason, report }
}

/// The worst comes first.
fn rank(phase: Phase) -> usize {
    [Phase::Failed, Phase::Conflict, Phase::Retrying, Phase::Waiting]
        .iter()
        .position(|worse| *worse == phase)
        .unwrap_or(usize::MAX)
}
