//! Which machine the state belongs to. A cloned disk must inherit neither the node's key nor the
//! record of which scripts have run.

use std::{fs, path::Path};

use hostconfig_crds::seal::Key;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    directory::remove_all,
    disk::Disk,
    envelope,
    layout::{DOCUMENTS, EXT, FORMAT_1_COPY, IDENTITY, JOURNAL, LEDGER, MIGRATING},
};
use crate::{
    host::local::{atomic, platform},
    model::{
        Doing, Problem,
        places::{ORIGINALS, OUTPUT},
    },
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Machine {
    pub machine_id: Option<String>,
    /// The DMI product UUID, which tells clones apart even where the image has kept its machine ID.
    pub product_uuid: Option<String>,
}

impl Machine {
    pub fn local() -> Self {
        Self { machine_id: platform::lasting_machine_id(), product_uuid: platform::product_uuid() }
    }

    /// Only the IDs that both machines have are compared.
    pub fn is(&self, other: &Self) -> bool {
        let agree = |one: &Option<String>, other: &Option<String>| {
            one.as_ref().zip(other.as_ref()).is_none_or(|(a, b)| a.eq_ignore_ascii_case(b))
        };
        agree(&self.machine_id, &other.machine_id) && agree(&self.product_uuid, &other.product_uuid)
    }
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Identity {
    pub machine: Machine,
    key: String,
}

impl Identity {
    pub fn load(disk: &dyn Disk) -> Result<Option<Self>, Problem> {
        Ok(envelope::read(disk, IDENTITY)?.map(|it| it.data))
    }

    pub fn create(disk: &dyn Disk, machine: &Machine, key: &Key) -> Result<(), Problem> {
        envelope::write(disk, IDENTITY, &Self { machine: machine.clone(), key: key.expose() })
    }

    pub fn key(&self, disk: &dyn Disk) -> Result<Key, Problem> {
        self.key.parse().map_err(|_| envelope::damaged(&disk.path(IDENTITY), "its key is not one"))
    }
}

/// Fails if a directory that has no identity has records. The empty documents of an interrupted first
/// start are allowed, in any format.
pub fn expect_unused(disk: &dyn Disk) -> Result<(), Problem> {
    for (name, field) in [(JOURNAL, "bootId"), (JOURNAL, "configs"), (LEDGER, "entries")] {
        let Some(document) = envelope::read::<Value>(disk, name)? else { continue };
        let value = &document.data[field];
        if value != "" && value.as_object().is_none_or(|table| !table.is_empty()) {
            return Err(envelope::missing(&disk.path(IDENTITY)));
        }
    }
    Ok(())
}

/// Sets another machine's records aside, and deletes every copy of its key. The identity is deleted
/// last, so that the next start repeats this after a crash.
pub fn disown(directory: &Path) -> Result<(), Problem> {
    let aside = directory.join("other-machine");
    tracing::warn!(
        "the state in {} is another machine's, as on a cloned disk; moving it to {} and starting afresh",
        directory.display(),
        aside.display()
    );
    remove_all(&directory.join(FORMAT_1_COPY))?;
    remove_all(&directory.join(MIGRATING))?;
    fs::create_dir_all(&aside).doing("create", &aside)?;
    for name in DOCUMENTS.into_iter().chain([ORIGINALS, OUTPUT, EXT]) {
        let (from, to) = (directory.join(name), aside.join(name));
        if from.exists() {
            remove_all(&to)?;
            fs::rename(&from, to).doing("move", from)?;
        }
    }
    atomic::sync_directory(directory).doing("sync", directory)?;
    remove_all(&directory.join(IDENTITY))
}
