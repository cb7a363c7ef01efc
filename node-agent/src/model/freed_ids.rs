//! The IDs of the accounts that the agent has removed or renumbered. Files may still belong to them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct FreedIds {
    /// The latest ID comes last, here and in `gids`.
    pub uids: Vec<FreedId>,
    pub gids: Vec<FreedId>,
    /// The first and last ID of each subordinate range, by file (`subuid` or `subgid`) and user.
    pub subordinate: BTreeMap<String, BTreeMap<String, Vec<(u32, u32)>>>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct FreedId {
    pub id: u32,
    pub name: String,
    /// A user's home, which stays on the host.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub home: Option<String>,
}

impl FreedIds {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub fn add(&mut self, later: &Self) {
        for (list, added) in [(&mut self.uids, &later.uids), (&mut self.gids, &later.gids)] {
            list.retain(|old| added.iter().all(|new| new.id != old.id));
            list.extend(added.iter().cloned());
        }
        for (file, by_user) in &later.subordinate {
            for (user, ranges) in by_user {
                let known = self.subordinate.entry(file.clone()).or_default();
                let known = known.entry(user.clone()).or_default();
                known.retain(|range| !ranges.contains(range));
                known.extend(ranges);
            }
        }
    }
}
