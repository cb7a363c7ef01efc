//! The latest changes to the host. They are stored, so that status also shows those that the guard has made.

use std::collections::VecDeque;

use hostconfig_crds::host_state::HostChange;
use serde::{Deserialize, Serialize};

/// The list is short, because everything that watches the HostStates receives it.
const KEPT: usize = 100;

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct History {
    /// The oldest change comes first.
    pub changes: VecDeque<HostChange>,
}

impl History {
    /// Adds a change, and returns it with its sequence number.
    pub fn add(&mut self, change: HostChange) -> HostChange {
        let sequence = self.changes.back().map_or(1, |last| last.sequence + 1);
        self.changes.drain(..self.changes.len().saturating_sub(KEPT - 1));
        let change = HostChange { sequence, ..change };
        self.changes.push_back(change.clone());
        change
    }
}
