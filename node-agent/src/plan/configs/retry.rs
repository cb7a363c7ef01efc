//! When to try again.

use std::time::Duration;

use hostconfig_crds::{host_config::HostConfigSpec, host_state::Assignment};
use jiff::Timestamp;

use crate::{
    model::{Moment, Now, Problem},
    plan::{context::Context, mode::Mode},
};

const FIRST_BACKOFF: Duration = Duration::from_secs(1);
const LONGEST_BACKOFF: Duration = Duration::from_secs(300);
/// This is longer than any process lives, yet far from overflowing a clock.
const NEVER: Duration = Duration::from_secs(10 * 365 * 86_400);
const FAILED_AFTER_ATTEMPTS: u32 = 3;

const CONTESTED_REPAIRS: usize = 5;
const CONTESTED_WINDOW: Duration = Duration::from_secs(600);

pub struct Failure {
    pub problem: Problem,
    pub attempts: u32,
    pub retry_at: Moment,
    /// The time of the retry by the wall clock, for the status.
    pub retry_time: Timestamp,
    /// The summary of the change that failed. A different change is tried without waiting for the backoff.
    pub tried: Option<String>,
}

impl Failure {
    /// Counts an attempt only if it was due, so that a check after an event doesn't lengthen the backoff.
    pub fn after(cx: &Context, earlier: Option<Self>, problem: Problem) -> Self {
        let now = cx.now;
        let attempts = match earlier {
            Some(earlier) if earlier.retry_at > now.moment => return Self { problem, ..earlier },
            earlier => earlier.map_or(1, |earlier| earlier.attempts.saturating_add(1)),
        };
        let delay = if cx.mode.watches() { backoff(attempts, now) } else { NEVER };
        let (retry_at, retry_time) =
            (now.moment + delay, now.wall.checked_add(delay).unwrap_or(now.wall));
        Self { problem, attempts, retry_at, retry_time, tried: None }
    }

    /// Whether the failure is reported as `Failed`, and no longer as `Retrying`.
    pub fn is_final(&self, mode: &Mode) -> bool {
        self.problem.permanent || self.attempts >= FAILED_AFTER_ATTEMPTS || !mode.watches()
    }
}

/// The delay doubles with each attempt, from 1 s to 5 min.
fn backoff(attempts: u32, now: Now) -> Duration {
    let doubled = FIRST_BACKOFF.saturating_mul(1 << attempts.saturating_sub(1).min(16));
    jittered(doubled.min(LONGEST_BACKOFF), now)
}

pub fn next_recheck(assignment: &Assignment, now: Now) -> Moment {
    let interval = assignment.interval.unwrap_or(HostConfigSpec::DEFAULT_INTERVAL).0;
    now.moment + jittered(interval.clamp(FIRST_BACKOFF, NEVER), now)
}

/// Shortens the delay by up to a fifth, so that the nodes of a fleet don't all act at once.
fn jittered(delay: Duration, now: Now) -> Duration {
    delay.mul_f64(1.0 - now.jitter / 5.0)
}

/// The recent repairs of one resource. Many repairs mean that another tool contests the resource.
#[derive(Default)]
pub struct RepairBackoff {
    repairs: Vec<Moment>,
    /// The repairs since the resource became contested. A whole window with no repair resets this.
    rounds: u32,
    not_before: Option<Moment>,
}

impl RepairBackoff {
    pub fn repaired(&mut self, now: Now) {
        self.repairs.retain(|repair| now.moment.since(*repair) < CONTESTED_WINDOW);
        if self.repairs.is_empty() {
            self.rounds = 0;
        }
        self.repairs.push(now.moment);
        if self.rounds > 0 || self.repairs.len() >= CONTESTED_REPAIRS {
            self.rounds += 1;
            self.not_before = Some(now.moment + backoff(self.rounds, now));
        }
    }

    pub fn is_contested(&self, now: Now) -> bool {
        let is_recent = |last: &Moment| now.moment.since(*last) < CONTESTED_WINDOW;
        self.rounds > 0 && self.repairs.last().is_some_and(is_recent)
    }

    pub fn holds_until(&self, now: Now) -> Option<Moment> {
        self.not_before.filter(|time| *time > now.moment)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn minute(count: u64) -> Now {
        let moment = Moment(Duration::from_secs(60 * count));
        Now { moment, wall: Timestamp::UNIX_EPOCH, jitter: 0.5 }
    }

    #[test]
    fn backoff_doubles_from_a_second_to_five_minutes() {
        for (attempts, seconds) in [(1, 1.0), (2, 2.0), (5, 16.0), (10, 300.0), (u32::MAX, 300.0)] {
            for jitter in [0.0, 0.99] {
                let delay = backoff(attempts, Now { jitter, ..minute(0) });
                assert!((seconds * 0.8..=seconds).contains(&delay.as_secs_f64()), "{attempts}");
            }
        }
    }

    #[test]
    fn five_repairs_in_ten_minutes_are_a_contest_and_a_quiet_spell_ends_it() {
        let mut backoff = RepairBackoff::default();
        [0, 3, 6, 9, 12, 13].into_iter().for_each(|at| {
            assert!(!backoff.is_contested(minute(at)));
            backoff.repaired(minute(at));
        });
        assert!(!backoff.is_contested(minute(13)));
        backoff.repaired(minute(14));
        assert!(backoff.is_contested(minute(14)) && backoff.holds_until(minute(14)).is_some());
        backoff.repaired(minute(30));
        assert!(!backoff.is_contested(minute(30)));
    }
}
