//! Decides whether a trial has done harm, and which of several trials is rolled back first.

use std::time::Duration;

use hostconfig_crds::{
    host_config::HealthCheck,
    host_state::{Phase, ResourceReport},
    reason::Reason,
    reference::Kind,
};

use super::{
    baseline::{health_checks, services},
    harm::Trouble,
    observe::{NODE, Subject},
};
use crate::{
    model::{Component, Problem, Stage, Trial},
    plan::{
        configs::{Config, ResourceState},
        findings::{Finder, pod_output},
    },
};

/// How long a unit may be down, since systemd or a repair may yet start it.
const UNIT_PATIENCE: Duration = Duration::from_secs(20);
/// Kubelet may take 20 s to notice a new manifest.
const POD_PATIENCE: Duration = Duration::from_secs(30);

/// Why a trial is to be rolled back.
pub struct Cause {
    pub report: ResourceReport,
    /// What has stopped working, if the cause is harm to a component.
    pub component: Option<Component>,
    /// The node has lost touch with the cluster, or no agent was there to tell.
    pub is_network: bool,
    /// An outage of the API server would have looked the same.
    pub may_be_outage: bool,
}

impl From<ResourceReport> for Cause {
    fn from(report: ResourceReport) -> Self {
        Self { report, component: None, is_network: false, may_be_outage: false }
    }
}

