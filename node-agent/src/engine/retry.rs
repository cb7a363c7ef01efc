//! When to try again.

use std::time::{Duration, Instant};

use hostconfig_crds::{host_config::HostConfigSpec, host_state::Assignment};

const FIRST_BACKOFF: Duration = Duration::from_secs(1);
const LONGEST_BACKOFF: Duration = Duration::from_secs(300);
/// Longer than any process lives, and far from overflowing a clock.
const NEVER: Duration = Duration::from_secs(10 * 365 * 86_400);

const CONTEST_REPAIRS: usize = 5;
const CONTEST_WINDOW: Duration = Duration::from_secs(600);

/// Doubles from 1 s to 5 min, less up to a fifth, so that a fleet doesn't retry in step.
fn backoff(attempts: u32) -> Duration {
    jittered(
        FIRST_BACKOFF.saturating_mul(1 << attempts.saturating_sub(1).min(16)).min(LONGEST_BACKOFF),
    )
}

pub fn retry_at(attempts: u32, retries: bool) -> Instant {
    Instant::now() + if retries { backoff(attempts) } else { NEVER }
}

pub fn next_recheck(order: &Assignment) -> Instant {
    Instant::now()
        + jittered(
            order
                .interval
                .unwrap_or(HostConfigSpec::DEFAULT_INTERVAL)
                .0
                .clamp(FIRST_BACKOFF, NEVER),
        )
}

fn jittered(delay: Duration) -> Duration {
    delay.mul_f64(1.0 - fastrand::f64() / 5.0)
}

/// The recent repairs of one resource. Many of them mean that another tool wants it otherwise.
#[derive(Default)]
pub struct Contest {
    repairs: Vec<Instant>,
    /// Repairs since it became contested. It stays so until a whole window passes without one.
    rounds: u32,
    not_before: Option<Instant>,
}

impl Contest {
    pub fn repaired(&mut self, now: Instant) {
        self.repairs.retain(|repair| now - *repair < CONTEST_WINDOW);
        if self.repairs.is_empty() {
            self.rounds = 0;
        }
        self.repairs.push(now);
        if self.rounds > 0 || self.repairs.len() >= CONTEST_REPAIRS {
            self.rounds += 1;
            self.not_before = Some(now + backoff(self.rounds));
        }
    }

    pub fn is_on(&self, now: Instant) -> bool {
        self.rounds > 0 && self.repairs.last().is_some_and(|last| now - *last < CONTEST_WINDOW)
    }

    pub fn holds_until(&self, now: Instant) -> Option<Instant> {
        self.not_before.filter(|time| *time > now)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn backoff_doubles_from_a_second_to_five_minutes() {
        for (attempts, seconds) in [(1, 1.0), (2, 2.0), (5, 16.0), (10, 300.0), (u32::MAX, 300.0)] {
            assert!(
                (seconds * 0.8..=seconds).contains(&backoff(attempts).as_secs_f64()),
                "{attempts}"
            );
        }
    }

    #[test]
    fn five_repairs_in_ten_minutes_are_a_contest_and_a_quiet_spell_ends_it() {
        let start = Instant::now();
        let minute = |count: u64| start + Duration::from_secs(60 * count);
        let mut contest = Contest::default();
        [0, 3, 6, 9, 12, 13].into_iter().for_each(|at| {
            assert!(!contest.is_on(minute(at)));
            contest.repaired(minute(at));
        });
        assert!(!contest.is_on(minute(13)));
        contest.repaired(minute(14));
        assert!(contest.is_on(minute(14)) && contest.holds_until(minute(14)).is_some());
        contest.repaired(minute(30));
        assert!(!contest.is_on(minute(30)));
    }
}
