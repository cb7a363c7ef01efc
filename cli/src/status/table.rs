//! The table at the top of `status`.

use std::fmt::Debug;

use super::{
    node_status::State,
    tree,
    view::{ConfigView, View},
};
use crate::page::{Page, Span, Tone, header};

fn state_name(state: impl Debug, has_only_drifted: bool) -> String {
    if has_only_drifted { "Drifted".to_owned() } else { format!("{state:?}") }
}

/// Adds the table of configs, with each config under its first dependency.
pub fn table(page: &mut Page, view: &View) {
    let related = if view.node.is_none() { &view.related[..] } else { &[] };
    let configs: Vec<&ConfigView> = view.configs.iter().chain(related).collect();
    if configs.is_empty() {
        let message = match view.node {
            Some(_) => "No config selects it.",
            None => "No HostConfigs found.",
        };
        return page.text(Tone::Plain, message);
    }
    let position = |name: &String| configs.iter().position(|config| config.name == *name);
    let parents: Vec<_> =
        configs.iter().map(|it| it.depends_on.iter().find_map(position)).collect();
    let third = if view.node.is_some() { "REVISION" } else { "NODES" };
    let mut rows = vec![header(&["NAME", "STATE", third, "REASON"])];
    if configs.iter().any(|config| !config.depends_on.is_empty()) {
        rows[0].extend(header(&["DEPENDS ON"]));
    }
    for (branches, at) in tree::rows(&parents) {
        let config = configs[at];
        let cells: [Span; 3] = match (&view.node, config.nodes.first()) {
            (Some(_), Some(here)) => [
                here.style().0.of(state_name(here.state, here.has_only_drifted())),
                here.revision.as_deref().unwrap_or("<none>").into(),
                (&here.reason).into(),
            ],
            (Some(_), None) => [Tone::Faint.of("Unselected"), "<none>".into(), "".into()],
            (None, _) => [
                config.style().0.of(state_name(config.state, config.has_only_drifted())),
                node_count(config).into(),
                (&config.reason).into(),
            ],
        };
        let name = format!("{branches}{}", config.name).into();
        rows.push(
            [name].into_iter().chain(cells).chain([config.depends_on.join(", ").into()]).collect(),
        );
    }
    page.table(rows);
}

fn node_count(config: &ConfigView) -> String {
    let unknown = config.nodes.iter().filter(|it| it.state == State::Unknown).count();
    let unknown = unknown.max(config.counts.unknown as usize);
    let remarks = [(unknown, "unknown"), (config.counts.drifted as usize, "drifted")];
    let remarks =
        remarks.iter().filter(|it| it.0 > 0).map(|(count, what)| format!(", {count} {what}"));
    config.counts.summary() + &String::from_iter(remarks)
}
