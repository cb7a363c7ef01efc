//! When each thing may next be written: backoff after failures, and pauses between repeats.

use std::{collections::HashMap, time::Duration};

use tokio::time::Instant;

const FIRST_BACKOFF: Duration = Duration::from_millis(250);
const LONGEST_BACKOFF: Duration = Duration::from_secs(16);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Job {
    Host,
    Config,
    Counts,
    Store,
    Prune,
    Expire,
    Evict,
    AgentPod,
    Gates,
    LookUpCrd,
}

#[derive(Default)]
pub struct Pace {
    /// For each job and object name: the time until which it must wait, and its last backoff.
    held: HashMap<(Job, String), (Instant, Duration)>,
    again: Option<Instant>,
}

impl Pace {
    /// Whether the job may run now. If it may not, a pass is scheduled for the time when it may.
    pub fn is_due(&mut self, job: Job, name: &str) -> bool {
        match self.held.get(&(job, name.to_owned())) {
            Some(&(until, _)) if until > Instant::now() => {
                self.schedule_pass(until);
                false
            }
            _ => true,
        }
    }

    pub fn succeeded(&mut self, job: Job, name: &str) {
        self.held.remove(&(job, name.to_owned()));
        self.schedule_pass(Instant::now());
    }

    pub fn failed(&mut self, job: Job, name: &str) {
        let now = Instant::now();
        let (until, backoff) =
            self.held.entry((job, name.to_owned())).or_insert((now, Duration::ZERO));
        *backoff = (*backoff * 2).clamp(FIRST_BACKOFF, LONGEST_BACKOFF);
        *until = now + *backoff;
        // The next pass reports the failure, and schedules the retry.
        self.schedule_pass(now);
    }

    pub fn pause(&mut self, job: Job, name: &str, span: Duration) {
        self.held.insert((job, name.to_owned()), (Instant::now() + span, Duration::ZERO));
    }

    fn schedule_pass(&mut self, moment: Instant) {
        self.again = Some(self.again.map_or(moment, |earlier| earlier.min(moment)));
    }

    pub fn end_pass(&mut self) -> Option<Instant> {
        let now = Instant::now();
        self.held.retain(|_, (until, _)| *until + LONGEST_BACKOFF > now);
        self.again.take()
    }
}
