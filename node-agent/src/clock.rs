//! The only place where the engine reads the time.

use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};

use crate::model::{Moment, Now};

pub fn moment() -> Moment {
    Moment(Duration::try_from(clock_gettime(ClockId::Monotonic)).unwrap_or_default())
}

pub fn now() -> Now {
    Now { moment: moment(), wall: jiff::Timestamp::now(), jitter: fastrand::f64() }
}
