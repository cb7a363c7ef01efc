//! The report of one config.

use hostconfig_crds::{
    conditions::{Conditions, DRIFTED, HEALTHY, READY},
    host_state::{ConfigReport, Phase, PlannedChange},
    reason::Reason,
    resources::Disruption,
};
use hostconfig_text::printable;

use super::{headline::headline, plan_section, rollback_section, view::View};
use crate::plan::{configs::Config, findings::Finder};

pub fn make(view: &View, config: &Config, last: Option<&ConfigReport>) -> ConfigReport {
    let (cx, queue_head) = (view.cx, view.queue_head.as_deref());
    let finder = Finder { cx, configs: view.configs, config, queue_head };
    let findings = Vec::from_iter(finder.preconditions().into_iter().chain(finder.all()));
    let plan = plan_section::plan(cx, view.configs, config);
    let (own, rollback) =
        (headline(view, config, &findings, &plan), rollback_section::of(view, config));
    let (phase, reason, message) = rollback.as_ref().map_or(&own, |it| &it.headline).clone();

    let previous = last.filter(|last| last.id == config.assignment.id);
    let maker = Conditions {
        previous: previous.map_or(&[], |last| &last.conditions),
        generation: view.node.spec.generation().unwrap_or_default(),
        now: cx.now.wall,
    };
    let make = |kind, is_true, reason: Reason, message: &str| {
        maker.make(kind, is_true, reason.as_str(), printable(message))
    };
    let mut conditions =
        vec![make(READY, matches!(phase, Phase::Ready | Phase::Removed), reason, &message)];
    let audited = (reason == Reason::Audited).then_some((!plan.is_empty(), message));
    if let Some((has_drifted, message)) = audited.or_else(|| plan_section::of_assertions(config)) {
        let reason = if has_drifted { Reason::DriftFound } else { Reason::InSync };
        conditions.push(make(DRIFTED, has_drifted, reason, &message));
    }
    conditions.extend(rollback.as_ref().and_then(|it| it.is_healthy).map(|is_healthy| {
        match is_healthy {
            true => make(HEALTHY, true, Reason::Converged, "the previous revision is Ready"),
            false if !config.is_converged(cx.records) => make(HEALTHY, false, own.1, &own.2),
            false => match view.rollbacks.trouble(&config.name) {
                Some(it) => make(
                    HEALTHY,
                    false,
                    Reason::NodeUnhealthy,
                    &format!("{}: {}", it.resource, it.message),
                ),
                None => make(
                    HEALTHY,
                    false,
                    Reason::HealthChecking,
                    "waiting for the node to be healthy again",
                ),
            },
        }
    }));

    let needs = needs(view, config, &plan);
    let in_force = config.revision.as_ref().map(|it| &it.assignment.revision);
    let of_rollback = rollback.into_iter().flat_map(|it| it.resources);
    ConfigReport {
        name: config.name.to_string(),
        id: config.assignment.id.clone(),
        revision: config.assignment.revision.clone(),
        enforcing: in_force
            .filter(|it| **it != config.assignment.revision && !it.is_empty())
            .cloned(),
        phase,
        conditions,
        needs,
        drain_waits_for: needs.and(view.node.drain_order.obstacle()).map(printable),
        skipped: plan_section::skipped(config),
        resources: of_rollback.chain(findings.into_iter().map(|finding| finding.report)).collect(),
        plan,
        omitted: Default::default(),
    }
}

/// The drain or reboot that the config's work needs, whether or not the node is drained yet.
fn needs(view: &View, config: &Config, plan: &[PlannedChange]) -> Option<Disruption> {
    let records = &*view.cx.records;
    if config.is_audit() || !view.cx.mode.in_cluster() {
        return None;
    }
    let in_use = records.journal.of(&config.name).disrupting;
    // A paused config asks for no new drain, but it keeps a drain that it has begun to use.
    if config.paused {
        return in_use;
    }
    let all = config.resources().iter();
    let changing = all.filter(|it| it.waits_for(Reason::WaitingForDrain) || it.in_flight.is_some());
    let for_reboot = config.needs_reboot(records).then_some(Disruption::Reboot);
    let for_rollback = view.rollbacks.needs_drain(&config.name).then_some(Disruption::Drain);
    let planned = plan.iter().map(|change| change.disruption);
    let of_changes = changing.map(|it| it.disrupts()).chain(planned);
    of_changes.chain([in_use, for_reboot, for_rollback]).max().flatten()
}
