//! Renders `updates` as text.

use hostconfig_crds::updates::{Scope, Update};
use hostconfig_text::count;

use super::view::{ConfigView, Group, View};
use crate::page::{Page, Span, Tone, header, relative, some_of};

/// The most packages that are shown for one group, unless the user named the packages.
const ROWS: usize = 20;

pub fn page(view: &View) -> Page {
    let mut page = Page::default();
    for config in &view.configs {
        page.gap();
        let (name, rounds) = (&config.name, rounds(config, view));
        page.line([Tone::Strong.of(name), Tone::Faint.of(format!("  {rounds}"))]);
        page.nest("  ", |page| {
            config.groups.iter().for_each(|it| group(page, it, &view.packages));
            if !config.unknown.is_empty() {
                let nodes = some_of(&config.unknown);
                let words =
                    format!("{nodes}: no answer yet; see: kubectl hostconfig status {name}");
                page.line([Tone::Busy.of("? "), words.into()]);
            }
        });
    }
    page
}

fn rounds(config: &ConfigView, view: &View) -> String {
    let scope = if config.scope == Scope::Security { "security updates" } else { "all updates" };
    let scanned = config.scanned_at.map_or("not scanned yet".to_owned(), |time| {
        format!("scanned {}", relative(time, view.now))
    });
    let next = match config.next_round {
        Some(time) if time <= view.now => "a round is due".to_owned(),
        Some(time) if time.as_second() <= view.now.as_second() => "a round is due".to_owned(),
        Some(time) => format!("next round {}", relative(time, view.now)),
        None => "rounds on request".to_owned(),
    };
    format!("{scope}; {scanned}; {next}")
}

/// `named` has the packages that the user has asked about.
pub fn group(page: &mut Page, Group { nodes, answer }: &Group, named: &[String]) {
    let passed_over = answer.packages.iter().filter(|it| it.passed_over.is_some()).count();
    let pending = answer.packages.len() - passed_over;
    let is_lacking = !named.is_empty() && !answer.packages.is_empty();
    let mark = match (&answer.problem, &answer.reboot) {
        (Some(_), _) => Tone::Busy.of("? "),
        (_, reboot)
            if pending > 0 || is_lacking || reboot.is_some() || !answer.stale.is_empty() =>
        {
            Tone::Busy.of("◎ ")
        }
        _ => Tone::Good.of("✔ "),
    };
    let summary = match (pending, passed_over) {
        (0, 0) if named.is_empty() => "nothing pending".to_owned(),
        (0, 0) => format!("no update pending for {}", named.join(", ")),
        (_, 0) => format!("{} pending", count(pending, "update")),
        _ => format!("{} pending, {passed_over} passed over", count(pending, "update")),
    };
    let names = if is_lacking { nodes.join(", ") } else { some_of(nodes) };
    page.line([mark, format!("{names} ({}): {summary}", answer.platform).into()]);
    page.nest("  ", |page| {
        if let Some(why) = &answer.reboot {
            page.text(Tone::Busy, &format!("needs a reboot: {why}"));
        }
        if !answer.stale.is_empty() {
            page.text(
                Tone::Busy,
                &format!("still using replaced files: {}", answer.stale.join(", ")),
            );
        }
        if let Some(why) = &answer.problem {
            page.text(Tone::Busy, &format!("there may be more: {why}"));
        }
        // Updates that are passed over come first, because no round will install them.
        let mut shown = Vec::from_iter(&answer.packages);
        shown.sort_by_key(|it| it.passed_over.is_none());
        let more = shown.split_off(if is_lacking { shown.len() } else { shown.len().min(ROWS) });
        if !shown.is_empty() {
            let titles = header(&["PACKAGE", "INSTALLED", "AVAILABLE", "PASSED OVER"]);
            page.table([titles].into_iter().chain(shown.into_iter().map(row)).collect());
        }
        if !more.is_empty() {
            page.text(Tone::Faint, &format!("and {} more; --output json has all", more.len()));
        }
    });
}

fn row(update: &Update) -> Vec<Span> {
    let installed = update.installed.as_deref().unwrap_or("-");
    [update.name.as_str(), installed, &update.available, update.passed_over.map_or("", Into::into)]
        .map(Span::from)
        .into()
}
