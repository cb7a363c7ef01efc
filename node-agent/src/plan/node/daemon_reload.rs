//! Reloads systemd after unit files have changed, if no service or script has needed a reload yet.

use std::time::Duration;

use crate::{
    model::Moment,
    plan::{
        context::{Context, WorkHandle},
        effect::Work,
    },
};

const RETRY_DELAY: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct DaemonReload {
    wanted_since: Option<Moment>,
    running: Option<WorkHandle>,
    retry_at: Moment,
}

impl DaemonReload {
    pub fn is_due(&self, cx: &Context, has_exclusive_job: bool) -> bool {
        cx.records.journal.daemon_reload_pending
            && !cx.mode.is_read_only()
            && self.retry_at <= cx.now.moment
            && !has_exclusive_job
    }

    /// The reload waits briefly for walks under way, which may write more unit files.
    pub(super) fn advance(&mut self, cx: &mut Context, has_exclusive_job: bool, is_walking: bool) {
        if !self.is_due(cx, has_exclusive_job) {
            self.wanted_since = None;
            cx.is_before(self.retry_at);
            return;
        }
        let since = *self.wanted_since.get_or_insert(cx.now.moment);
        if self.running.is_none() && !(is_walking && cx.keeps_waiting(since)) {
            self.running = Some(cx.start(Work::DaemonReload));
        }
    }

    pub fn finished(&mut self, has_succeeded: bool, now: Moment) {
        let retry_at = if has_succeeded { now } else { now + RETRY_DELAY };
        *self = Self { retry_at, ..Self::default() };
    }
}
