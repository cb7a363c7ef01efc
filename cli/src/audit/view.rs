//! The answers with like nodes grouped, by rule or by node. `--output json` prints it as it is.

use std::collections::BTreeMap;

use clap::ValueEnum;
use hostconfig_crds::host_config::Mode;
use jiff::Timestamp;
use serde::Serialize;

use super::answers::{Answer, Audit, Finding};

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

/// The counts are of nodes.
#[derive(Serialize)]
pub struct RuleView {
    pub rule: String,
    pub failing: usize,
    pub passing: usize,
    pub skipped: usize,
    pub unknown: usize,
    pub findings: Vec<Shared>,
}

#[derive(Serialize)]
pub struct NodeGroup {
    pub nodes: Vec<String>,
    pub findings: Vec<Shared>,
    pub skipped: Vec<String>,
}

/// What some nodes have in common.
#[derive(Serialize)]
pub struct Shared {
    /// Left out within a group of nodes.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub nodes: Vec<String>,
    #[serde(flatten)]
    pub finding: Finding,
    /// On the first of them.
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
        for (node, gap) in
            audit.answers.iter().filter_map(|(node, it)| Some((node, it.gap.as_ref()?)))
        {
            gaps.entry(gap).or_default().push(node.clone());
        }
        Self {
            name: audit.config.clone(),
            mode: audit.mode,
            warning: audit.warning.clone(),
            counts: Counts {
                rules: rules.len(),
                failing_rules: rules.iter().filter(|rule| rule.failing > 0).count(),
                nodes: audit.answers.len(),
                failing_nodes: audit.answers.values().filter(|it| !it.findings.is_empty()).count(),
            },
            listing: if by == By::Rule {
                Listing::Rules(rules)
            } else {
                Listing::Groups(groups(audit))
            },
            incomplete: gaps
                .into_iter()
                .map(|(message, nodes)| Gap { nodes, message: message.clone() })
                .collect(),
        }
    }
}

impl RuleView {
    fn of(rule: &str, audit: &Audit) -> Self {
        let (failing, passing, skipped, unknown, findings) = Default::default();
        let mut view = Self { rule: rule.to_owned(), failing, passing, skipped, unknown, findings };
        let mut alike = BTreeMap::<&Finding, Shared>::new();
        for (node, answer) in &audit.answers {
            let own = || answer.findings.iter().filter(|(it, _)| it.rule == rule);
            *match answer {
                _ if own().next().is_some() => &mut view.failing,
                Answer { skipped, .. } if skipped.iter().any(|it| it == rule) => &mut view.skipped,
                Answer { gap: Some(_), .. } => &mut view.unknown,
                _ => &mut view.passing,
            } += 1;
            for (finding, since) in own() {
                let shared = alike.entry(finding).or_insert_with(|| Shared::new(finding));
                shared.nodes.push(node.clone());
                shared.note(*since);
            }
        }
        view.findings.extend(alike.into_values());
        view.findings.sort_by(|one, other| one.nodes.cmp(&other.nodes));
        view
    }
}

impl Shared {
    fn new(finding: &Finding) -> Self {
        Self { nodes: Vec::new(), finding: finding.clone(), since: None }
    }

    fn note(&mut self, since: Option<Timestamp>) {
        self.since = self.since.into_iter().chain(since).min();
    }
}

/// Those with the most findings come first. A node that has said nothing is in none.
fn groups(audit: &Audit) -> Vec<NodeGroup> {
    let mut groups = BTreeMap::<_, NodeGroup>::new();
    for (node, answer) in
        audit.answers.iter().filter(|(_, it)| it.gap.is_none() || !it.findings.is_empty())
    {
        let findings = Vec::from_iter(answer.findings.iter().map(|(finding, _)| finding));
        let group =
            groups.entry((findings, &answer.skipped)).or_insert_with_key(|(findings, skipped)| {
                NodeGroup {
                    nodes: Vec::new(),
                    findings: findings.iter().map(|it| Shared::new(it)).collect(),
                    skipped: (*skipped).clone(),
                }
            });
        group.nodes.push(node.clone());
        group
            .findings
            .iter_mut()
            .zip(&answer.findings)
            .for_each(|(shared, (_, since))| shared.note(*since));
    }
    let mut groups = Vec::from_iter(groups.into_values());
    groups.sort_by(|one, other| {
        other.findings.len().cmp(&one.findings.len()).then(one.nodes.cmp(&other.nodes))
    });
    groups
}
