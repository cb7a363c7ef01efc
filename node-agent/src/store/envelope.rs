//! The wrapper of every stored JSON file. Its checksum shows damage, and its format a newer release.

use std::{io, path::Path};

use hostconfig_crds::reason::Reason;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::value::{RawValue, to_raw_value};
use sha2::{Digest, Sha256};

use super::disk::Disk;
use crate::model::{Doing, Problem};

pub const FORMAT: u32 = 2;

#[derive(Serialize, Deserialize)]
pub struct Envelope<T> {
    pub format: u32,
    pub sha256: String,
    pub data: T,
}

impl Envelope<Box<RawValue>> {
    pub fn of(data: &(impl Serialize + ?Sized), name: &str) -> Result<Self, Problem> {
        let data = to_raw_value(data).doing("encode", name)?;
        Ok(Self { format: FORMAT, sha256: sha256(&data), data })
    }

    pub fn to_bytes(&self, name: &str) -> Result<Vec<u8>, Problem> {
        serde_json::to_vec(self).doing("encode", name)
    }
}

/// Reads a file of this format or an earlier one. Returns `None` if there is no such file.
pub fn read<T: DeserializeOwned>(
    disk: &dyn Disk,
    name: &str,
) -> Result<Option<Envelope<T>>, Problem> {
    #[derive(Deserialize)]
    struct Versioned {
        format: u32,
    }

    let path = &disk.path(name);
    let bytes = match disk.read(name) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        other => other.map_err(|error| damaged(path, &error.to_string()))?,
    };
    let envelope = serde_json::from_slice::<Envelope<&RawValue>>(&bytes);
    let format = match &envelope {
        Ok(envelope) => envelope.format,
        // A later format may have another wrapper.
        Err(_) => serde_json::from_slice(&bytes).map_or(FORMAT, |it: Versioned| it.format),
    };
    if format > FORMAT {
        let cause =
            format!("{} has format {format}, and this agent reads up to {FORMAT}", path.display());
        let advice = "It is left untouched; upgrade the agent.";
        return Err(Problem::new(Reason::StateTooNew, cause).advise(advice).permanent());
    }
    // The parser's message is left out, because it could quote the node's key.
    let envelope = envelope.map_err(|_| damaged(path, "it is not whole JSON"))?;
    if sha256(envelope.data) != envelope.sha256 {
        return Err(damaged(path, "its checksum is wrong"));
    }
    let data = serde_json::from_str(envelope.data.get()).map_err(|_| not_understood(path))?;
    Ok(Some(Envelope { format, sha256: envelope.sha256, data }))
}

/// Reads a file that must have the same `format` as the directory's identity.
pub fn read_format<T: DeserializeOwned>(
    disk: &dyn Disk,
    name: &str,
    format: u32,
) -> Result<Option<Envelope<T>>, Problem> {
    match read(disk, name)? {
        Some(found) if found.format != format => {
            let how = format!("it has format {}, in a directory of format {format}", found.format);
            Err(damaged(&disk.path(name), &how))
        }
        found => Ok(found),
    }
}

pub fn write(disk: &dyn Disk, name: &str, data: &(impl Serialize + ?Sized)) -> Result<(), Problem> {
    disk.replace(name, &Envelope::of(data, name)?.to_bytes(name)?)
}

pub fn missing(path: &Path) -> Problem {
    damaged(path, "it is missing")
}

pub fn not_understood(path: &Path) -> Problem {
    damaged(path, "its content is not understood")
}

pub fn damaged(path: &Path, how: &str) -> Problem {
    let advice = "Nothing is changed on this host. Restore the directory, or move it away to start afresh; \
                  run-once scripts then run again, and Revert has no originals.";
    let cause = format!("{} is damaged: {how}", path.display());
    Problem::new(Reason::StateDamaged, cause).advise(advice).permanent()
}

fn sha256(data: &RawValue) -> String {
    hex::encode(Sha256::digest(data.get()))
}
