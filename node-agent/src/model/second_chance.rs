//! A revision that has been rolled back is tried again if the trouble outlasts its rollback.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::time::Moment;

const MAX_CHANCES: u32 = 3;
/// The network may be slow to come back, so only an outage this long clears a change more than once.
const LONG_OUTAGE: Duration = Duration::from_secs(120);

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct SecondChance {
    /// This is `None` until the rollback has ended.
    pub rolled_back_at: Option<Moment>,
    /// The trouble has been found to last since the rollback.
    pub was_away: bool,
    /// How long after the rollback the API server must have stayed away.
    pub wait: Duration,
}

impl SecondChance {
    /// The guard can't reach the API server, so only an agent that stays away for long shows an outage.
    pub const AFTER_GUARD: Self = Self { rolled_back_at: None, was_away: true, wait: LONG_OUTAGE };

    /// Returns the chance of a revision that has had this many already, unless those are too many.
    pub fn after(chances: u32) -> Option<Self> {
        let wait = if chances == 0 { Duration::ZERO } else { LONG_OUTAGE };
        (chances < MAX_CHANCES).then_some(Self { wait, ..Self::default() })
    }
}
