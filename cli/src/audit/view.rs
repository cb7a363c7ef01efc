//! The audit's results, grouped by rule or by node. `--output json` prints these types.

use std::collections::BTreeMap;

use clap::ValueEnum;
use hostconfig_crds::host_config::Mode;
use jiff::Timestamp;
use serde::Serialize;

use super::results::{Audit, Finding, NodeResult};

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum By {
    Rule,
    Node,
}

#[derive(Serialize)]
pub struct View {
    #[serde(skip)]
    pub now: Timestamp,
    pub configs: Vec<ConfigView>,
}

#[derive(Serialize)]
pub struct ConfigView {
    pub name: String,
    pub mode: Mode,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub warning: Option<String>,
    pub counts: Counts,
    #[serde(flatten)]
    pub listing: Listing,
    pub incomplete: Vec<Gap>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Counts {
    pub rules: usize,
    pub failing_rules: usize,
    pub nodes: usize,
    pub failing_nodes: usize,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Listing {
    Rules(Vec<RuleView>),
    Groups(Vec<NodeGroup>),
}

/// One rule, and the number of nodes with each result for it.
#[derive(Default, Serialize)]
pub struct RuleView {
    pub rule: String,
    pub failing: usize,
    pub passing: usize,
    pub skipped: usize,
    pub unknown: usize,
    pub findings: Vec<SharedFinding>,
}

#[derive(Serialize)]
pub struct NodeGroup {
    pub nodes: Vec<String>,
    pub findings: Vec<SharedFinding>,
    pub skipped: Vec<String>,
}

/// A finding that several nodes have in common.
#[derive(Serialize)]
pub struct SharedFinding {
    /// The nodes that have the finding. The list is empty inside a `NodeGroup`, which names the nodes itself.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub nodes: Vec<String>,
    #[serde(flatten)]
    pub finding: Finding,
    /// The earliest time since which any of the nodes has reported the finding.
    pub since: Option<Timestamp>,
}

#[derive(Serialize)]
pub struct Gap {
    pub nodes: Vec<String>,
    pub message: String,
}

impl View {
    pub fn of(audits: &[Audit], by: By, now: Timestamp) -> Self {
        Self { now, configs: audits.iter().map(|audit| ConfigView::of(audit, by)).collect() }
    }
}

impl ConfigView {
    fn of(audit: &Audit, by: By) -> Self {
        let rules = Vec::from_iter(audit.rules.iter().map(|rule| RuleView::of(&rule.name, audit)));
        let mut gaps = BTreeMap::<&String, Vec<String>>::new();
        for (node, gap) in audit.gaps() {
            gaps.entry(gap).or_default().push(node.clone());
        }
        let gap = |(message, nodes): (&String, _)| Gap { nodes, message: message.clone() };
        Self {
            name: audit.config.clone(),
            mode: audit.mode,
            warning: audit.warning.clone(),
            counts: Counts {
                rules: rules.len(),
                failing_rules: rules.iter().filter(|rule| rule.failing > 0).count(),
                nodes: audit.results.len(),
                failing_nodes: audit.results.values().filter(|it| !it.findings.is_empty()).count(),
            },
            listing: match by {
                By::Rule => Listing::Rules(rules),
                By::Node => Listing::Groups(groups(audit)),
            },
            incomplete: gaps.into_iter().map(gap).collect(),
        }
    }
}

impl RuleView {
    fn of(rule: &str, audit: &Audit) -> Self {
        let mut view = Self { rule: rule.to_owned(), ..Self::default() };
        let mut grouped = BTreeMap::<&Finding, SharedFinding>::new();
        for (node, result) in &audit.results {
            let own = || result.findings.iter().filter(|(it, _)| it.rule == rule);
            *match result {
                _ if own().next().is_some() => &mut view.failing,
                _ if result.skipped.iter().any(|it| it == rule) => &mut view.skipped,
                NodeResult { gap: Some(_), .. } => &mut view.unknown,
                _ => &mut view.passing,
            } += 1;
            for (finding, since) in own() {
                let shared = grouped.entry(finding).or_insert_with(|| SharedFinding::new(finding));
                shared.nodes.push(node.clone());
                shared.add_time(*since);
            }
        }
        view.findings.extend(grouped.into_values());
        view.findings.sort_by(|one, other| one.nodes.cmp(&other.nodes));
        view
    }
}

impl SharedFinding {
    fn new(finding: &Finding) -> Self {
        Self { nodes: Vec::new(), finding: finding.clone(), since: None }
    }

    fn add_time(&mut self, since: Option<Timestamp>) {
        self.since = self.since.into_iter().chain(since).min();
    }
}

/// Groups the nodes with equal findings, the most findings first. An incomplete result without findings is left
/// out.
fn groups(audit: &Audit) -> Vec<NodeGroup> {
    let mut groups = BTreeMap::<_, NodeGroup>::new();
    let listed = audit.results.iter().filter(|(_, it)| it.gap.is_none() || !it.findings.is_empty());
    for (node, result) in listed {
        let findings = Vec::from_iter(result.findings.iter().map(|(finding, _)| finding));
        let group = groups.entry((findings, &result.skipped)).or_insert_with(|| NodeGroup {
            nodes: Vec::new(),
            findings: result.findings.iter().map(|(it, _)| SharedFinding::new(it)).collect(),
            skipped: result.skipped.clone(),
        });
        group.nodes.push(node.clone());
        for (shared, (_, since)) in group.findings.iter_mut().zip(&result.findings) {
            shared.add_time(*since);
        }
    }
    let mut groups = Vec::from_iter(groups.into_values());
    groups.sort_by(|one, other| {
        other.findings.len().cmp(&one.findings.len()).then(one.nodes.cmp(&other.nodes))
    });
    groups
}
