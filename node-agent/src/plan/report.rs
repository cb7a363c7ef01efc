//! The engine's state, as status. Ready is said only of what has been seen to hold.

use hostconfig_crds::{
    conditions::{Conditions, DRIFTED, HEALTHY, READY},
    host_state::{ConfigReport, Phase, PlannedChange},
    reason::Reason,
    resources::Disruption,
};

use super::{
    config::{Config, Next},
    findings,
    headline::headline,
    plan_report,
    resource::{ResourceState, Status},
    scans,
    state::Step,
    trial_report,
};
use crate::model::{protocol::Report, trial::Stage};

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
    let findings = findings::of(step, config);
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
        omitted: Default::default(),
    }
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
