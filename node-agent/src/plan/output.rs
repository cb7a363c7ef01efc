//! The one gate for text from the host, before it is cut and goes to a status or a log.
//!
//! [`redact_answer`] masks the messages of all finished work as they enter the planner. A command's
//! output stays whole until [`shown_output`] masks it, because the output of a resource that a Secret
//! feeds is not shown at all, and is kept on the host as it was.

use std::{path::Path, rc::Rc};

use hostconfig_crds::reference::{Kind, ResourceId};
use hostconfig_text::{Redactor, head, printable, tail};

use super::{
    config::Config,
    effect::Effect,
    input::{CheckedItem, Done},
    resource::ResourceState,
    state::{State, Step},
};
use crate::{
    kinds::{Change, Difference, Outcome, Scanned, Verdict},
    model::{
        critical::Unhealthy,
        places::{
            UNIT_DIRECTORIES, is_within, short_name, template_of, unit_name, withheld_output,
        },
    },
};

pub const OUTPUT_BYTES: usize = 1024;
/// How much of a text is searched for secrets. The rest is never shown.
const SEARCHED_BYTES: usize = 16 << 10;
/// For the message of a failed scan, and again for its output.
const SCAN_BYTES: usize = 400;
const WITHHELD: &str = "Its output is withheld, as a Secret feeds it";
/// A distribution's unit takes its environment from the file of its own name in one of these.
const ENVIRONMENT_DIRECTORIES: [&str; 2] = ["/etc/default", "/etc/sysconfig"];

impl State {
    pub fn use_redactor(&mut self, redactor: Rc<Redactor>) {
        self.redactor = redactor;
    }
}

pub fn redact_answer(state: &State, done: &mut Done) {
    let mut texts: Vec<&mut String> = Vec::new();
    match done {
        Done::Rendered(Err(problem))
        | Done::Health(Err(Unhealthy::Broken(problem) | Unhealthy::Unreported(problem)))
        | Done::Asserted(Err(problem))
        | Done::DaemonReloaded(Err(problem))
        | Done::Rebooted(Err(problem))
        | Done::Armed(Err(problem))
        | Done::Disarmed(Err(problem)) => texts.push(&mut problem.cause),
        Done::Checked(checked) => {
            texts.extend(&mut checked.package_lock_holder);
            checked.items.iter_mut().for_each(|item| add_texts(item, &mut texts));
        }
        Done::Staged(results) => {
            texts.extend(results.iter_mut().filter_map(|it| Some(&mut it.as_mut().err()?.cause)))
        }
        Done::Committed(outcomes) => {
            for outcome in outcomes {
                if let Err(problem) | Ok(Outcome::Untouched(problem)) = outcome {
                    texts.push(&mut problem.cause);
                }
            }
        }
        Done::Scanned(Scanned { report, refreshed }) => {
            let refresh_failure = refreshed.as_mut().and_then(|it| it.as_mut().err());
            for failure in report.problem.iter_mut().chain(refresh_failure) {
                *failure = scan_failure(state, failure);
            }
            texts.extend(&mut report.reboot);
        }
        Done::Surveyed { .. }
        | Done::LearnedCritical(_)
        | Done::Diagnosed(_)
        | Done::Rendered(Ok(_))
        | Done::Health(Ok(()))
        | Done::Asserted(Ok(()))
        | Done::DaemonReloaded(Ok(()))
        | Done::Rebooted(Ok(()))
        | Done::Armed(Ok(_))
        | Done::Disarmed(Ok(())) => {}
    }
    texts.into_iter().for_each(|text| *text = masked(state, text));
}

fn add_texts<'a>(item: &'a mut CheckedItem, texts: &mut Vec<&'a mut String>) {
    texts.extend(&mut item.diff);
    texts.extend(item.objection.as_mut().map(|it| &mut it.cause));
    match &mut item.verdict {
        None | Some(Ok(Verdict::Converged(None))) => {}
        Some(Ok(Verdict::Converged(Some(problem)) | Verdict::Waiting(problem)) | Err(problem)) => {
            texts.push(&mut problem.cause)
        }
        Some(Ok(Verdict::Change(Change { summary, difference, caveat, .. }))) => {
            let Difference { found, wanted, .. } = difference;
            // A single word is one of our own verbs, which scripts read in the JSON.
            let summary = summary.contains(' ').then_some(summary);
            texts.extend(summary.into_iter().chain(caveat).chain(found).chain(wanted));
        }
    }
}

