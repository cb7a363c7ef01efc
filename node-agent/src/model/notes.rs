//! What is known beside the ledger and the journal.

use std::{collections::BTreeMap, path::PathBuf};

use hostconfig_crds::reference::{Kind, ResourceId};
use serde::{Deserialize, Serialize};

use super::{
    freed_ids::FreedIds,
    journal::Journal,
    ledger::{Ledger, UndoStep},
    raw::Raw,
};

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Notes {
    /// By claim, so that what is deleted comes back as it was.
    pub attributes: BTreeMap<ResourceId, Attributes>,
    /// By config and script.
    pub script_places: BTreeMap<String, BTreeMap<String, ScriptPlace>>,
    /// By config and script: how one with `rerunOnChange` that has never run was when it came.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub script_baselines: BTreeMap<String, BTreeMap<String, ScriptPlace>>,
    /// By config and script: the digest of the Secrets that the host is taken to have from the script.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub script_secrets: BTreeMap<String, BTreeMap<String, String>>,
    /// By config and name: the last write of a sysctl that can't be read back.
    pub blind_writes: BTreeMap<String, BTreeMap<String, BlindWrite>>,
    /// When we removed each package, in seconds since 1970.
    pub package_removals: BTreeMap<String, i64>,
    /// Some may be of claims that are gone.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub pins: Pins,
    /// By config: the scan that the package index was last refreshed for.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub refreshed_for: BTreeMap<String, String>,
    /// By resource and path: the digests of the last versions of each file that a procedure wrote whole.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub own_files: BTreeMap<ResourceId, BTreeMap<PathBuf, Vec<String>>>,
    /// These are never forgotten, since files may keep their owner for ever.
    #[serde(skip_serializing_if = "FreedIds::is_empty")]
    pub freed_ids: FreedIds,
}

/// By package and config: the version that is declared, or nothing for a package from a file.
pub type Pins = BTreeMap<String, BTreeMap<String, Option<String>>>;

/// Those of a file that are neither declared nor the default.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Attributes {
    pub directory: bool,
    pub mode: Option<u32>,
    pub uid: Option<u32>,
    pub gid: Option<u32>,
}

/// As whom, and where, a script ran.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ScriptPlace {
    /// The digest of the journal's record that this belongs to.
    pub digest: String,
    pub user: String,
    pub working_dir: String,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub one_off: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct BlindWrite {
    pub revision: String,
    pub boot_id: String,
}

/// By the config that let go: the Revert that it left undone, because another config has resources
/// of the same names. What that one turns out not to want is undone when it arrives.
pub type Handovers = BTreeMap<String, Vec<UndoStep>>;

/// By claim: its original as it stood before each change that is not known to have been made. After
/// a crash, the host may hold what any of them left.
pub type Superseded = BTreeMap<ResourceId, Vec<Raw>>;

impl Notes {
    pub fn pins_in_force(&self, ledger: &Ledger) -> Pins {
        let mut pins = self.pins.clone();
        pins.retain(|name, by_config| {
            by_config.retain(|config, _| {
                ledger.claim(config, &ResourceId::new(Kind::Package, name)).is_some()
            });
            !by_config.is_empty()
        });
        pins
    }

    pub fn forget_unused(&mut self, ledger: &Ledger, journal: &Journal) {
        self.attributes.retain(|id, _| ledger.is_claimed(id));
        self.own_files.retain(|id, _| ledger.entries.contains_key(id));
        self.package_removals
            .retain(|name, _| ledger.entries.contains_key(&ResourceId::new(Kind::Package, name)));
        self.pins = self.pins_in_force(ledger);
        let claimants = ledger.configs();
        self.blind_writes.retain(|config, _| claimants.contains(config));
        self.script_baselines.retain(|config, baselines| {
            baselines.retain(|name, _| !journal.of(config).scripts.contains_key(name));
            !baselines.is_empty()
        });
        self.script_secrets.retain(|config, digests| {
            digests.retain(|name, _| {
                claimants.contains(config) || journal.of(config).scripts.contains_key(name)
            });
            !digests.is_empty()
        });
        self.script_places.retain(|config, places| {
            places.retain(|name, _| journal.of(config).scripts.contains_key(name));
            !places.is_empty()
        });
    }
}
