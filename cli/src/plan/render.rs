//! A plan as text.

use std::collections::BTreeSet;

use hostconfig_crds::{host_config::Assertion, host_state::PlannedChange, resources::Disruption};
use hostconfig_text::count;

use super::outcome::{Effect, Group, NodePlan, Outcome};
use crate::{
    page::{Page, Tone, some_of},
    updates,
};

const OUTPUT_LINES: usize = 5;
/// For these actions, the found and wanted values add nothing.
const PLAIN_ACTIONS: [&str; 4] =
    [PlannedChange::CREATE, PlannedChange::REMOVE, PlannedChange::INSTALL, PlannedChange::FAIL];

pub fn page(outcome: &Outcome) -> Page {
    let mut page = Page::default();
    for config in &outcome.configs {
        page.gap();
        page.line([Tone::Strong.of(&config.name), if config.new { " (new)" } else { "" }.into()]);
        page.nest("  ", |page| {
            config.notes.iter().for_each(|note| page.text(Tone::Faint, &format!("note: {note}")));
            if let Some(problem) = &config.problem {
                page.line([Tone::Bad.of("✗ would stall  "), problem.into()]);
            }
            config.groups.iter().for_each(|grouped| group(page, grouped));
            if !config.updates.is_empty() {
                page.text(Tone::Faint, "A round of patching would find this, by the package index that each node has now:");
                config.updates.iter().for_each(|it| updates::render_group(page, it, &[]));
            }
            config.warnings.iter().for_each(|warning| page.warning(warning));
        });
    }
    page.gap();
    page.line([Tone::Strong.of("Plan: "), totals(outcome).into()]);
    page
}

fn group(page: &mut Page, Group { nodes, answer }: &Group) {
    let (tone, mark, words) = match answer.result {
        Effect::Fails => (Tone::Bad, "✗ ", "would fail"),
        Effect::Changes => (Tone::Busy, "► ", "would change"),
        Effect::Drifts => (Tone::Busy, "! ", "no change, but has findings"),
        Effect::Leaves => (Tone::Busy, "► ", "no longer selected"),
        Effect::Unchanged => (Tone::Good, "✔ ", "no change"),
        Effect::NoAnswer => (Tone::Bad, "? ", "no answer"),
    };
    page.heading(tone.of(mark), some_of(nodes), tone.of(words));
    page.nest("  ", |page| {
        page.text(Tone::Plain, answer.message.as_deref().unwrap_or_default());
        changes(page, &answer.changes);
        page.skipped(&answer.skipped);
        if answer.truncated {
            page.warning("the node's status is full, so there may be more than this; plan fewer configs or resources at once");
        }
    });
}

pub fn changes(page: &mut Page, changes: &[PlannedChange]) {
    let width = changes.iter().map(|it| it.resource.chars().count()).max().unwrap_or_default();
    for change in changes {
        let PlannedChange { resource, action, disruption, diff, found, wanted, output, .. } =
            change;
        let (tone, mark) = match change.verb() {
            _ if action == Assertion::FAILS => (Tone::Bad, "! "),
            PlannedChange::CREATE | PlannedChange::INSTALL => (Tone::Good, "+ "),
            PlannedChange::REMOVE | PlannedChange::REVERT => (Tone::Bad, "- "),
            PlannedChange::FAIL => (Tone::Bad, "! "),
            PlannedChange::UNKNOWN => (Tone::Busy, "? "),
            _ => (Tone::Busy, "~ "),
        };
        let cost = match disruption {
            Some(Disruption::Drain) => " [drain]",
            Some(Disruption::Reboot) => " [drain, reboot]",
            None => "",
        };
        let words = change.words();
        let is_plain = PLAIN_ACTIONS.contains(&action.as_str());
        let values = if is_plain { None } else { found.as_ref().zip(wanted.as_ref()) };
        let to = if action == Assertion::FAILS { "; wanted" } else { " →" };
        let values = values.map(|(found, wanted)| format!("   {found}{to} {wanted}"));
        let width = width.min(60);
        page.line([
            tone.of(mark),
            format!("{resource:width$}   {words}").into(),
            Tone::Bad.of(cost),
            Tone::Faint.of(values.unwrap_or_default()),
        ]);
        page.output(output.as_deref(), OUTPUT_LINES);
        // `str::lines` would hide a carriage return, which may be the only change.
        for line in diff.iter().flat_map(|diff| diff.split_terminator('\n')) {
            let tone = match line.chars().next() {
                Some('+') => Tone::Good,
                Some('-') => Tone::Bad,
                _ => Tone::Faint,
            };
            page.line(["    ".into(), tone.of(line)]);
        }
    }
}

fn totals(outcome: &Outcome) -> String {
    let nodes = |wanted: &dyn Fn(&NodePlan) -> bool| {
        let groups = outcome.configs.iter().flat_map(|config| &config.groups);
        let groups = groups.filter(|group| wanted(&group.answer));
        BTreeSet::from_iter(groups.flat_map(|group| &group.nodes)).len()
    };
    let needing = |least| nodes(&|it| it.changes.iter().any(|it| it.disruption >= Some(least)));
    let findings = [PlannedChange::FAIL, Assertion::FAILS];
    let is_change = |change: &PlannedChange| !findings.contains(&change.action.as_str());
    let changing = nodes(&|it| it.result == Effect::Changes || it.changes.iter().any(is_change));
    let stalling = outcome.configs.iter().filter(|config| config.problem.is_some()).count();
    let rest = [
        (needing(Disruption::Drain), "to drain"),
        (needing(Disruption::Reboot), "to reboot"),
        (nodes(&|it| it.result == Effect::Leaves), "no longer selected"),
        (nodes(&|it| it.changes.iter().any(|it| it.action == Assertion::FAILS)), "with findings"),
        (nodes(&|it| it.result == Effect::Fails), "would fail"),
        (nodes(&|it| it.result == Effect::NoAnswer), "did not answer"),
        (nodes(&|it| it.truncated), "may have more"),
        (stalling, "of the configs would stall"),
    ];
    let rest = rest.iter().filter(|it| it.0 > 0).map(|(number, what)| format!(", {number} {what}"));
    let (total, rest) = (count(nodes(&|_| true), "node"), String::from_iter(rest));
    format!("{changing} of {total} to change{rest}.")
}
