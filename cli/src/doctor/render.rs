//! A diagnosis as text. Nodes that are alike share a line.

use std::collections::BTreeMap;

use super::{
    diagnosis::Diagnosis,
    finding::{Finding, Level},
    nodes::NodeReport,
};
use crate::page::{Page, Span, Tone, header, some_of};

pub fn page(diagnosis: &Diagnosis) -> Page {
    let mut page = Page::default();
    let line = |it: &Finding| vec![mark(it.level, it.check), it.message.as_str().into()];
    page.table(diagnosis.install.iter().map(line).collect());

    let mut rows = BTreeMap::<[&str; 6], Vec<&str>>::new();
    let mut findings = BTreeMap::<&Finding, Vec<&str>>::new();
    for node in &diagnosis.nodes {
        rows.entry(cells(node)).or_default().push(&node.name);
        node.findings.iter().for_each(|it| findings.entry(it).or_default().push(&node.name));
    }
    let rows = rows.iter().map(|(cells, nodes)| {
        std::iter::once(some_of(nodes).into()).chain(cells.map(Span::from)).collect()
    });
    let titles = header(&["NODES", "OS", "ARCH", "PACKAGES", "SYSTEMD", "/ETC", "SECURITY"]);
    page.gap();
    page.table(std::iter::once(titles).chain(rows).collect());
    page.gap();
    for (finding, nodes) in findings {
        page.line([mark(finding.level, &some_of(&nodes)), ": ".into(), (&finding.message).into()]);
    }
    page.gap();
    let advice = "Not all is well; see each ✗ and ? above.";
    page.text(Tone::Strong, if diagnosis.healthy { "All is well." } else { advice });
    page
}

fn mark(level: Level, subject: &str) -> Span {
    let (tone, mark) = match level {
        Level::Problem => (Tone::Bad, '✗'),
        Level::Unknown => (Tone::Busy, '?'),
        Level::Note => (Tone::Faint, '·'),
        Level::Ok => (Tone::Good, '✔'),
    };
    tone.of(format!("{mark} {subject}"))
}

fn cells(node: &NodeReport) -> [&str; 6] {
    let Some(platform) = &node.platform else { return ["?"; 6] };
    let etc = match (platform.etc_writable, platform.etc_lasts) {
        (false, _) => "read-only",
        (true, false) => "in memory",
        (true, true) => "lasts",
    };
    let [packages, systemd, security] =
        [&platform.package_manager, &platform.systemd, &platform.security]
            .map(|it| it.as_deref().unwrap_or("none"));
    [&platform.os, &platform.arch, packages, systemd, etc, security]
}
