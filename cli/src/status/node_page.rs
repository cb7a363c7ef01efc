//! The extra output of `status --node`: facts about the node, its repairs, and what configs have left on it.

use jiff::Timestamp;

use super::view::NodeView;
use crate::page::{Page, Span, Tone, relative};

pub fn node_facts(page: &mut Page, node: &NodeView, now: Timestamp) {
    let state = if node.ready { "Ready" } else { "NotReady" };
    let cordon = if node.cordoned { ", cordoned" } else { "" };
    let version = node.agent_version.as_deref().unwrap_or("has never reported");
    let pod = node.agent_pod.as_ref().map(|pod| format!(", pod {pod}")).unwrap_or_default();
    let drain = node.drain.as_ref().map(|drain| {
        let stage = if drain.granted { "drained" } else { "evicting pods" };
        format!("{stage}, began {}", relative(drain.started_at.0, now))
    });
    let facts = [
        ("Node:", Some(format!("{} ({state}{cordon})", node.name).into())),
        ("Agent:", Some(format!("{version}{pod}").into())),
        ("Fault:", node.agent_fault.as_ref().map(|fault| Tone::Bad.of(fault))),
        ("Paused:", (!node.paused.is_empty()).then(|| Tone::Busy.of(node.paused.join(", ")))),
        ("Drain:", drain.map(|drain| Tone::Busy.of(drain))),
    ];
    let row = |(name, value): (&str, Option<Span>)| Some(vec![Tone::Strong.of(name), value?]);
    page.table(facts.into_iter().filter_map(row).collect());
}

pub fn history(page: &mut Page, node: &NodeView, now: Timestamp) {
    let repairs = node.repairs.iter().map(|it| {
        [&relative(it.time.0, now), &it.config, &it.resource, &it.action].map(Span::from).to_vec()
    });
    let retained = node.retained.iter().map(|it| {
        [&it.config, &it.resource, it.message.as_deref().unwrap_or("")].map(Span::from).to_vec()
    });
    let lists = [("Repairs:", Vec::from_iter(repairs)), ("Left on the host:", retained.collect())];
    for (title, rows) in lists.into_iter().filter(|(_, rows)| !rows.is_empty()) {
        page.gap();
        page.text(Tone::Strong, title);
        page.nest("  ", |page| page.table(rows));
    }
    if node.omitted > 0 {
        page.gap();
        let omitted = node.omitted;
        page.warning(&format!("the node left {omitted} entries out to keep its status small"));
    }
}
