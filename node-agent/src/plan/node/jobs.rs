//! Polls the jobs that run as systemd units. The same poll asks whether the host is shutting down.

use std::time::Duration;

use crate::{
    model::{Moment, Records},
    plan::{
        context::{Context, WorkHandle},
        effect::Work,
    },
};

const BACKGROUND_POLL: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct Jobs {
    is_poll_wanted: bool,
    poll: Option<WorkHandle>,
    /// The exclusive job when the poll began. The poll may record the job's end before the planner hears of it.
    exclusive_at_poll: Option<String>,
    exclusive_ended_at: Moment,
}

impl Jobs {
    /// Describes the foreground script or package transaction that is running. All other changes wait for it.
    pub fn exclusive(&self, records: &Records) -> Option<String> {
        records.journal.exclusive_job().or_else(|| self.exclusive_at_poll.clone())
    }

    pub fn has_exclusive(&self, records: &Records) -> bool {
        self.exclusive(records).is_some()
    }

    pub fn request_poll(&mut self) {
        self.is_poll_wanted = true;
    }

    pub fn poll_if_wanted(&mut self, cx: &mut Context, ask_shutdown: bool) {
        if self.poll.is_some()
            || !std::mem::take(&mut self.is_poll_wanted)
            || cx.mode.is_read_only()
        {
            return;
        }
        let jobs = cx.records.journal.jobs().map(|(job, this_boot)| (job.clone(), this_boot));
        let jobs = Vec::from_iter(jobs);
        if ask_shutdown || !jobs.is_empty() {
            self.poll = Some(cx.start(Work::PollJobs { jobs, ask_shutdown }));
            self.exclusive_at_poll = cx.records.journal.exclusive_job();
        }
    }

    pub fn is_poll_awaited(&self, cx: &mut Context) -> bool {
        self.poll.as_ref().is_some_and(|poll| cx.keeps_waiting(poll.started_at()))
    }

    /// Returns true if the poll has found that the exclusive job is over.
    pub fn polled(&mut self, records: &Records, now: Moment) -> bool {
        self.poll = None;
        let has_ended =
            self.exclusive_at_poll.take().is_some() && records.journal.exclusive_job().is_none();
        if has_ended {
            self.exclusive_ended_at = now;
        }
        has_ended
    }

    pub fn exclusive_ended_at(&self) -> Moment {
        self.exclusive_ended_at
    }

    /// systemd signals the end of a job. The timer is for a signal that gets lost.
    pub fn schedule_poll(&self, cx: &mut Context) {
        if cx.mode.is_read_only() || self.poll.is_some() {
            return;
        }
        if self.has_exclusive(cx.records) {
            cx.wake_at(cx.next_poll());
        } else if cx.mode.watches() && cx.records.journal.jobs().next().is_some() {
            cx.wake_in(BACKGROUND_POLL);
        }
    }
}
