//! The deadline by which a trial must be confirmed.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::time::Moment;

/// A deadline is kept as the start of its period, by the monotonic clock of one boot.
#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Deadline {
    boot_id: String,
    waiting_since: Moment,
}

impl Deadline {
    pub fn new(boot_id: &str, start: Moment) -> Self {
        Self { boot_id: boot_id.to_owned(), waiting_since: start }
    }

    pub fn restart(&mut self, now: Moment) {
        self.waiting_since = now;
    }

    pub fn is_of_boot(&self, boot_id: &str) -> bool {
        self.boot_id == boot_id
    }

    /// When a period of this length ends. If the deadline is from an earlier boot, the period starts at `booted`.
    pub fn end(&self, period: Duration, boot_id: &str, booted: Moment) -> Moment {
        (if self.is_of_boot(boot_id) { self.waiting_since } else { booted }) + period
    }
}
