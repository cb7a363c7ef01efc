//! Syncs the records to disk at the end of a step. Status is reported only after a sync has been tried.

use std::time::Duration;

use hostconfig_crds::reason::Reason;

use super::{
    context::Context,
    effect::{Effect, Log},
};
use crate::model::{Moment, Problem};

/// Work that ends within this time is synced and reported once, at its end.
const BRIEF: Duration = Duration::from_millis(100);
const RETRY_DELAY: Duration = Duration::from_secs(30);
const DAMAGE_POLL: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Syncing {
    postponed_since: Option<Moment>,
    damage: Option<Problem>,
}

impl Syncing {
    /// What is wrong with the state directory. The planner changes nothing while this lasts.
    pub fn damage(&self) -> Option<&Problem> {
        self.damage.as_ref()
    }

    /// Asks for a sync, unless brief work is under way. Garbage is not collected while changes are
    /// staged, because the ledger doesn't refer to their originals yet.
    pub fn request(&mut self, cx: &mut Context, is_reading_host: bool, has_staged_changes: bool) {
        let is_busy =
            is_reading_host || cx.running_since().any(|began| cx.now.moment.since(began) < BRIEF);
        let since = *self.postponed_since.get_or_insert(cx.now.moment);
        if is_busy && cx.is_before(since + BRIEF) {
            return;
        }
        self.postponed_since = None;
        let may_collect = !has_staged_changes && !cx.mode.is_read_only();
        let collect_garbage = may_collect && cx.take_garbage_collection_request();
        cx.emit(Effect::Sync { collect_garbage });
    }

    /// Takes the result of a sync. Returns true if a damaged state directory has become usable again.
    pub fn finished(&mut self, cx: &mut Context, result: Result<(), Problem>) -> bool {
        if result.is_err() {
            cx.request_garbage_collection();
            cx.wake_in(RETRY_DELAY);
        }
        let was_damaged = self.damage.is_some();
        self.damage = result.err().filter(|problem| problem.reason == Reason::StateDamaged);
        let Some(damage) = &self.damage else { return was_damaged };
        if !was_damaged {
            cx.log(Log::Stopped(damage.clone()));
        }
        cx.wake_in(DAMAGE_POLL);
        false
    }
}
