//! The fields of an assignment that follow the config's spec without a new revision.

use std::time::Duration;

use hostconfig_crds::{
    host_config::{HostConfigSpec, OnFailure},
    host_state::{Admission, Assignment},
    resources::{RemovalPolicy, Service},
    values,
};

use crate::decide::{host::Host, pass::Pass, target::Target};

/// A canary is checked ten times during its soak, with an interval between these bounds.
const SOAK_CHECKS: (Duration, Duration) = (Duration::from_secs(1), Duration::from_secs(60));

#[derive(PartialEq)]
pub struct Settings {
    suspend: bool,
    interval: Option<values::Duration>,
    removal_policy: RemovalPolicy,
    confirm_within: Option<values::Duration>,
    harm_only: bool,
    soaking: bool,
    unrestarted: Vec<String>,
    outdated_checks: Vec<String>,
}

impl Settings {
    pub fn of(assignment: &Assignment) -> Self {
        let &Assignment {
            suspend,
            interval,
            removal_policy,
            confirm_within,
            harm_only,
            soaking,
            ..
        } = assignment;
        let unrestarted = assignment.unrestarted.clone();
        Self {
            suspend,
            interval,
            removal_policy,
            confirm_within,
            harm_only,
            soaking,
            unrestarted,
            outdated_checks: assignment.outdated_checks.clone(),
        }
    }

    /// The settings that the assignment should have. A spec with a problem changes only `suspend`.
    pub fn wanted(
        pass: &Pass<'_>,
        target: &Target<'_>,
        host: &Host<'_>,
        assignment: &Assignment,
    ) -> Self {
        let spec = target.spec;
        let mut settings = Self { suspend: spec.suspend, ..Self::of(assignment) };
        // A new node may get its first assignment while the spec has a problem, and must be protected too.
        let is_unanswered = host.report(target.name).is_none();
        let is_joining = is_unanswered && assignment.admission == Admission::Joined;
        if target.problem.is_some() && !is_joining {
            return settings;
        }
        let is_soaking = target.is_canary(host) && target.is_met_by(assignment, host.node);
        let soak = if is_soaking { target.soak() } else { None };
        if target.problem.is_none() {
            settings.interval = check_interval(spec, soak);
            settings.removal_policy = host.readable_policy(spec.removal_policy());
        }
        if host.agent_is_outdated() {
            return settings;
        }
        // The list describes the spec's services, so a node keeps its own list until it gets the spec's revision.
        if target.is_met_by(assignment, host.node) {
            settings.unrestarted = Service::unrestarted(&spec.services);
        }
        settings.soaking = soak.is_some();
        // A trial can't begin once the revision is in force. Leaving such an assignment alone means that an
        // upgrade of the operator writes no rollback settings to a converged fleet.
        let is_auto = spec.rollout.on_failure == OnFailure::Auto;
        let may_begin_trial = is_unanswered || host.view().lacks_drain(target.name);
        if !is_auto || may_begin_trial || assignment.confirm_within.is_some() {
            settings.confirm_within = target.rolls_back_after();
            settings.harm_only = is_auto && settings.confirm_within.is_some();
        }
        // The list only grows, so the arrival of those revisions costs no further write.
        if settings.confirm_within.is_some() && !host.is_ready(target.name) {
            let is_behind = |other: &Target<'_>| {
                !other.spec.health_checks.is_empty()
                    && other.name != target.name
                    && other.problem.is_none()
                    && host.assignment(other.name).is_some_and(|it| !other.is_met_by(it, host.node))
            };
            let behind = pass.targets.values().filter(|it| is_behind(it));
            settings.outdated_checks.extend(behind.map(|it| it.name.to_owned()));
            settings.outdated_checks.sort();
            settings.outdated_checks.dedup();
        }
        settings
    }

    pub fn write(self, assignment: &mut Assignment) {
        assignment.suspend = self.suspend;
        assignment.interval = self.interval;
        assignment.removal_policy = self.removal_policy;
        assignment.confirm_within = self.confirm_within;
        assignment.harm_only = self.harm_only;
        assignment.goes_first &= self.confirm_within.is_some();
        assignment.soaking = self.soaking;
        assignment.unrestarted = self.unrestarted;
        assignment.outdated_checks = self.outdated_checks;
    }
}

fn check_interval(spec: &HostConfigSpec, soak: Option<Duration>) -> Option<values::Duration> {
    let Some(soak) = soak else { return spec.interval };
    let usual = spec.interval.unwrap_or(HostConfigSpec::DEFAULT_INTERVAL).0;
    let often = (soak / 10).clamp(SOAK_CHECKS.0, SOAK_CHECKS.1).min(usual);
    Some(values::Duration::from_secs(often.as_secs()))
}
