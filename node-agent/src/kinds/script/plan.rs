//! Decides whether a script must run.

use std::time::Duration;

use hostconfig_crds::reason::Reason;

use super::{desired::Script, rotation};
use crate::{
    host::command::{Command, Finished, SHORT_TIMEOUT, label},
    kinds::contract::{Change, Cx, Difference, Verdict},
    model::{
        Problem,
        journal::{Outcome, PendingTrigger},
    },
};

pub struct Seen {
    /// This or an earlier version of the script is running.
    running: bool,
    /// The outcome of the last run, if that was a run of exactly this script.
    outcome: Option<Outcome>,
    this_boot: bool,
    trigger: Option<PendingTrigger>,
    awaits_reboot: bool,
    /// The last run, or the first version that was seen, had another text or other inputs.
    has_changed: bool,
    /// The host may still hold an earlier value of one of the script's Secrets.
    has_new_secret: bool,
    failed_check: Option<Finished>,
}

impl Seen {
    fn succeeded(&self) -> bool {
        matches!(self.outcome, Some(Outcome::Succeeded | Outcome::Stopped))
    }
}

impl Script {
    pub(super) async fn read_state(&self, cx: &Cx<'_>) -> Result<Seen, Problem> {
        let mut seen = self.read_records(cx);
        // The check is skipped if it can't change the decision, or if it may only pass after a
        // pending reboot.
        let skips_check = seen.running
            || self.is_routine(&seen)
            || self.is_outdated(&seen)
            || (seen.succeeded() && seen.awaits_reboot);
        if !skips_check && let Some(check) = &self.check {
            let limit = self.timeout_seconds.map_or(SHORT_TIMEOUT, Duration::from_secs);
            let timeout = Some(limit.min(SHORT_TIMEOUT));
            let label = &format!("the check of {}", label(cx.id, cx.config));
            let command = Command { timeout, label, ..self.command(check, cx.host).await? };
            let finished = cx.host.run(command).await?;
            seen.failed_check = (!finished.answer("check")?).then_some(finished);
        }
        Ok(seen)
    }

    fn read_records(&self, cx: &Cx<'_>) -> Seen {
        let records = &cx.records();
        let record = self.last_run(records, cx.config);
        let current =
            record.filter(|(config, it)| self.owns_run(records, config, it)).map(|(_, it)| it);
        Seen {
            running: record.is_some_and(|(_, it)| matches!(it.outcome, Outcome::Running { .. })),
            outcome: current.map(|record| record.outcome.clone()),
            this_boot: current.is_some_and(|record| record.boot_id == cx.host.boot_id()),
            trigger: cx.trigger.clone(),
            awaits_reboot: cx.awaits_reboot(),
            has_changed: record.map_or_else(
                || self.differs_from_baseline(records, cx.config),
                |_| current.is_none(),
            ),
            has_new_secret: current.is_none() && self.has_new_secret(records, cx.config),
            failed_check: None,
        }
    }

    fn is_routine(&self, seen: &Seen) -> bool {
        seen.trigger.is_some() || (self.every_boot && !(seen.succeeded() && seen.this_boot))
    }

    /// Whether `rerunOnChange` makes a run due. Until a run succeeds, the host may reflect the old inputs.
    fn is_outdated(&self, seen: &Seen) -> bool {
        let has_failed = seen.outcome.is_some() && !seen.succeeded() && !self.background;
        self.reruns_on_change && (seen.has_changed || seen.has_new_secret || has_failed)
    }

    /// Fails if a Secret has changed and `rerunOnChange` is not set. The user must choose: an
    /// unwanted run could destroy data, but without a run the old value stays on the host.
    fn expect_decided(&self, seen: &Seen) -> Result<(), Problem> {
        let is_decided = self.reruns_on_change || self.ignores_changes || self.runs_once();
        if seen.has_new_secret && !is_decided { Err(rotation::undecided()) } else { Ok(()) }
    }

    fn difference(&self, seen: &Seen) -> Difference {
        let (found, wanted) = match &seen.failed_check {
            Some(check) => {
                let output = Some(check.output.trim_end().to_owned()).filter(|it| !it.is_empty());
                let found = format!("a check that {}", check.exit);
                return Difference { output, ..Difference::of(found, "a check that passes") };
            }
            None if self.undoing => return Difference::default(),
            None if (seen.has_changed || seen.has_new_secret)
                && (self.reruns_on_change || self.runs_once()) =>
            {
                ("no run since its text or inputs changed", "a run with the new text and inputs")
            }
            None if seen.trigger.is_some() => return Difference::default(),
            None if self.every_boot => ("no successful run since the boot", "a successful run"),
            None => ("no successful run yet", "a successful run"),
        };
        Difference::of(found, wanted)
    }

    pub(super) fn decide(&self, cx: &Cx<'_>, seen: &Seen) -> Result<Verdict<Self>, Problem> {
        if seen.running {
            let due_again = seen.trigger.as_ref().is_some_and(|it| it.running_from.is_none())
                || (seen.outcome.is_none() && (self.runs_once() || self.reruns_on_change));
            let running = |message: &str| Problem::new(Reason::BackgroundRunning, message);
            if due_again {
                let cause = "an earlier instance is still running, and there is one at most";
                return Ok(Verdict::Waiting(running(cause).advise("End it on the host, or wait.")));
            }
            self.expect_decided(seen)?;
            let remark = running("the script is running in the background");
            return Ok(Verdict::Converged(Some(remark)));
        }
        let reruns_safely =
            self.check.is_some() || (self.every_boot && (!self.background || !seen.this_boot));
        if !reruns_safely && let Some(Outcome::Stuck(problem)) = &seen.outcome {
            let remark = Problem { reason: Reason::Ran, ..problem.clone() };
            return if self.one_off {
                Ok(Verdict::Converged(Some(remark)))
            } else {
                Err(problem.clone())
            };
        }

        let routine = self.is_routine(seen);
        if routine
            || seen.failed_check.is_some()
            || self.is_outdated(seen)
            || (self.runs_once() && !seen.succeeded())
        {
            self.expect_attempt_left(cx, seen.failed_check.is_some())?;
            let run = Self { revision: cx.revision.to_owned(), ..self.clone() };
            let change = Change::new("run", self.difference(seen), true, run);
            let caveat = self.undoing.then(|| "the script's `revert` command will run".to_owned());
            return Ok(Verdict::Change(Change { routine, caveat, ..change }));
        }
        self.expect_decided(seen)?;
        let ending = match seen.outcome {
            Some(Outcome::Stopped) => "was ended by a reboot, or stopped by hand",
            _ => "exited 0",
        };
        let remark =
            || Problem::new(Reason::BackgroundExited, format!("the background script {ending}"));
        Ok(Verdict::Converged((seen.succeeded() && self.background).then(remark)))
    }
}
