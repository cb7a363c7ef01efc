//! What a kind remembers about a resource besides its original. Repairs and undos update a memo too.

use std::{cell::OnceCell, collections::BTreeMap};

use hostconfig_crds::reference::ResourceId;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::{ledger::Ledger, raw::Raw};

/// Each kind has its own type of memo. A field that is added to such a type needs a default.
#[derive(Default, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Memos {
    by_id: BTreeMap<ResourceId, Raw>,
    #[serde(skip)]
    unparsable: OnceCell<ResourceId>,
}

impl Memos {
    /// Returns the default if the resource has no memo, or one that is not a `T`. In the second case
    /// every later sync fails as `StateDamaged`, so the agent neither changes the host nor reports Ready.
    pub fn get<T: Default + DeserializeOwned>(&self, id: &ResourceId) -> T {
        let memo = self.get_if_type(id);
        if memo.is_none() && self.by_id.contains_key(id) {
            self.unparsable.get_or_init(|| id.clone());
        }
        memo.unwrap_or_default()
    }

    /// Returns the memo if it is a `T`. This is for a kind whose memo had another type in an earlier release.
    pub fn get_if_type<T: DeserializeOwned>(&self, id: &ResourceId) -> Option<T> {
        self.by_id.get(id)?.parse()
    }

    /// The first resource whose memo [`Self::get`] could not parse.
    pub fn unparsable(&self) -> Option<&ResourceId> {
        self.unparsable.get()
    }

    pub fn set(&mut self, id: &ResourceId, memo: Raw) {
        self.by_id.insert(id.clone(), memo);
    }

    pub fn ids(&self) -> impl Iterator<Item = ResourceId> {
        self.by_id.keys().cloned()
    }

    pub fn unused(&self, ledger: &Ledger) -> Vec<ResourceId> {
        self.ids().filter(|id| !ledger.entries.contains_key(id)).collect()
    }

    pub fn forget(&mut self, id: &ResourceId) {
        self.by_id.remove(id);
    }
}
