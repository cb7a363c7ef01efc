//! Further records that go with the ledger and the journal.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
};

use hostconfig_crds::reference::{Kind, ResourceId};
use serde::{Deserialize, Serialize};

use super::{
    freed_ids::FreedIds,
    journal::Journal,
    layouts::Layout,
    ledger::{Ledger, UndoStep},
    raw::Raw,
    renderer::KeptAnswers,
};

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Notes {
    /// The attributes of each claimed file, so that a deleted file comes back as it was.
    pub attributes: BTreeMap<ResourceId, Attributes>,
    /// Where and as whom each script last ran, by config and script.
    pub script_places: BTreeMap<String, BTreeMap<String, ScriptPlace>>,
    /// For a script with `rerunOnChange` that has never run: how it was first declared, by config and script.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub script_baselines: BTreeMap<String, BTreeMap<String, ScriptPlace>>,
    /// A digest of the Secrets that each script is taken to have applied to the host, by config and script.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub script_secrets: BTreeMap<String, BTreeMap<String, String>>,
    /// The last write of each sysctl that can't be read back, by config and name.
    pub blind_writes: BTreeMap<String, BTreeMap<String, BlindWrite>>,
    /// When we removed each package, in seconds since 1970.
    pub package_removals: BTreeMap<String, i64>,
    /// The pinned packages. Some pins may belong to claims that are gone; see [`Self::pins_in_force`].
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub pins: Pins,
    /// For each config, the scan that the package index was last refreshed for.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub refreshed_for: BTreeMap<String, String>,
    /// For each config, the services that its updates have broken, and that the rollback could not start.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub left_down: BTreeMap<String, BTreeSet<String>>,
    /// The digests of the last versions of each file that a procedure wrote whole, by resource and path.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub own_files: BTreeMap<ResourceId, BTreeMap<PathBuf, Vec<String>>>,
    /// Freed IDs are never forgotten, because files may keep them as their owner for ever.
    #[serde(skip_serializing_if = "FreedIds::is_empty")]
    pub freed_ids: FreedIds,
    /// The earlier orders of the lines of edited files, by path.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub layouts: BTreeMap<String, Layout>,
    /// What the templates of the latest revisions have asked of the host.
    #[serde(skip_serializing_if = "KeptAnswers::is_empty")]
    pub answers: KeptAnswers,
}

/// The declared version, by package and config. It is `None` for a package that comes from a file, or is `Absent`.
pub type Pins = BTreeMap<String, BTreeMap<String, Option<String>>>;

/// The attributes of a file that are neither declared nor the default.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Attributes {
    pub directory: bool,
    pub mode: Option<u32>,
    pub uid: Option<u32>,
    pub gid: Option<u32>,
}

impl Attributes {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// Fills in the missing values from `other`.
    pub fn or(self, other: Self) -> Self {
        Self {
            mode: self.mode.or(other.mode),
            uid: self.uid.or(other.uid),
            gid: self.gid.or(other.gid),
            ..self
        }
    }
}

/// The user and the working directory of a script's run.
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

/// The Revert steps that each config has put off, because another config declares resources of the same
/// names. When that config arrives, the resources that it does not claim are reverted.
pub type Handovers = BTreeMap<String, Vec<UndoStep>>;

/// For each claim, its original as it stood before each change that may not have been made. After a crash,
/// the host may be in the state that any of them describes.
pub type Superseded = BTreeMap<ResourceId, Vec<Raw>>;

impl Notes {
    pub fn pins_in_force(&self, ledger: &Ledger) -> Pins {
        let mut pins = self.pins.clone();
        retain_nested(&mut pins, |name, config| {
            ledger.claim(config, &ResourceId::new(Kind::Package, name)).is_some()
        });
        pins
    }

    pub fn forget_unused(&mut self, ledger: &Ledger, journal: &Journal) {
        self.attributes.retain(|id, _| ledger.is_claimed(id));
        self.own_files.retain(|id, _| ledger.entries.contains_key(id));
        self.package_removals
            .retain(|name, _| ledger.entries.contains_key(&ResourceId::new(Kind::Package, name)));
        self.layouts
            .retain(|path, _| ledger.of_kind(Kind::FileEdit).any(|it| it.0.key.starts_with(path)));
        self.pins = self.pins_in_force(ledger);
        let claimants = ledger.configs();
        self.blind_writes.retain(|config, _| claimants.contains(config));
        let has_run = |config: &str, name: &str| journal.of(config).scripts.contains_key(name);
        retain_nested(&mut self.script_baselines, |config, name| !has_run(config, name));
        retain_nested(&mut self.script_places, |config, name| has_run(config, name));
        retain_nested(&mut self.script_secrets, |config, name| {
            claimants.contains(config) || has_run(config, name)
        });
    }
}

/// Keeps the values whose outer and inner keys `keep` accepts, and drops the inner tables that are then empty.
fn retain_nested<T>(
    tables: &mut BTreeMap<String, BTreeMap<String, T>>,
    keep: impl Fn(&String, &String) -> bool,
) {
    tables.retain(|outer, table| {
        table.retain(|inner, _| keep(outer, inner));
        !table.is_empty()
    });
}
