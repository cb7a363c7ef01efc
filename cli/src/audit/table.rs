//! `audit` as CSV: a row for each finding on each node, and for each node that has not answered in full.

use hostconfig_text::printable;

use super::{answers::Audit, view::By};

const COLUMNS: [&str; 9] =
    ["config", "rule", "node", "result", "resource", "found", "wanted", "since", "output"];
/// With their full-width forms, which some spreadsheets take alike.
const FORMULA_STARTS: [char; 8] = ['=', '+', '-', '@', '＝', '＋', '－', '＠'];

pub fn csv(audits: &[Audit], by: By) -> String {
    let mut writer = csv::Writer::from_writer(Vec::new());
    let mut write = |row: [&str; 9]| {
        writer.write_record(row.map(inert)).expect("the rows are alike, and go to memory")
    };
    write(COLUMNS);
    for Audit { config, rules, answers, .. } in audits {
        let mut findings = Vec::from_iter(
            answers.iter().flat_map(|(node, it)| it.findings.iter().map(move |it| (node, it))),
        );
        if by == By::Rule {
            findings.sort_by_cached_key(|(_, (it, _))| {
                rules.iter().position(|rule| rule.name == it.rule)
            });
        }
        for (node, (it, since)) in findings {
            let (since, output) = (
                since.map(|time| time.to_string()).unwrap_or_default(),
                it.output.as_deref().unwrap_or_default(),
            );
            write([
                config,
                &it.rule,
                node,
                "fail",
                &it.resource,
                &it.found,
                &it.wanted,
                &since,
                output,
            ]);
        }
        for (node, gap) in answers.iter().filter_map(|(node, it)| Some((node, it.gap.as_ref()?))) {
            write([config, "", node, "unknown", "", gap, "", "", ""]);
        }
    }
    String::from_utf8_lossy(&writer.into_inner().unwrap_or_default()).into_owned()
}

/// On one line, and no formula, even to a spreadsheet that splits at semicolons or tabs.
fn inert(cell: &str) -> String {
    let line = printable(cell).replace('\n', " | ");
    let guarded = |part: &str| match part
        .trim_start_matches(|c: char| c.is_whitespace() || c == '"')
        .starts_with(FORMULA_STARTS)
    {
        true => format!("'{part}"),
        false => part.to_owned(),
    };
    line.split_inclusive([';', '\t']).map(guarded).collect()
}
