//! The time of one pass. Asking whether a future moment has passed schedules another pass for that moment.

use std::{cell::Cell, time::Duration};

use hostconfig_crds::conditions::api_time;
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

pub struct Clock {
    pub now: Timestamp,
    wake: Cell<Option<Timestamp>>,
}

impl Clock {
    pub fn new(now: Timestamp) -> Self {
        Self { now, wake: Cell::new(None) }
    }

    pub fn has_passed(&self, start: Timestamp, span: Duration) -> bool {
        let moment = after(start, span);
        if moment > self.now {
            self.wake_at(moment);
        }
        moment <= self.now
    }

    pub fn wake_at(&self, moment: Timestamp) {
        self.wake.set(Some(self.wake.get().map_or(moment, |earlier| earlier.min(moment))));
    }

    /// Returns and clears the earliest time for which a pass has been scheduled.
    pub fn take_wake(&self) -> Option<Timestamp> {
        self.wake.take()
    }

    pub fn stamp(&self) -> Time {
        api_time(self.now)
    }
}

pub fn after(start: Timestamp, span: Duration) -> Timestamp {
    if span.is_zero() { start } else { start.checked_add(span).unwrap_or(Timestamp::MAX) }
}
