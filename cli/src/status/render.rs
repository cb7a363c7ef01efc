//! Renders `status` as text: a table, then each problem with what to do about it.

use std::collections::BTreeMap;

use hostconfig_crds::{host_config::Mode, host_state::ResourceReport, one_off, reason::Reason};
use hostconfig_text::count;
use jiff::Timestamp;

use super::{
    node_page::{history, node_facts},
    node_status::{NodeStatus, State},
    table::table,
    tree,
    view::{ConfigState, ConfigView, View},
};
use crate::{
    page::{Page, Tone, relative, some_of},
    plan,
};

/// How much of each config is shown when no config or node is named.
const BRIEF: Detail = Detail { groups: 3, resources: 10, output_lines: 5 };
const FULL: Detail = Detail { groups: usize::MAX, resources: usize::MAX, output_lines: usize::MAX };

#[derive(Clone, Copy)]
struct Detail {
    groups: usize,
    resources: usize,
    output_lines: usize,
}

pub fn page(view: &View) -> Page {
    let mut page = Page::default();
    view.warnings.iter().for_each(|warning| page.warning(warning));
    page.gap();
    if let Some(node) = &view.node {
        node_facts(&mut page, node, view.now);
        page.gap();
    }
    table(&mut page, view);
    for config in &view.configs {
        let has_lists = |it: &NodeStatus| !it.resources.is_empty() || !it.plan.is_empty();
        let noteworthy = |it: &NodeStatus| it.state != State::Ready || it.drifted || has_lists(it);
        let unready = config.state != ConfigState::Ready && view.node.is_none();
        let has_news = config.next_step.is_some() || config.nodes.iter().any(noteworthy);
        if view.focused || unready || has_news {
            page.gap();
            details(&mut page, view, config);
        }
    }
    if let Some(node) = &view.node {
        history(&mut page, node, view.now);
    }
    page
}

fn details(page: &mut Page, view: &View, config: &ConfigView) {
    let detail = if view.focused || view.node.is_some() { FULL } else { BRIEF };
    let tags = [(config.mode == Mode::Audit, " (Audit)"), (config.deleting, " (being deleted)")];
    let tags = String::from_iter(tags.iter().filter(|tag| tag.0).map(|tag| tag.1));
    let summary = config.headline.as_ref().unwrap_or(&config.message);
    page.line([Tone::Strong.of(&config.name), tags.into(), ": ".into(), summary.into()]);
    page.nest("  ", |page| {
        next_step(page, config.next_step.as_deref());
        if view.focused
            && let Some(update) = &config.update_revision
        {
            let old = config.current_revision.as_ref().filter(|current| *current != update);
            let old = old.map(|old| format!(", replacing {old}")).unwrap_or_default();
            page.text(Tone::Faint, &format!("revision {update}{old}"));
        }
        let mut groups = BTreeMap::<_, Vec<&NodeStatus>>::new();
        config.nodes.iter().for_each(|it| groups.entry(it.group_key()).or_default().push(it));
        for grouped in groups.values().take(detail.groups) {
            group(page, grouped, detail, view.now);
        }
        let more: usize = groups.values().skip(detail.groups).map(Vec::len).sum();
        if more > 0 {
            let (more, name) = (count(more, "more node"), &config.name);
            page.text(Tone::Faint, &format!("{more}: kubectl hostconfig status {name}"));
        }
    });
}

fn group(page: &mut Page, grouped: &[&NodeStatus], detail: Detail, now: Timestamp) {
    let first = grouped[0];
    let (tone, mark) = first.style();
    let reason = if first.has_only_drifted() { Reason::DriftFound.as_str() } else { &first.reason };
    let names = some_of(&Vec::from_iter(grouped.iter().map(|it| &it.node)));
    page.heading(tone.of(mark), names, tone.of(reason));
    page.nest("  ", |page| {
        // If the node's reason is that of its first unready resource, the resource's own message says the same.
        let at_fault = first.resources.iter().find(|it| !it.ready);
        if first.state != State::Ready && at_fault.is_none_or(|it| it.reason != first.reason) {
            page.text(Tone::Plain, &first.message);
        }
        resources(page, &first.resources, detail, now);
        if !first.plan.is_empty() {
            page.text(Tone::Plain, if first.drifted { "findings:" } else { "to do:" });
            let shown = &first.plan[..first.plan.len().min(detail.resources)];
            page.nest("  ", |page| plan::render_changes(page, shown));
            more(page, first.plan.len() - shown.len());
        }
        if first.omitted > 0 && !(first.resources.is_empty() && first.plan.is_empty()) {
            let message =
                format!("{} left {} entries out of its status", first.node, first.omitted);
            page.text(Tone::Faint, &message);
        }
        next_step(page, first.next_step.as_deref());
    });
}

/// Lists each resource that is not Ready, with the resources that it blocks beneath it.
fn resources(page: &mut Page, all: &[ResourceReport], detail: Detail, now: Timestamp) {
    // A service's own steps share its name, and one of them may wait for another.
    let is_own_step = |it: &&ResourceReport| it.blocked_by.as_ref() == Some(&it.resource);
    let all = Vec::from_iter(all.iter().filter(|it| !is_own_step(it)));
    let position = |name: &String| all.iter().position(|it| it.resource == *name);
    let parents: Vec<_> = all.iter().map(|it| it.blocked_by.as_ref().and_then(position)).collect();
    for (branches, at) in tree::rows(&parents).into_iter().take(detail.resources) {
        let report = all[at];
        if !branches.is_empty() {
            page.line([Tone::Faint.of(branches + "blocks "), (&report.resource).into()]);
            continue;
        }
        let attempts = (report.attempts > 0).then(|| format!(", attempt {}", report.attempts));
        let retry = report.next_retry.as_ref();
        let retry = retry.map(|time| match time.0.as_second() > now.as_second() {
            true => format!(", next retry {}", relative(time.0, now)),
            false => ", retrying now".to_owned(),
        });
        let facts = String::from_iter([attempts, retry].into_iter().flatten());
        let facts = Tone::Faint.of(format!(" ({}{facts})", report.reason));
        page.line([(&report.resource).into(), facts]);
        page.nest("  ", |page| page.text(Tone::Plain, &report.message));
        let output = report.output.as_deref().filter(|it| !one_off::is_sealed(it));
        page.output(output, detail.output_lines);
    }
    more(page, all.len().saturating_sub(detail.resources));
}

fn more(page: &mut Page, hidden: usize) {
    if hidden > 0 {
        page.text(Tone::Faint, &format!("and {hidden} more; name the config to see all"));
    }
}

fn next_step(page: &mut Page, step: Option<&str>) {
    if let Some(step) = step {
        page.line([Tone::Strong.of("Next: "), step.into()]);
    }
}
