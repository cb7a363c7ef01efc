//! Renders `audit` as text.

use hostconfig_text::count;
use jiff::Timestamp;

use super::view::{ConfigView, Counts, Listing, NodeGroup, RuleView, SharedFinding, View};
use crate::page::{Page, Tone, relative, some_of};

/// The most groups of nodes that are shown for one config or one rule.
const GROUPS: usize = 20;
const OUTPUT_LINES: usize = 5;

pub fn page(view: &View) -> Page {
    let mut page = Page::default();
    for config in &view.configs {
        page.gap();
        page.line([Tone::Strong.of(&config.name), ": ".into(), summary(config).into()]);
        page.nest("  ", |page| {
            if let Some(warning) = &config.warning {
                page.warning(warning);
            }
            match &config.listing {
                _ if config.counts.nodes == 0 => {}
                Listing::Rules(rules) => rules.iter().for_each(|it| rule(page, it, view.now)),
                Listing::Groups(groups) => {
                    groups.iter().take(GROUPS).for_each(|it| group(page, it, view.now));
                    more(page, groups.iter().skip(GROUPS).map(|it| it.nodes.len()).sum());
                }
            }
            for gap in &config.incomplete {
                page.heading(Tone::Bad.of("? "), some_of(&gap.nodes), (&gap.message).into());
            }
        });
    }
    page
}

fn summary(config: &ConfigView) -> String {
    let Counts { rules, failing_rules, nodes, failing_nodes } = config.counts;
    let (rules, nodes) = (count(rules, "rule"), count(nodes, "node"));
    let words = match failing_rules {
        0 => format!("no findings for {rules} on {nodes}"),
        _ => format!("findings for {failing_rules} of {rules}, on {failing_nodes} of {nodes}"),
    };
    match config.incomplete.iter().map(|gap| gap.nodes.len()).sum() {
        0 => words,
        silent => format!("{words}; {} did not answer in full", count(silent, "node")),
    }
}

fn rule(page: &mut Page, rule: &RuleView, now: Timestamp) {
    let mark = match rule {
        RuleView { failing: 1.., .. } => Tone::Bad.of("✗ "),
        RuleView { unknown: 1.., .. } => Tone::Busy.of("? "),
        RuleView { passing: 1.., .. } => Tone::Good.of("✔ "),
        _ => Tone::Faint.of("· "),
    };
    let counts = [
        ("fails", rule.failing),
        ("holds", rule.passing),
        ("skipped", rule.skipped),
        ("unknown", rule.unknown),
    ];
    let counts =
        counts.iter().filter(|it| it.1 > 0).map(|(word, number)| format!("{word} on {number}"));
    page.heading(mark, &rule.rule, Tone::Faint.of(Vec::from_iter(counts).join(", ")));
    page.nest("  ", |page| {
        for shared in rule.findings.iter().take(GROUPS) {
            let resource = Some(&shared.finding.resource).filter(|it| **it != rule.rule);
            let subject =
                some_of(&shared.nodes) + &resource.map(|it| format!(" ({it})")).unwrap_or_default();
            finding(page, &subject, shared, now);
        }
        more(page, rule.findings.iter().skip(GROUPS).map(|it| it.nodes.len()).sum());
    });
}

fn group(page: &mut Page, NodeGroup { nodes, findings, skipped }: &NodeGroup, now: Timestamp) {
    let (tone, mark) = if findings.is_empty() { (Tone::Good, "✔ ") } else { (Tone::Bad, "✗ ") };
    page.heading(tone.of(mark), some_of(nodes), tone.of(count(findings.len(), "finding")));
    page.nest("  ", |page| {
        findings.iter().for_each(|shared| finding(page, &shared.finding.resource, shared, now));
        page.skipped(skipped);
    });
}

fn finding(page: &mut Page, subject: &str, shared: &SharedFinding, now: Timestamp) {
    let SharedFinding { finding, since, .. } = shared;
    let since = since.map(|time| format!("  (first seen {})", relative(time.min(now), now)));
    page.line([subject.into(), Tone::Faint.of(since.unwrap_or_default())]);
    page.line([Tone::Faint.of("  found:  "), (&finding.found).into()]);
    page.line([Tone::Faint.of("  wanted: "), (&finding.wanted).into()]);
    page.output(finding.output.as_deref(), OUTPUT_LINES);
}

fn more(page: &mut Page, nodes: usize) {
    if nodes > 0 {
        page.text(Tone::Faint, &format!("and {}; --output csv has all", count(nodes, "more node")));
    }
}
