//! `audit` as CSV: a row for each finding on each node, and for each node that has not answered in full.

use hostconfig_text::printable;

use super::{
    results::{Audit, Finding},
    view::By,
};

const COLUMNS: [&str; 9] =
    ["config", "rule", "node", "result", "resource", "found", "wanted", "since", "output"];
/// The characters that start a formula in a spreadsheet. Some spreadsheets accept the full-width forms too.
const FORMULA_STARTS: [char; 8] = ['=', '+', '-', '@', '＝', '＋', '－', '＠'];

pub fn csv(audits: &[Audit], by: By) -> String {
    let mut writer = csv::Writer::from_writer(Vec::new());
    let mut write = |row: [&str; 9]| {
        writer.write_record(row.map(escape_cell)).expect("the rows are alike, and go to memory")
    };
    write(COLUMNS);
    for audit @ Audit { config, rules, results, .. } in audits {
        let mut findings = Vec::from_iter(
            results.iter().flat_map(|(node, it)| it.findings.iter().map(move |it| (node, it))),
        );
        if by == By::Rule {
            findings.sort_by_cached_key(|(_, (it, _))| {
                rules.iter().position(|rule| rule.name == it.rule)
            });
        }
        for (node, (it, since)) in findings {
            let since = since.map(|time| time.to_string()).unwrap_or_default();
            let Finding { rule, resource, found, wanted, output } = it;
            let output = output.as_deref().unwrap_or_default();
            write([config, rule, node, "fail", resource, found, wanted, &since, output]);
        }
        for (node, gap) in audit.gaps() {
            write([config, "", node, "unknown", "", gap, "", "", ""]);
        }
    }
    String::from_utf8_lossy(&writer.into_inner().unwrap_or_default()).into_owned()
}

/// Puts the cell on one line and makes sure that it is no formula, even if it is split at semicolons or tabs.
fn escape_cell(cell: &str) -> String {
    let line = printable(cell).replace('\n', " | ");
    let guarded = |part: &str| {
        let start = part.trim_start_matches(|c: char| c.is_whitespace() || c == '"');
        if start.starts_with(FORMULA_STARTS) { format!("'{part}") } else { part.to_owned() }
    };
    line.split_inclusive([';', '\t']).map(guarded).collect()
}
