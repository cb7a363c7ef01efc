//! The engine's state, as status. Ready is said only of what has been seen to hold.

use hostconfig_crds::{
    conditions::{Conditions, DRIFTED, HEALTHY, READY, api_time},
    host_state::{ConfigReport, Phase, PlannedChange, ResourceReport},
    one_off,
    reason::Reason,
    resources::Disruption,
};

use super::{
    config::{Config, Next},
    headline::{Finding, headline, phase_of},
    output::{OUTPUT_BYTES, end_of, withholding},
    plan_report,
    resource::{ResourceState, Status, is_under_way},
    retry::Failure,
    revision::LoadedRevision,
    scans,
    state::Step,
    trial_report,
};
use crate::model::{problem::Problem, protocol::Report, trial::Stage};

pub fn report(step: &mut Step<'_>) -> Report {
    let configs: Vec<ConfigReport> =
        step.state.configs.iter().map(|it| config_report(step, it)).collect();
    let state = &mut *step.state;
    for (config, report) in state.configs.iter_mut().zip(&configs) {
        config.last_report = Some(report.clone());
        config.is_examined =
            config.is_examined || !state.settings.in_cluster || has_findings(config);
    }
    let unexamined = state.configs.iter().filter(|config| !config.is_examined);
    Report {
        // A spec that comes during a shutdown goes unanswered, or the node would be uncordoned.
        generation: state.generation.filter(|_| !state.stale.configs || state.problem.is_some()),
        public_key: None,
        platform: None,
        problem: state.problem.clone(),
        is_hung: false,
        configs,
        unexamined: unexamined.map(|config| config.name().to_owned()).collect(),
        updates: scans::reports(state),
        is_scanning: scans::is_under_way(state),
        repairs: state.repairs.iter().cloned().collect(),
        history: step.records.history.changes.iter().cloned().collect(),
        retained: step.records.ledger.retained(),
    }
}

/// Whether the first look at it is over, or has found something amiss.
fn has_findings(config: &Config) -> bool {
    let is_amiss = |it: &ResourceState| {
        it.in_flight.is_some()
            || it.conflict.is_some()
            || !matches!(it.status, Status::Pending | Status::Ready(_))
    };
    let is_loading = matches!(config.next, Some(Next::Rendering))
        || config.candidate().is_some_and(|it| {
            it.waiting.is_none() && (it.plan.is_none() || !it.revision.has_asserted())
        });
    let is_walking = config.in_force.as_ref().is_some_and(|it| !it.has_been_walked);
    config.paused || !(is_loading || is_walking) || config.resources().iter().any(is_amiss)
}

fn config_report(step: &Step<'_>, config: &Config) -> ConfigReport {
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
    let plan = plan_report::plan(step, config);
    let (own, rollback) =
        (headline(step, config, &findings, &plan), trial_report::of(step, config));
    let (phase, reason, message) = rollback.as_ref().map_or(&own, |it| &it.headline).clone();

    let previous = config.last_report.as_ref().filter(|last| last.id == config.assignment.id);
    let make = Conditions {
        previous: previous.map_or(&[], |last| &last.conditions),
        generation: step.state.generation.unwrap_or_default(),
        now: step.now.wall,
    };
    let mut conditions = vec![make.make(
        READY,
        matches!(phase, Phase::Ready | Phase::Removed),
        reason.as_str(),
        hostconfig_text::printable(&message),
    )];
    let audited = (reason == Reason::Audited).then_some((!plan.is_empty(), message));
    if let Some((has_drifted, message)) = audited.or_else(|| plan_report::of_assertions(config)) {
        let reason = if has_drifted { Reason::DriftFound } else { Reason::InSync };
        conditions.push(make.make(
            DRIFTED,
            has_drifted,
            reason.as_str(),
            hostconfig_text::printable(&message),
        ));
    }
    if let Some(is_healthy) = rollback.as_ref().and_then(|it| it.is_healthy) {
        let (reason, message) = if is_healthy {
            (Reason::Converged, "what was in force before is Ready")
        } else {
            (own.1, own.2.as_str())
        };
        conditions.push(make.make(
            HEALTHY,
            is_healthy,
            reason.as_str(),
            hostconfig_text::printable(message),
        ));
    }
    let needs = needs(step, config, &plan);
    let of_rollback = rollback.into_iter().flat_map(|it| it.resources);
    ConfigReport {
        name: config.name().to_owned(),
        id: config.assignment.id.clone(),
        revision: config.assignment.revision.clone(),
        enforcing: config
            .in_force
            .as_ref()
            .map(|revision| revision.assignment.revision.clone())
            .filter(|revision| *revision != config.assignment.revision && !revision.is_empty()),
        phase,
        conditions,
        needs,
        drain_waits_for: needs
            .and(step.state.drain_order.obstacle.as_deref())
            .map(hostconfig_text::printable),
        skipped: plan_report::skipped(config),
        resources: of_rollback.chain(findings.into_iter().map(|finding| finding.report)).collect(),
        plan,
    }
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

fn needs(step: &Step<'_>, config: &Config, plan: &[PlannedChange]) -> Option<Disruption> {
    if config.is_audit() || !step.state.settings.in_cluster {
        return None;
    }
    let relapse = config.trial.needs_drain
        && step.records.trials.stage(config.name()) == Some(Stage::Soaking);
    let waiting = config
        .resources()
        .iter()
        .filter(|resource| {
            resource.waits_for(Reason::WaitingForDrain) || resource.in_flight.is_some()
        })
        .map(|resource| resource.disrupts());
    let wanted = waiting
        .chain(plan.iter().map(|change| change.disruption))
        .chain([config.needs_reboot(step.records).then_some(Disruption::Reboot)])
        .chain([relapse.then_some(Disruption::Drain)]);
    // A paused config asks for no new drain, but one that it has begun to use must stand.
    wanted
        .filter(|_| !config.paused)
        .chain([step.records.journal.of(config.name()).disrupting])
        .max()
        .flatten()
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
    let withheld = || withholding(step, &revision.assignment.config, resource);
    let say = |phase: Phase, problem: &Problem| {
        describe(step, resource.id().to_string(), phase, problem, withheld())
    };
    Some(match (&resource.status, &resource.failure, &resource.conflict) {
        (_, _, Some(conflict)) if conflict.yields || resource.is_ready() => {
            say(Phase::Conflict, &conflict.problem)
        }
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
        (_, Some(failure), _) => failing(step, resource.id().to_string(), failure, withheld()),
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
    let withheld =
        problem.output.as_ref().and(withheld).map(|words| format!(" {words}")).unwrap_or_default();
    let report = ResourceReport {
        resource,
        ready: phase == Phase::Ready,
        reason: problem.reason.as_str().to_owned(),
        message: hostconfig_text::printable(&hostconfig_text::head(&problem.message, OUTPUT_BYTES))
            + &withheld,
        output,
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
