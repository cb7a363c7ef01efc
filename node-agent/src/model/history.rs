//! The latest changes to the host. They are stored, so that status has the guard's too.

use std::collections::VecDeque;

use hostconfig_crds::host_state::HostChange;
use serde::{Deserialize, Serialize};

/// Every watcher of the HostStates pays for each.
const KEPT: usize = 100;

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct History {
    /// Oldest first.
    pub changes: VecDeque<HostChange>,
}

impl History {
    /// Gives it its number.
    pub fn add(&mut self, change: HostChange) -> HostChange {
        let sequence = self.changes.back().map_or(1, |last| last.sequence + 1);
        self.changes.drain(..self.changes.len().saturating_sub(KEPT - 1));
        let change = HostChange { sequence, ..change };
        self.changes.push_back(change.clone());
        change
    }
}
