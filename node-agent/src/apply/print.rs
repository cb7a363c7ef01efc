//! Prints the result of `apply` as text or JSON.

use std::{
    collections::VecDeque,
    io::{self, Write},
};

use hostconfig_crds::{
    conditions::{DRIFTED, READY, is_true},
    host_state::{ConfigReport, Repair, Retained},
    reason::Reason,
};
use hostconfig_text::printable;
use serde::Serialize;

use super::arguments::{Arguments, Format};
use crate::{model::protocol::Report, plan::Changed};

#[derive(Serialize)]
struct Output<'a> {
    configs: &'a [ConfigReport],
    changes: &'a VecDeque<Changed>,
    repairs: &'a [Repair],
    retained: &'a [Retained],
    /// A problem that stops every config.
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<Stop>,
}

#[derive(Serialize)]
struct Stop {
    reason: Reason,
    message: String,
}

pub fn print(
    arguments: &Arguments,
    report: &Report,
    changes: &VecDeque<Changed>,
) -> io::Result<()> {
    let mut out = io::BufWriter::new(io::stdout().lock());
    if arguments.output == Format::Json {
        let Report { configs, repairs, retained, problem, .. } = report;
        let error = problem.as_ref().map(|it| Stop { reason: it.reason, message: it.to_string() });
        serde_json::to_writer(&mut out, &Output { configs, changes, repairs, retained, error })?;
        writeln!(out)?;
        return out.flush();
    }
    for config in &report.configs {
        let mut lines = Vec::new();
        let changed =
            changes.iter().filter(|change| change.config == config.name && !arguments.watch);
        lines.extend(changed.map(|change| format!("{}: {}", change.resource, change.action)));
        for change in &config.plan {
            lines.push(format!("{}: {}", change.resource, change.words()));
            let values = change.found.iter().zip(&change.wanted);
            for (found, wanted) in values {
                lines.extend([format!("  found:  {found}"), format!("  wanted: {wanted}")]);
            }
            lines.extend(quoted(change.output.as_ref()));
        }
        lines.extend(config.skipped.iter().map(|it| format!("{it}: skipped")));
        for resource in &config.resources {
            lines.push(format!("{}: {}: {}", resource.resource, resource.reason, resource.message));
            lines.extend(quoted(resource.output.as_ref()));
        }
        for left in report.retained.iter().filter(|left| left.config == config.name) {
            let line = |why| format!("{}: not reverted: {why}", left.resource);
            lines.extend(left.message.as_ref().map(line));
        }
        let has_no_details = config.resources.iter().all(|it| it.ready) && config.plan.is_empty();
        let headline = match config.condition(READY) {
            Some(ready) if has_no_details => format!(", {}: {}", ready.reason, ready.message),
            _ => String::new(),
        };
        let phase = if is_true(&config.conditions, DRIFTED) && is_true(&config.conditions, READY) {
            "Drifted".to_owned()
        } else {
            format!("{:?}", config.phase)
        };
        writeln!(out, "{}: {phase}{headline}", config.name)?;
        lines.iter().try_for_each(|line| writeln!(out, "  {}", printable(line)))?;
    }
    out.flush()
}

fn quoted(output: Option<&String>) -> impl Iterator<Item = String> {
    output.into_iter().flat_map(|output| output.lines()).map(|line| format!("  | {line}"))
}
