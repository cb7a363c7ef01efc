//! What a kind remembers of one resource beside its original, which repairs and undos keep up too.

use std::collections::BTreeMap;

use hostconfig_crds::reference::ResourceId;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::{ledger::Ledger, raw::Raw};

/// By resource. Each is of a type of its kind's own, to which a field may be added only with a default.
#[derive(Default, Serialize, Deserialize)]
pub struct Memos(BTreeMap<String, Raw>);

impl Memos {
    pub fn get<T: Default + DeserializeOwned>(&self, id: &ResourceId) -> T {
        self.0.get(&id.to_string()).and_then(Raw::parse).unwrap_or_default()
    }

    pub fn set(&mut self, id: &ResourceId, memo: Raw) {
        self.0.insert(id.to_string(), memo);
    }

    pub fn ids(&self) -> impl Iterator<Item = ResourceId> {
        self.0.keys().filter_map(|id| id.parse().ok())
    }

    pub fn unused(&self, ledger: &Ledger) -> Vec<ResourceId> {
        self.ids().filter(|id| !ledger.entries.contains_key(id)).collect()
    }

    pub fn forget(&mut self, id: &ResourceId) {
        self.0.remove(&id.to_string());
    }
}
