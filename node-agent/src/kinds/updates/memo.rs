//! What the agent remembers of each config's upgrade.

use std::collections::{BTreeMap, BTreeSet};

use hostconfig_crds::{
    reference::{Kind, ResourceId},
    updates::PackageSet,
};
use serde::{Deserialize, Serialize};

use crate::model::{Raw, Records};

pub const KEY: &str = "packages";

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Memo {
    /// A digest of all the inputs for which the set was resolved.
    pub of: String,
    /// The last manual retry.
    pub retry: Option<String>,
    /// The services that a rollback has left down have been started since the last transaction and retry.
    pub has_started_services: bool,
    pub downloaded: BTreeSet<String>,
    /// The packages that can't be upgraded, each with the cause.
    pub blocked: BTreeMap<String, String>,
    /// The later versions that a new node has taken, because the set's had left the repositories.
    pub substitutes: PackageSet,
    pub has_removed_kernels: bool,
    /// The last transaction was to remove old kernels, or to take a half-done upgrade back.
    pub has_only_prepared: bool,
    /// The lines in which the package manager has reported a failed script of a package that it installed anyway.
    pub failed_scripts: Vec<String>,
    pub aftermath: Aftermath,
    /// The versions that an upgrade has replaced, until that upgrade is whole. A new package has no version.
    pub replaced: BTreeMap<String, Option<String>>,
}

/// What the last transaction has left to do for the running services.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Aftermath {
    /// The rest holds only in this boot.
    pub boot_id: String,
    /// The processes have yet to be looked at.
    pub is_unchecked: bool,
    /// The services that were found to use replaced files.
    pub stale: BTreeSet<String>,
    pub to_restart: Vec<String>,
    /// The services that have been restarted, and are not yet known to have survived that.
    pub restarted: Vec<String>,
}

fn id() -> ResourceId {
    ResourceId::new(Kind::Updates, KEY)
}

pub fn all(records: &Records) -> BTreeMap<String, Memo> {
    records.memos.get(&id())
}

pub fn store(records: &mut Records, config: &str, memo: Memo) {
    let mut all = all(records);
    all.retain(|other, _| records.ledger.claim(other, &id()).is_some());
    all.insert(config.to_owned(), memo);
    records.memos.edit().set(&id(), Raw::of(&all));
}
