//! Masks secrets in text from the host, before the text is cut and goes to a status or a log.
//!
//! Messages are masked as they enter the planner. A command's output is only masked when it is shown,
//! because output that is withheld is kept on the host as it was.

use hostconfig_text::{Redactor, head, last_lines, printable};

use crate::{
    kinds::{Change, Difference, Outcome, Verdict},
    model::{Problem, State, Unhealthy},
    plan::input::{CheckedItem, Done},
};

pub const OUTPUT_BYTES: usize = 1024;
/// How much of a text is searched for secrets. The rest is never shown.
const SEARCHED_BYTES: usize = 16 << 10;
/// The limit on the message of a failed scan. Its output has the same limit.
const SCAN_BYTES: usize = 400;

pub fn mask_answer(redactor: &Redactor, done: &mut Done) {
    let (mut problems, mut texts) = (Vec::new(), Vec::new());
    match done {
        Done::Rendered(result) => problems.extend(result.as_mut().err()),
        Done::NetworkRestored(result) => problems.extend(result.as_mut().err()),
        Done::ComponentsRead(reading) => {
            problems.extend(reading.values_mut().filter_map(|it| match &mut it.state {
                State::Stopped(problem) | State::Failed(problem) => Some(problem),
                _ => None,
            }))
        }
        Done::Asserted(result)
        | Done::Armed(result, _)
        | Done::DaemonReloaded(result)
        | Done::Rebooted(result)
        | Done::HookRan(result)
        | Done::Disarmed(result) => problems.extend(result.as_mut().err()),
        Done::Health(Err(Unhealthy::Broken(it) | Unhealthy::Unreported(it))) => problems.push(it),
        Done::Checked(checked) => {
            texts.extend(&mut checked.package_lock_holder);
            checked.items.iter_mut().for_each(|item| collect(item, &mut problems, &mut texts));
        }
        Done::Staged(all) => problems.extend(all.iter_mut().filter_map(|it| it.as_mut().err())),
        Done::Committed(outcomes) => {
            for outcome in outcomes {
                if let Err(problem) | Ok(Outcome::Untouched(problem)) = outcome {
                    problems.push(problem);
                }
            }
        }
        // A scan's failures are masked by `scan_failure`, and a diagnosis is only output.
        Done::Scanned(scanned) => texts.extend(&mut scanned.report.reboot),
        Done::JobsPolled { .. }
        | Done::FoundCriticalUnits(_)
        | Done::Diagnosed(_)
        | Done::NetworkSaved
        | Done::Health(Ok(())) => {}
    }
    for Problem { cause, advice, .. } in problems {
        texts.extend([cause, advice]);
    }
    texts.into_iter().for_each(|text| *text = mask(redactor, text));
}

fn collect<'a>(
    item: &'a mut CheckedItem,
    problems: &mut Vec<&'a mut Problem>,
    texts: &mut Vec<&'a mut String>,
) {
    texts.extend(&mut item.diff);
    problems.extend(&mut item.objection);
    match &mut item.verdict {
        None => {}
        Some(Ok(Verdict::Converged(remark))) => problems.extend(remark),
        Some(Ok(Verdict::Waiting(problem)) | Err(problem)) => problems.push(problem),
        Some(Ok(Verdict::Change(Change { summary, difference, caveat, .. }))) => {
            let Difference { found, wanted, .. } = difference;
            // A summary of one word is one of our fixed verbs. Users' scripts read those, so they are not masked.
            let summary = summary.contains(' ').then_some(summary);
            texts.extend(summary.into_iter().chain(caveat).chain(found).chain(wanted));
        }
    }
}

/// Gives the problem as one line, followed by the end of its output.
pub fn scan_failure(redactor: &Redactor, problem: &Problem) -> String {
    let message = mask(redactor, &problem.to_string()).replace('\n', " ");
    let output = output_end(redactor, problem.output.as_deref().unwrap_or_default(), SCAN_BYTES);
    format!("{}\n{output}", printable(&head(&message, SCAN_BYTES))).trim_end().to_owned()
}

/// Describes a failed hook on one line, with the end of its output.
pub fn hook_failure(redactor: &Redactor, problem: &Problem) -> String {
    let output = output_end(redactor, problem.output.as_deref().unwrap_or_default(), 400);
    let lines = Vec::from_iter(output.lines());
    let end = if lines.is_empty() { String::new() } else { format!(": {}", lines.join(" | ")) };
    printable(&head(&problem.cause, 256)).to_string() + &end
}

pub fn shown_output(redactor: &Redactor, output: &str) -> String {
    output_end(redactor, output, OUTPUT_BYTES)
}

pub fn output_end(redactor: &Redactor, output: &str, limit: usize) -> String {
    last_lines(&printable(&redactor.redact_end(output, SEARCHED_BYTES)), limit).to_owned()
}

pub fn mask(redactor: &Redactor, text: &str) -> String {
    redactor.redact_start(text, SEARCHED_BYTES)
}
