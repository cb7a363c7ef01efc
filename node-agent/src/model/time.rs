//! Time as a value, so that code which decides by the time can be tested with any time.

use std::{ops::Add, time::Duration};

use serde::{Deserialize, Serialize};

/// A reading of the monotonic clock, which systemd and both of the agent's processes share.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Moment(pub Duration);

#[derive(Clone, Copy, Debug)]
pub struct Now {
    pub moment: Moment,
    pub wall: jiff::Timestamp,
    /// A random number from 0 to 1.
    pub jitter: f64,
}

impl Moment {
    pub fn since(self, earlier: Self) -> Duration {
        self.0.saturating_sub(earlier.0)
    }
}

impl Add<Duration> for Moment {
    type Output = Self;

    fn add(self, delay: Duration) -> Self {
        Self(self.0.saturating_add(delay))
    }
}