/// The first line is a message, and any others are a command's output.
fn scan_failure(state: &State, failure: &str) -> String {
    let (message, output) = failure.split_once('\n').unwrap_or((failure, ""));
    let message = printable(&head(&masked(state, message), SCAN_BYTES));
    format!("{message}\n{}", end_of(state, output, SCAN_BYTES)).trim_end().to_owned()
}

pub fn shown_output(state: &State, output: &str) -> String {
    end_of(state, output, OUTPUT_BYTES)
}

pub fn end_of(state: &State, output: &str, limit: usize) -> String {
    tail(&printable(&state.redactor.redact_end(output, SEARCHED_BYTES)), limit).to_owned()
}

pub fn masked(state: &State, text: &str) -> String {
    state.redactor.redact_start(text, SEARCHED_BYTES)
}

/// What is shown of a unit's lines in the journal, where no resource stands for the unit.
pub fn unit_output(state: &State, unit: &str, output: &str) -> String {
    if is_unit_fed(state, unit) {
        return format!("{WITHHELD}; root can read it on the node, with `journalctl -u {unit}`");
    }
    shown_output(state, output)
}

/// Keeps the output, if it is to be withheld.
pub fn keeping(
    state: &State,
    config: &str,
    resource: &ResourceState,
    output: Option<&String>,
) -> Option<Effect> {
    let output = output.filter(|_| !state.settings.read_only && is_fed(state, resource))?.clone();
    Some(Effect::KeepOutput { path: withheld_output(config, &resource.id().to_string()), output })
}

/// What a message says in place of the output, if that is withheld.
pub fn withholding(step: &Step<'_>, config: &str, resource: &ResourceState) -> Option<String> {
    let path = || withheld_output(config, &resource.id().to_string());
    is_fed(step.state, resource).then(|| match step.state.settings.read_only {
        true => format!("{WITHHELD}."),
        false => format!("{WITHHELD}; root can read it on the node, in {}", path()),
    })
}

/// Whether a Secret feeds the resource itself, its file, or its unit. Any config may do so.
fn is_fed(state: &State, resource: &ResourceState) -> bool {
    let shares_file = |path: &Path| fed_paths(state).any(|fed| fed == path);
    resource.rendered.secret_fed
        || resource.desired().path().is_some_and(shares_file)
        || (resource.id().kind == Kind::Service && is_unit_fed(state, &resource.id().key))
}

/// Whether a Secret feeds one of the unit's own files, a file that those name, or a resource that
/// restarts or reloads the unit.
fn is_unit_fed(state: &State, name: &str) -> bool {
    let (unit, fed) = (unit_name(name), Vec::from_iter(fed_paths(state)));
    let id = ResourceId::new(Kind::Service, short_name(&unit));
    let names_fed_file = |resource: &ResourceState| {
        let text = serde_json::to_string(&resource.rendered.desired).unwrap_or_default();
        fed.iter().filter_map(|path| path.to_str()).any(|path| text.contains(path))
    };
    all_resources(state).any(|it| {
        let is_own_file = it.desired().path().is_some_and(|path| is_file_of(&unit, path));
        match it.rendered.secret_fed {
            true => is_own_file || it.notifies.iter().any(|(target, _)| *target == id),
            false => is_own_file && names_fed_file(it),
        }
    })
}

fn is_file_of(unit: &str, path: &Path) -> bool {
    if is_within(path, &ENVIRONMENT_DIRECTORIES) {
        return path.ends_with(short_name(unit));
    }
    let is_unit = |name: &str| name == unit || Some(name) == template_of(unit).as_deref();
    let mut names = path.iter().filter_map(|name| name.to_str());
    is_within(path, &UNIT_DIRECTORIES)
        && names.any(|name| is_unit(name.strip_suffix(".d").unwrap_or(name)))
}

fn all_resources(state: &State) -> impl Iterator<Item = &ResourceState> {
    state.configs.iter().flat_map(Config::revisions).flat_map(|revision| &revision.resources)
}

fn fed_paths(state: &State) -> impl Iterator<Item = &Path> {
    all_resources(state).filter(|it| it.rendered.secret_fed).filter_map(|it| it.desired().path())
}
