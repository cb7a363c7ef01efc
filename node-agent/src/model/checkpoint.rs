//! How things stood before a revision that is not confirmed yet.

use std::collections::{BTreeMap, BTreeSet};

use hostconfig_crds::reference::ResourceId;
use serde::{Deserialize, Serialize};

use super::{
    journal::Trigger,
    ledger::{Entry, UndoStep},
    raw::Raw,
};

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Checkpoint {
    /// The ledger's earlier entry, or `None`, for each resource that the config claimed or has come to claim.
    pub entries: BTreeMap<ResourceId, Option<Entry>>,
    /// The steps of a Revert that the config had not finished when the trial began.
    pub undo: Vec<UndoStep>,
    /// The restores, in the order in which the changes were made.
    pub restores: Vec<Restore>,
    /// The resources that have been changed, and their claims.
    pub changed: BTreeSet<ResourceId>,
}

/// What a rollback does about one change.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Restore {
    pub id: ResourceId,
    pub how: How,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notifies: Vec<(ResourceId, Trigger)>,
    #[serde(default)]
    pub is_done: bool,
}

/// Each `Raw` is a desired state of the restore's kind.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum How {
    PutBack(Raw),
    /// After everything is put back, this resource is restarted, reloaded or run if it has been triggered.
    Answer(Raw),
    /// The change can't be taken back, for the reason given.
    Impossible(String),
}

impl Restore {
    pub fn new(id: ResourceId, how: How) -> Self {
        Self { id, how, notifies: Vec::new(), is_done: false }
    }

    pub fn put_back(id: ResourceId, desired: &impl Serialize) -> Self {
        Self::new(id, How::PutBack(Raw::of(desired)))
    }

    pub fn answer(id: ResourceId, desired: &impl Serialize) -> Self {
        Self::new(id, How::Answer(Raw::of(desired)))
    }

    pub fn is_left_to_put_back(&self) -> bool {
        matches!(self.how, How::PutBack(_)) && !self.is_done
    }
}
