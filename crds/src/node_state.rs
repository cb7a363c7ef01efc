//! The rules for reading the state of a node or a config. The controller and the plugin share them, so they agree.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;

use crate::{
    conditions::{DRIFTED, READY, RECONCILING, STALLED, is_true},
    config_status::HostConfigStatus,
    host_config::{HostConfigSpec, Mode},
    host_state::{ConfigReport, HostStateSpec},
    reason::Reason,
    updates::Scan,
};

/// An agent's report on one config. The plugin has the whole report, and the controller keeps a summary.
pub trait AgentReport {
    fn config(&self) -> &str;
    fn id(&self) -> &str;
    fn needs_drain(&self) -> bool;
    fn has_drifted(&self) -> bool;
    /// Whether the report's `Ready` condition has this reason.
    fn has_reason(&self, reason: Reason) -> bool;
}

/// A HostState's spec, together with the reports in its status.
pub struct NodeState<'s, 'r, R> {
    pub spec: &'s HostStateSpec,
    pub reports: &'r [R],
}

impl<'r, R: AgentReport> NodeState<'_, 'r, R> {
    /// The agent's latest report on the config, which may be about an earlier assignment or removal.
    pub fn last_report(&self, config: &str) -> Option<&'r R> {
        self.reports.iter().find(|report| report.config() == config)
    }

    /// The agent's report on the config's current assignment or removal.
    pub fn report(&self, config: &str) -> Option<&'r R> {
        let (id, _) = self.spec.entries().find(|(_, name)| *name == config)?;
        self.last_report(config).filter(|report| report.id() == id)
    }

    /// Whether the config needs a drain that has not been granted.
    pub fn lacks_drain(&self, config: &str) -> bool {
        self.report(config).is_some_and(|it| it.needs_drain() && !self.spec.is_granted(it.id()))
    }

    /// Whether the agent is rebooting the node during a granted drain.
    pub fn is_rebooting(&self) -> bool {
        let mut reports = self.reports.iter();
        reports.any(|it| it.has_reason(Reason::Rebooting) && self.spec.is_granted(it.id()))
    }

    /// Whether the node has findings for the config. In Audit mode, a pending update is a finding too.
    pub fn has_drifted(&self, config: &str, mode: Mode, pending_updates: usize) -> bool {
        (mode == Mode::Audit && pending_updates > 0)
            || self.report(config).is_some_and(R::has_drifted)
    }

    /// Names the revision that each of the configs has on this node, for a message.
    pub fn describe_changes(&self, configs: &[String]) -> String {
        let describe = |config: &String| {
            let now = self.spec.assignment(config).map(|it| &it.revision);
            let change = match (self.spec.suspected(config).map(|it| &it.revision), now) {
                (Some(old), Some(new)) => format!("revision {new}, which replaced {old}"),
                (Some(old), None) => format!("revision {old}, which is being reverted"),
                (None, Some(new)) => format!("revision {new}"),
                (None, None) => self.spec.removal(config).map(|_| "its revert".to_owned())?,
            };
            Some(format!("config {config} ({change})"))
        };
        Vec::from_iter(configs.iter().filter_map(describe)).join(" and ")
    }
}

impl AgentReport for ConfigReport {
    fn config(&self) -> &str {
        &self.name
    }

    fn id(&self) -> &str {
        &self.id
    }

    fn needs_drain(&self) -> bool {
        self.needs.is_some()
    }

    fn has_drifted(&self) -> bool {
        is_true(&self.conditions, DRIFTED)
    }

    fn has_reason(&self, reason: Reason) -> bool {
        self.condition(READY).is_some_and(|ready| ready.reason == reason.as_str())
    }
}

impl HostConfigStatus {
    /// The one condition of `Ready`, `Reconciling` and `Stalled` that is true.
    pub fn main_condition(&self) -> Option<&Condition> {
        let is_main = |it: &Condition| [READY, RECONCILING, STALLED].contains(&it.type_.as_str());
        self.conditions.iter().find(|it| it.status == "True" && is_main(it))
    }

    /// The scan for updates that this status requests from the config's nodes.
    pub fn scan(&self, config: &str, spec: &HostConfigSpec) -> Option<Scan> {
        let round = self.updates.as_ref()?.scanned_at.as_ref()?;
        Some(Scan::new(config, spec.updates.as_ref()?, round.0))
    }
}
