//! What each node has said of a config's rules. A rule passes only on a node's current word.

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
    /// By node.
    pub answers: BTreeMap<String, Answer>,
}

#[derive(Default)]
pub struct Answer {
    /// Each with since when.
    pub findings: Vec<(Finding, Option<Timestamp>)>,
    pub skipped: Vec<String>,
    /// Why there is no telling about the other rules.
    pub gap: Option<String>,
    is_awaited: bool,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Finding {
    pub rule: String,
    /// As it is on the node, which a template may make differ from the rule.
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
            return Err(Error::Other(format!(
                "can't read the spec of {name}; upgrade the plugin to the operator's version"
            )));
        }
        let audited =
            asked().filter(|(_, config)| rules::has_any(&config.spec) && !config.deleting);
        let audits = Vec::from_iter(audited.map(|(name, config)| Self::of(snapshot, name, config)));
        let advice = "so there is nothing to audit; `status` shows whether what is enforced holds";
        match only {
            _ if !audits.is_empty() => Ok(audits),
            Some(name) if asked().next().is_none() => {
                Err(Error::no_such("HostConfig", name, snapshot.live_configs().map(|it| it.0)))
            }
            Some(name) => Err(Error::Other(format!(
                "{name} has neither `mode: Audit` nor assertions, {advice}"
            ))),
            None => {
                Err(Error::Other(format!("no config has `mode: Audit` or assertions, {advice}")))
            }
        }
    }

    fn of(snapshot: &Snapshot, name: &str, config: &Config) -> Self {
        let mut rules = rules::of(&config.spec);
        let selected = snapshot.nodes.iter().filter(|(_, node)| config.selects(node));
        let answer = |(node_name, node): (&String, &Node)| {
            let answer = match current_report(snapshot, (name, config), (node_name, node)) {
                Ok(report) => Answer::of(report, node, config, &rules),
                Err((gap, is_awaited)) => {
                    Answer { gap: Some(gap), is_awaited, ..Answer::default() }
                }
            };
            (node_name.clone(), answer)
        };
        let answers: BTreeMap<_, _> = selected.map(answer).collect();
        for (finding, _) in answers.values().flat_map(|answer| &answer.findings) {
            if rules.iter().all(|rule| rule.name != finding.rule) {
                rules.push(Rule { name: finding.rule.clone(), wanted: finding.wanted.clone() });
            }
        }
        let warning = selectors::unmatched(&config.spec, snapshot).filter(|_| answers.is_empty());
        Self { config: name.to_owned(), mode: config.spec.mode, warning, rules, answers }
    }

    pub fn is_awaited(&self) -> bool {
        self.answers.values().any(|answer| answer.is_awaited)
    }

    pub fn exit_code(&self) -> u8 {
        let code =
            |it: &Answer| if it.gap.is_some() { 3 } else { 2 * u8::from(!it.findings.is_empty()) };
        self.answers.values().map(code).max().unwrap_or_default()
    }
}

/// Or why there is none, and whether waiting may bring it.
fn current_report<'a>(
    snapshot: &Snapshot,
    (name, config): (&str, &Config),
    (node_name, node): (&str, &'a Node),
) -> Result<&'a ConfigReport, (String, bool)> {
    let Some(verdict) = config.verdict() else {
        return Err(("the controller has not seen this spec yet".to_owned(), true));
    };
    let is_audit = config.spec.mode == Mode::Audit;
    let is_stalled = verdict.type_ == STALLED
        && FleetReason::named(&verdict.reason)
            .is_some_and(|it| ![FleetReason::RolloutHalted, FleetReason::Conflict].contains(&it));
    let is_current = node.assignment(name).is_some_and(|it| config.is_met_by(it));
    let report = node.report(name).filter(|_| is_current);
    let words =
        report.and_then(|it| it.condition(READY)).map(|it| it.message.clone()).unwrap_or_default();
    match report {
        _ if let Some(silence) = snapshot.pods.silence(node_name, node) => {
            Err((silence.message, false))
        }
        _ if is_stalled => Err((format!("the config is Stalled: {}", verdict.message), false)),
        _ if config.spec.suspend => Err((
            format!("the config is suspended; go on with: kubectl hostconfig resume {name}"),
            false,
        )),
        _ if node.is_paused(name) => Err(("the node is paused".to_owned(), false)),
        None if !is_current => Err(("it has not been given the latest spec".to_owned(), is_audit)),
        None => Err(("its agent has not answered yet".to_owned(), true)),
        Some(report) if report.enforcing.is_some() => {
            Err((format!("an earlier revision is in force: {words}"), false))
        }
        Some(report) if report.condition(DRIFTED).is_some() => Ok(report),
        Some(report) if report.phase == Phase::Ready => {
            Err(("its assertions are still running".to_owned(), true))
        }
        Some(report) => Err((
            words,
            report.phase != Phase::Paused && !(is_audit && report.phase == Phase::Failed),
        )),
    }
}

impl Answer {
    fn of(report: &ConfigReport, node: &Node, config: &Config, rules: &[Rule]) -> Self {
        let is_audit = config.spec.mode == Mode::Audit;
        let changes = || report.plan.iter().filter(|it| is_audit || it.action == Assertion::FAILS);
        // An older agent gives no values, and nor does a restart that is all there is to do.
        let has_values = changes().any(|it| it.found.is_some());
        let differing = changes().filter(|it| it.found.is_some() || !has_values);
        let mut findings = Vec::from_iter(
            differing.map(|it| (Finding::of(it, rules), it.since.as_ref().map(|it| it.0))),
        );
        let pending = node.pending_updates.get(&report.name);
        if let Some(pending @ 1..) = pending.copied().filter(|_| is_audit) {
            let found = Some(format!(
                "{} pending; see: kubectl hostconfig updates {}",
                count(pending, "update"),
                report.name
            ));
            let change = PlannedChange {
                resource: rules::UPDATES.to_owned(),
                found,
                ..PlannedChange::default()
            };
            findings.push((Finding::of(&change, rules), None));
        }
        let checks = &config.spec.health_checks;
        let unhealthy =
            checks.iter().position(|check| changes().any(|it| it.resource == check.id()));
        let awaits_scan = is_audit && config.spec.updates.is_some() && pending.is_none();
        let omitted = node.status.omitted_from(report);
        let gap = match unhealthy {
            _ if (omitted.plan > 0 && is_true(&report.conditions, DRIFTED))
                || (omitted.skipped > 0
                    && (report.omitted.skipped > 0 || !report.skipped.is_empty())) =>
            {
                Some(
                    "its status is full, so there may be more findings; mend these first"
                        .to_owned(),
                )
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
        let declared = || {
            rules
                .iter()
                .find(|it| it.name == *rule)
                .map_or("as declared", |it| &it.wanted)
                .to_owned()
        };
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
