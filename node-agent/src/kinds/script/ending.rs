//! Records how a script's job has ended.

use std::collections::HashMap;

use hostconfig_crds::{
    reason::Reason,
    reference::{Kind, ResourceId},
};

use crate::{
    host::command::{Exit, Finished},
    kinds::contract::CxMut,
    model::{Problem, journal::Outcome},
};

pub const RETRY: &str =
    "To run it again, set the config's hostconfig.dev/retry annotation to a new value.";

/// The failure of each script, by config and name, until the script's `follow_up` reports it.
#[derive(Default)]
pub struct Failures(pub HashMap<(String, String), Problem>);

pub fn record(job: &str, finished: Option<&Finished>, cx: &CxMut<'_>) {
    let mut records = cx.records.borrow_mut();
    let running = records.journal.running_scripts().find(|(.., running)| *running == job);
    let Some((config, name)) = running.map(|(config, name, ..)| (config.clone(), name.clone()))
    else {
        return;
    };
    let place = records.notes.script_places.get(&config).and_then(|places| places.get(&name));
    let is_one_off = place.is_some_and(|it| it.one_off);
    let journal = records.journal.edit().of_mut(&config);
    let Some(record) = journal.scripts.get_mut(&name) else { return };
    let (outcome, mut failure) = match finished {
        Some(finished) if is_one_off => (Outcome::Stuck(one_off_result(finished)), None),
        _ => conclude(finished, record.background),
    };
    let id = ResourceId::new(Kind::Script, &name);
    let answers_trigger =
        journal.triggers.get(&id).is_some_and(|it| it.running_from.as_deref() == Some(job));
    if answers_trigger && matches!(outcome, Outcome::Succeeded | Outcome::Stopped) {
        journal.triggers.remove(&id);
    }
    // An interrupted run may have done its work, so its `revert` must run as after a success.
    record.never_succeeded &=
        finished.is_none_or(|it| !matches!(it.exit, Exit::Code(0) | Exit::Interrupted));
    record.outcome = outcome;
    match &mut record.attempts {
        // A job that never started is no failure of the script.
        Some(attempts) if finished.is_none() => attempts.count = attempts.count.saturating_sub(1),
        // The last failure is stored, because it is reported for as long as the script waits for a retry.
        Some(attempts) if attempts.are_used_up() => attempts.failure = failure.take(),
        _ => {}
    }
    cx.in_progress.get::<Failures>().0.extend(failure.map(|problem| ((config, name), problem)));
}

/// The result is stored as `ScriptFailed` whatever the exit code, and is reported as `Ran`.
fn one_off_result(finished: &Finished) -> Problem {
    let (cause, exit_code) = match finished.exit {
        Exit::Code(code) => (format!("exited {code}"), Some(code)),
        Exit::TimedOut => ("timed out, and was ended with all its children".to_owned(), None),
        Exit::Interrupted => ("was stopped before it finished, as by a reboot".to_owned(), None),
    };
    Problem { exit_code, ..Problem::new(Reason::ScriptFailed, cause) }.with_output(&finished.output)
}

/// Returns the outcome to record, and the failure to report if the script will be retried automatically.
fn conclude(finished: Option<&Finished>, background: bool) -> (Outcome, Option<Problem>) {
    let Some(finished) = finished else { return (Outcome::Failed, None) };
    let (reason, advice) = match finished.exit {
        Exit::Code(0) => return (Outcome::Succeeded, None),
        Exit::Interrupted if background => return (Outcome::Stopped, None),
        Exit::Code(_) => {
            (Reason::ScriptFailed, "Correct the script, or the cause that its output gives.")
        }
        Exit::TimedOut => (
            Reason::TimedOut,
            "It was ended with all its children; raise `timeout`, or correct it.",
        ),
        Exit::Interrupted => (Reason::Interrupted, "It may be half done, so check the host."),
    };
    if background || reason == Reason::Interrupted {
        let stuck =
            finished.problem(reason, "the script", &format!("{advice} {RETRY}")).permanent();
        return (Outcome::Stuck(stuck), None);
    }
    (Outcome::Failed, Some(finished.problem(reason, "the script", advice)))
}
