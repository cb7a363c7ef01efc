//! Notices a service that keeps crashing. After a crash, a service must stay up for longer to be Ready.

use std::{collections::HashMap, time::Duration};

use hostconfig_crds::reason::Reason;

use crate::{
    host::{Host, units::Unit},
    model::{Moment, Problem, SETTLE, WATCH},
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

    /// Notes a crash that only systemd's own records show, such as one from before this process started.
    pub fn found_crash(&mut self, now: Moment) {
        if self.settled.is_none() && self.recent(now).is_none() {
            self.last = Some((now, WATCH));
        }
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

/// Whether systemd has restarted the unit after a crash, and the new run is too young to count.
pub async fn has_just_crashed(host: &dyn Host, unit: &Unit) -> Result<bool, Problem> {
    let is_young = unit.sub_state == "running"
        && unit.id.ends_with(".service")
        && unit.active_for(host.now().moment) < WATCH;
    Ok(is_young && host.details(unit).await?.follows_crash())
}

/// An audit doesn't wait for a unit to settle, so it fails a unit that has just crashed.
pub async fn expect_no_recent_crash(host: &dyn Host, unit: &Unit) -> Result<(), Problem> {
    if !has_just_crashed(host, unit).await? {
        return Ok(());
    }
    let (name, seconds) = (&unit.id, WATCH.as_secs());
    let cause = format!("{name} has exited, and systemd restarted it less than {seconds} s ago");
    let advice = format!("See `journalctl -u {name}` on the node.");
    Err(Problem::new(Reason::UnitFailed, cause).advise(advice))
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
