//! Counts a script's runs against its `retries`. A run counts from its start, and the count is forgotten once
//! the script is found to be done. So a run also counts if it is interrupted, or leaves its `check` failing.

use hostconfig_crds::reason::Reason;
use hostconfig_text::count;

use super::{desired::Script, ending::RETRY};
use crate::{
    kinds::contract::{Cx, Describe},
    model::{
        Problem, Records,
        journal::{Attempts, Outcome, ScriptRecord},
    },
};

impl Script {
    /// Returns the count to record for a run that is about to start.
    pub(super) fn next_attempts(&self, earlier: Option<&ScriptRecord>) -> Option<Attempts> {
        let limit = self.retries?;
        let earlier = earlier.and_then(|it| it.attempts.as_ref());
        let count = earlier.filter(|it| it.revision == self.revision).map_or(0, |it| it.count);
        let (revision, count) = (self.revision.clone(), count.saturating_add(1));
        Some(Attempts { revision, count, limit, failure: None })
    }

    /// Fails if the script has failed as often as `retries` allows. Call this when another run is due.
    pub(super) fn expect_attempt_left(
        &self,
        cx: &Cx<'_>,
        fails_check: bool,
    ) -> Result<(), Problem> {
        let records = cx.records();
        let Some(ScriptRecord { attempts: Some(attempts), outcome, .. }) =
            records.journal.of(cx.config).scripts.get(&self.name)
        else {
            return Ok(());
        };
        if self.retries.is_none() || attempts.revision != cx.revision || !attempts.are_used_up() {
            return Ok(());
        }
        let last = match (outcome, &attempts.failure) {
            (Outcome::Stuck(problem), _) | (Outcome::Failed, Some(problem)) => problem.clone(),
            (Outcome::Failed, None) => Problem::new(Reason::ScriptFailed, "the script has failed"),
            _ if fails_check => self.still_differs(""),
            _ => return Ok(()),
        };
        let cause = format!(
            "{}. After {}, its `retries` are used up, so it waits for a retry or a new revision",
            last.finding(),
            count(attempts.count as usize, "failed run"),
        );
        // The advice of a stuck script says how to retry already.
        let advice = if last.permanent { "" } else { RETRY };
        Err(Problem { cause, ..last }.advise(advice).permanent())
    }
}

/// Call this when the script has been found to be done. A background script that still runs may yet fail.
pub fn forget_attempts(records: &mut Records, config: &str, name: &str) {
    let is_counted =
        |it: &ScriptRecord| it.attempts.is_some() && !matches!(it.outcome, Outcome::Running { .. });
    if records.journal.of(config).scripts.get(name).is_some_and(is_counted)
        && let Some(record) = records.journal.edit().of_mut(config).scripts.get_mut(name)
    {
        record.attempts = None;
    }
}
