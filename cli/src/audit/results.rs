//! Each node's results for a config's rules. A rule passes only if the node's current report says so.

use std::collections::BTreeMap;

use hostconfig_crds::{
    conditions::{DRIFTED, READY, STALLED, is_true},
    config_status::FleetReason,
    host_config::{Assertion, Mode},
    host_state::{ConfigReport, Phase, PlannedChange},
};
use hostconfig_text::count;
use jiff::Timestamp;
use serde::Serialize;

use super::rules::{self, Rule};
use crate::{
    cluster::Error,
    node::Node,
    selectors,
    snapshot::{Config, Snapshot},
};

pub struct Audit {
    pub config: String,
    pub mode: Mode,
    pub warning: Option<String>,
    pub rules: Vec<Rule>,
    /// The result of each selected node, by node name.
    pub results: BTreeMap<String, NodeResult>,
}

#[derive(Default)]
pub struct NodeResult {
    /// Each finding, and the time since which the node has reported it.
    pub findings: Vec<(Finding, Option<Timestamp>)>,
    pub skipped: Vec<String>,
    /// Why the result is incomplete, so that the rules without a finding are unknown.
    pub gap: Option<String>,
    is_awaited: bool,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Finding {
    pub rule: String,
    /// The resource's name on the node. It differs from the rule if the rule has a template.
    pub resource: String,
    pub found: String,
    pub wanted: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output: Option<String>,
}

impl Audit {
    pub fn all(snapshot: &Snapshot, only: Option<&str>) -> Result<Vec<Self>, Error> {
        let asked =
            || snapshot.live_configs().filter(|(name, _)| only.is_none_or(|it| it == *name));
        if let Some((name, _)) = asked().find(|(_, config)| config.unreadable) {
            let advice = "upgrade the plugin to the operator's version";
            return Err(Error::Other(format!("can't read the spec of {name}; {advice}")));
        }
        let audited =
            asked().filter(|(_, config)| rules::has_any(&config.spec) && !config.deleting);
        let audits = Vec::from_iter(audited.map(|(name, config)| Self::of(snapshot, name, config)));
        let cause = match only {
            _ if !audits.is_empty() => return Ok(audits),
            Some(name) if asked().next().is_none() => return Err(snapshot.no_such_config(name)),
            Some(name) => format!("{name} has neither `mode: Audit` nor assertions"),
            None => "no config has `mode: Audit` or assertions".to_owned(),
        };
        let advice = "so there is nothing to audit; `status` shows whether what is enforced holds";
        Err(Error::Other(format!("{cause}, {advice}")))
    }

    fn of(snapshot: &Snapshot, name: &str, config: &Config) -> Self {
        let mut rules = rules::of(&config.spec);
        let selected = snapshot.nodes.iter().filter(|(_, node)| config.selects(node));
        let result = |node| match current_report(snapshot, name, config, node) {
            Ok(report) => NodeResult::of(report, node, config, &rules),
            Err((gap, is_awaited)) => {
                NodeResult { gap: Some(gap), is_awaited, ..NodeResult::default() }
            }
        };
        let results =
            BTreeMap::from_iter(selected.map(|(name, node)| (name.clone(), result(node))));
        for (finding, _) in results.values().flat_map(|result| &result.findings) {
            if rules.iter().all(|rule| rule.name != finding.rule) {
                rules.push(Rule { name: finding.rule.clone(), wanted: finding.wanted.clone() });
            }
        }
        let warning =
            if results.is_empty() { selectors::unmatched(&config.spec, snapshot) } else { None };
        Self { config: name.to_owned(), mode: config.spec.mode, warning, rules, results }
    }

    /// Each node whose result is incomplete, with the cause.
    pub fn gaps(&self) -> impl Iterator<Item = (&String, &String)> {
        self.results.iter().filter_map(|(node, it)| Some((node, it.gap.as_ref()?)))
    }

    pub fn is_awaited(&self) -> bool {
        self.results.values().any(|result| result.is_awaited)
    }

