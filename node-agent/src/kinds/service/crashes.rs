//! Notices a service that keeps crashing. After a crash, a service must stay up for longer to be Ready.

use std::{collections::HashMap, time::Duration};

use crate::{
    host::units::Unit,
    model::{Moment, SETTLE, WATCH},
};

/// A run that lasts this long was no part of a crash loop.
const STEADY_RUN: Duration = Duration::from_secs(60);
const FORGOTTEN_AFTER: Duration = Duration::from_secs(600);

/// The crashes of each unit, by its declared name.
#[derive(Default)]
pub struct AllCrashes(pub HashMap<String, Crashes>);

#[derive(Default)]
pub struct Crashes {
    /// The invocation ID and the start of the run that was last found to have settled.
    settled: Option<(String, Moment)>,
    /// When the last short run ended, and how long the next run must last.
    last: Option<(Moment, Duration)>,
}

impl Crashes {
    /// How long the unit must stay up to count as running.
    pub fn settling_time(&self, now: Moment) -> Duration {
        self.recent(now).unwrap_or(SETTLE)
    }

    fn recent(&self, now: Moment) -> Option<Duration> {
        self.last.filter(|(at, _)| now.since(*at) < FORGOTTEN_AFTER).map(|(_, needed)| needed)
    }

    pub fn has_settled(&mut self, unit: &Unit) {
        let started = Moment(Duration::from_micros(unit.active_enter_timestamp_monotonic));
        self.settled = Some((unit.invocation(), started));
    }

    /// Whether the run that had settled is over, for whatever cause.
    pub fn has_run_ended(&self, unit: &Unit) -> bool {
        let has_ended = |id: &str| id != unit.invocation() || unit.has_crashed() || unit.is_down();
        self.settled.as_ref().is_some_and(|(id, _)| has_ended(id))
    }

    pub fn run_ended(&mut self, has_crashed: bool, now: Moment) {
        let Some((_, started)) = self.settled.take() else { return };
        let lasted = now.since(started);
        if lasted >= STEADY_RUN {
            self.last = None;
        } else if has_crashed {
            // One crash may be chance. After a second one, the unit must outlast its last run by far.
            let needed = if self.recent(now).is_some() { WATCH.max(lasted * 2) } else { WATCH };
            self.last = Some((now, needed));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_unit_that_keeps_crashing_never_settles_again_whatever_its_period() {
        // Each row has how long the runs last, whether they crash, and the settling time after each.
        let table: [(&[u64], bool, &[u64]); 4] = [
            (&[5, 5], true, &[10, 10]),
            (&[45, 45], true, &[10, 90]),
            (&[5, 60, 30], true, &[10, 2, 10]),
            (&[5, 5], false, &[2, 2]),
        ];
        for (runs, has_crashed, expected) in table {
            let (mut crashes, mut now) = (Crashes::default(), Moment::default());
            let times = runs.iter().map(|seconds| {
                crashes.settled = Some((String::new(), now));
                now = now + Duration::from_secs(*seconds);
                crashes.run_ended(has_crashed, now);
                crashes.settling_time(now).as_secs()
            });
            assert_eq!(Vec::from_iter(times), expected);
            assert_eq!(crashes.settling_time(now + FORGOTTEN_AFTER), SETTLE);
        }
    }
}