impl Subject<'_> {
    /// Returns the harm that the trial's changes have done, once there is no hope that it will pass.
    pub fn harm(&self) -> Option<Cause> {
        let mut troubles = self.watch.record.troubles();
        let of_component = troubles.find_map(|trouble| {
            let own_failure = self.own_failure(trouble.component);
            let has_lasted =
                self.cx.now.moment.since(trouble.since) >= self.patience(trouble.component);
            let is_harm = own_failure.is_some()
                || trouble.is_crash_loop
                || (has_lasted && !self.trial.has_booted());
            let report = own_failure.unwrap_or_else(|| self.describe(&trouble));
            is_harm.then(|| Cause { component: Some(trouble.component.clone()), ..report.into() })
        });
        of_component
            .or_else(|| self.failed_own_check().or_else(|| self.failed_kernel()).map(Cause::from))
    }

    /// Returns the report of a new kernel that has failed its trial boot.
    fn failed_kernel(&self) -> Option<ResourceReport> {
        let mut reboots = self.config.resources().iter().filter(|it| it.kind() == Kind::Reboot);
        let id = reboots.find(|it| it.has_failed_with(Reason::BootFailed))?.id().to_string();
        self.finder().all().into_iter().map(|it| it.report).find(|it| it.resource == id)
    }

    /// Returns the harm that shows after the confirmation, from what the configs themselves report.
    pub fn late_harm(&self) -> Option<Cause> {
        if self.config.assignment.soaking {
            let reasons = [Reason::UnitFailed, Reason::HealthCheckFailed, Reason::NodeUnhealthy];
            let mut findings = self.finder().all().into_iter();
            let found =
                findings.find(|it| it.phase == Phase::Failed && reasons.contains(&it.reason));
            return found.map(|it| it.report.into());
        }
        self.unready_services().find_map(|(config, resource)| {
            let id = resource.id().to_string();
            let mut findings = Finder { config, ..self.finder() }.all().into_iter();
            let found =
                findings.find(|it| it.report.resource == id && it.phase == Phase::Failed)?;
            let message = format!("{}{}", self.blamed(&config.name), found.report.message);
            (found.reason == Reason::UnitFailed)
                .then(|| ResourceReport { message, ..found.report }.into())
        })
    }

    /// Lists the services that worked before the change, and are not Ready now.
    pub fn unready_services(&self) -> impl Iterator<Item = (&Config, &ResourceState)> {
        let worked = |unit| {
            self.trial.baseline.as_ref().is_some_and(|it| it.requires(&Component::Service(unit)))
        };
        let all = services(self.configs)
            .filter(move |(_, it, unit)| !it.is_ready() && worked(unit.unit()));
        all.map(|(config, resource, _)| (config, resource))
    }

    fn patience(&self, component: &Component) -> Duration {
        match component {
            Component::StaticPod(_) | Component::NewPod => POD_PATIENCE,
            Component::HealthCheck { config, name } => {
                health_checks(self.configs)
                    .find(|(of, check)| ***of == **config && check.name == *name)
                    .map_or(HealthCheck::DEFAULT_TIMEOUT, |(_, check)| check.timeout)
                    .0
            }
            _ => UNIT_PATIENCE,
        }
    }

    /// Returns the report of the config's own resource for this unit, if that has had all its tries.
    fn own_failure(&self, component: &Component) -> Option<ResourceReport> {
        let id = component.service_id()?.to_string();
        let mut findings = self.finder().all().into_iter();
        let found = findings.find(|it| it.report.resource == id && it.phase == Phase::Failed)?;
        Some(found.report)
    }

    fn failed_own_check(&self) -> Option<ResourceReport> {
        let health = &self.config.in_force.as_ref()?.health;
        let check = health
            .checks()
            .iter()
            .find(|it| health.failure().is_some_and(|(id, _)| *id == it.id))?;
        let component = Component::HealthCheck {
            config: self.config.name.to_string(),
            name: check.name.clone(),
        };
        let has_passed = self.trial.passed_checks.contains(&check.name)
            || self.trial.baseline.as_ref().is_some_and(|it| it.requires(&component));
        let mut reports = self.finder().all().into_iter().map(|it| it.report);
        reports.find(|it| has_passed && it.resource == check.id)
    }

    /// Returns the words that say whose component has been broken.
    fn blamed(&self, owner: &str) -> String {
        match owner == &*self.config.name {
            true => String::new(),
            false => format!("it belongs to the config {owner}, and worked before this change: "),
        }
    }

    pub fn describe(&self, trouble: &Trouble) -> ResourceReport {
        let (resource, reason, owner) = match trouble.component {
            Component::NodeUnit(_) | Component::Runtime { .. } | Component::NewPod => {
                (NODE.to_owned(), Reason::NodeUnhealthy, None)
            }
            Component::StaticPod(path) => {
                (format!("file:{}", path.display()), Reason::StaticPodFailed, None)
            }
            Component::Service(unit) => {
                let owners = services(self.configs).filter(|(.., it)| it.unit() == *unit);
                let owner = owners.max_by_key(|(of, ..)| of.name == self.config.name);
                let id = trouble.component.service_id().map(|it| it.to_string());
                (id.unwrap_or_default(), Reason::UnitFailed, owner.map(|it| &*it.0.name))
            }
            Component::HealthCheck { config, name } => {
                (format!("healthCheck:{name}"), Reason::HealthCheckFailed, Some(&**config))
            }
        };
        let prefix = owner.map(|it| self.blamed(it)).unwrap_or_default();
        let cause = format!("{prefix}{}", trouble.problem.cause);
        let problem = Problem { reason, cause, ..trouble.problem.clone() };
        let mut report = self.finder().describe(resource, Phase::Failed, &problem, None).report;
        if let (Component::StaticPod(path), Some(output)) = (trouble.component, &problem.output) {
            report.output = Some(pod_output(self.cx, self.configs, path, output));
        }
        report
    }

    /// Whether another trial is the likelier cause, or is being rolled back already. The harm may then end with that.
    pub fn defers(&self, component: Option<&Component>) -> bool {
        let own = suspicion(self.config, self.trial, component);
        self.configs.iter().filter(|it| it.name != self.config.name).any(|other| {
            let Some(trial) = self.cx.records.trials.get(&other.name) else { return false };
            let is_watching = trial
                .baseline
                .as_ref()
                .is_some_and(|it| component.is_none_or(|one| it.requires(one)));
            !other.paused
                && match trial.stage() {
                    Stage::RollingBack => true,
                    Stage::Changed => is_watching && suspicion(other, trial, component) > own,
                    _ => false,
                }
        })
    }
}

/// A trial that has changed the component itself is the first suspect. Next come a restart of kubelet or the runtime,
/// and the changes that reach far, the latest first.
fn suspicion(
    config: &Config,
    trial: &Trial,
    component: Option<&Component>,
) -> impl PartialOrd + use<> {
    let changed = &trial.checkpoint.changed;
    let mut worked = trial.baseline.iter().flat_map(|it| it.working.keys());
    let has_restarted_node = worked.any(|it| {
        matches!(it, Component::NodeUnit(_))
            && it.service_id().is_some_and(|id| changed.contains(&id))
    });
    let has_touched = component.is_some_and(|component| match component {
        Component::StaticPod(path) => config
            .resources()
            .iter()
            .any(|it| it.desired().path() == Some(path) && changed.contains(it.id())),
        Component::HealthCheck { config: owner, .. } => **owner == *config.name,
        _ => component.service_id().is_some_and(|id| changed.contains(&id)),
    });
    let reaches_far = trial.baseline.as_ref().is_some_and(|it| it.may_affect_network);
    (has_touched, has_restarted_node, reaches_far, config.last_progress_at, config.name.clone())
}