    pub fn exit_code(&self) -> u8 {
        let code = |it: &NodeResult| {
            if it.gap.is_some() { 3 } else { 2 * u8::from(!it.findings.is_empty()) }
        };
        self.results.values().map(code).max().unwrap_or_default()
    }
}

/// The node's report on the latest spec. The error says why there is none, and whether waiting may bring one.
fn current_report<'a>(
    snapshot: &Snapshot,
    name: &str,
    config: &Config,
    node: &'a Node,
) -> Result<&'a ConfigReport, (String, bool)> {
    let Some(condition) = config.main_condition() else {
        return Err(("the controller has not seen this spec yet".to_owned(), true));
    };
    let is_audit = config.spec.mode == Mode::Audit;
    let is_stalled = condition.type_ == STALLED
        && FleetReason::named(&condition.reason)
            .is_some_and(|it| ![FleetReason::RolloutHalted, FleetReason::Conflict].contains(&it));
    let is_current = node.assignment(name).is_some_and(|it| config.is_met_by(it));
    let report = if is_current { node.report(name) } else { None };
    let words =
        report.and_then(|it| it.condition(READY)).map(|it| it.message.clone()).unwrap_or_default();
    let resume = format!("the config is suspended; go on with: kubectl hostconfig resume {name}");
    Err(match report {
        _ if let Some(outage) = snapshot.pods.outage(node) => (outage.message, false),
        _ if is_stalled => (format!("the config is Stalled: {}", condition.message), false),
        _ if config.spec.suspend => (resume, false),
        _ if node.is_paused(name) => ("the node is paused".to_owned(), false),
        None if !is_current => ("it has not been given the latest spec".to_owned(), is_audit),
        None => ("its agent has not answered yet".to_owned(), true),
        Some(report) if report.enforcing.is_some() => {
            (format!("an earlier revision is in force: {words}"), false)
        }
        Some(report) if report.condition(DRIFTED).is_some() => return Ok(report),
        Some(report) => match report.phase {
            Phase::Ready => ("its assertions are still running".to_owned(), true),
            Phase::Paused => (words, false),
            Phase::Failed => (words, !is_audit),
            _ => (words, true),
        },
    })
}

impl NodeResult {
    fn of(report: &ConfigReport, node: &Node, config: &Config, rules: &[Rule]) -> Self {
        let is_audit = config.spec.mode == Mode::Audit;
        let changes = || report.plan.iter().filter(|it| is_audit || it.action == Assertion::FAILS);
        // A change without values only follows from another change, so it is no finding. If no change has
        // values, as with a pending restart or an older agent, every change counts.
        let has_values = changes().any(|it| it.found.is_some());
        let differing = changes().filter(|it| it.found.is_some() || !has_values);
        let mut findings = Vec::from_iter(
            differing.map(|it| (Finding::of(it, rules), it.since.as_ref().map(|it| it.0))),
        );
        let pending = node.pending_updates.get(&report.name);
        if is_audit && let Some(pending @ 1..) = pending.copied() {
            let (pending, name) = (count(pending, "update"), &report.name);
            let found = Some(format!("{pending} pending; see: kubectl hostconfig updates {name}"));
            let resource = rules::UPDATES.to_owned();
            let change = PlannedChange { resource, found, ..PlannedChange::default() };
            findings.push((Finding::of(&change, rules), None));
        }
        let checks = config.spec.health_checks.iter();
        let checks = Vec::from_iter(checks.filter(|it| !report.skipped.contains(&it.id())));
        let unhealthy =
            checks.iter().position(|check| changes().any(|it| it.resource == check.id()));
        let awaits_scan = is_audit && config.spec.updates.is_some() && pending.is_none();
        let omitted = node.status.omitted_from(report);
        let is_full = (omitted.plan > 0 && is_true(&report.conditions, DRIFTED))
            || (omitted.skipped > 0 && (report.omitted.skipped > 0 || !report.skipped.is_empty()));
        let gap = match unhealthy {
            _ if is_full => {
                Some("its status is full, so there may be more findings; mend these first".into())
            }
            Some(at) if at + 1 < checks.len() => Some(format!(
                "the health checks after {} were not run; as assertions, all would be",
                checks[at].name
            )),
            _ => awaits_scan.then(|| "it has not listed its updates yet".to_owned()),
        };
        Self { findings, skipped: report.skipped.clone(), gap, is_awaited: awaits_scan }
    }
}

impl Finding {
    fn of(change: &PlannedChange, rules: &[Rule]) -> Self {
        let rule = change.rule.as_ref().unwrap_or(&change.resource);
        let own_rule = rules.iter().find(|it| it.name == *rule);
        let declared = || own_rule.map_or("as declared", |it| &it.wanted).to_owned();
        let due =
            || change.detail.clone().unwrap_or_else(|| format!("something to {}", change.action));
        Self {
            rule: rule.clone(),
            resource: change.resource.clone(),
            found: change.found.clone().unwrap_or_else(due),
            wanted: change.wanted.clone().unwrap_or_else(declared),
            output: change.output.clone(),
        }
    }
}
