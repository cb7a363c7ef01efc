//! A JSON file that is replaced whole, and that shows when it is damaged or too new.

use std::{
    fs, io,
    ops::Deref,
    path::{Path, PathBuf},
};

use hostconfig_crds::reason::Reason;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::value::RawValue;
use sha2::{Digest, Sha256};

use crate::{
    host::atomic,
    problem::{Doing, Problem},
};

const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Envelope<'a> {
    format: u32,
    sha256: &'a str,
    #[serde(borrow)]
    data: &'a RawValue,
}

pub struct Document<T> {
    path: PathBuf,
    value: T,
    edited: bool,
    saved_sha256: String,
}

impl<T: Default + Serialize + DeserializeOwned> Document<T> {
    pub fn open(path: PathBuf, must_exist: bool) -> Result<Self, Problem> {
        if !must_exist {
            return Ok(Self {
                path,
                value: T::default(),
                edited: true,
                saved_sha256: String::new(),
            });
        }
        let (value, saved_sha256) = read(&path)?.ok_or_else(|| damaged(&path, "it is missing"))?;
        Ok(Self { path, value, edited: false, saved_sha256 })
    }

    /// One that need not exist, and is not written while it is empty.
    pub fn open_optional(path: PathBuf, may_exist: bool) -> Result<Self, Problem> {
        let (value, saved_sha256) = match may_exist.then(|| read(&path)).transpose()?.flatten() {
            Some(found) => found,
            None => {
                let empty =
                    serde_json::value::to_raw_value(&T::default()).doing("encode", &path)?;
                (T::default(), sha256(&empty))
            }
        };
        Ok(Self { path, value, edited: false, saved_sha256 })
    }

    /// The edit reaches the disk with the next [`Self::save`].
    pub fn edit(&mut self) -> &mut T {
        self.edited = true;
        &mut self.value
    }

    pub fn save(&mut self) -> Result<(), Problem> {
        if self.edited {
            let data = serde_json::value::to_raw_value(&self.value).doing("encode", &self.path)?;
            if sha256(&data) != self.saved_sha256 {
                self.saved_sha256 = write(&self.path, &data)?;
            }
            self.edited = false;
        }
        Ok(())
    }
}

impl<T> Deref for Document<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

/// The content and its checksum, or nothing if there is no such file.
pub fn read<T: DeserializeOwned>(path: &Path) -> Result<Option<(T, String)>, Problem> {
    #[derive(Deserialize)]
    struct Versioned {
        format: u32,
    }

    let bytes = match fs::read(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        other => other.map_err(|error| damaged(path, &error.to_string()))?,
    };
    let envelope = serde_json::from_slice::<Envelope<'_>>(&bytes);
    let format = envelope.as_ref().map(|envelope| envelope.format).ok();
    let format = format.or_else(|| {
        serde_json::from_slice(&bytes).map(|versioned: Versioned| versioned.format).ok()
    });
    if let Some(format) = format.filter(|format| *format > FORMAT) {
        let message = format!(
            "{} has format {format}, and this agent reads up to {FORMAT}. It is left untouched; upgrade the agent.",
            path.display()
        );
        return Err(Problem::new(Reason::StateTooNew, message).hopeless());
    }
    // A parser's message could quote the node's key.
    let envelope = envelope.map_err(|_| damaged(path, "it is not whole JSON"))?;
    if sha256(envelope.data) != envelope.sha256 {
        return Err(damaged(path, "its checksum is wrong"));
    }
    let value = serde_json::from_str(envelope.data.get())
        .map_err(|_| damaged(path, "its content is not understood"))?;
    Ok(Some((value, envelope.sha256.to_owned())))
}

/// Returns the checksum.
pub fn write(path: &Path, data: &RawValue) -> Result<String, Problem> {
    let sha256 = sha256(data);
    let bytes = serde_json::to_vec(&Envelope { format: FORMAT, sha256: &sha256, data })
        .doing("encode", path)?;
    atomic::replace_private(path, &bytes).doing("write", path)?;
    Ok(sha256)
}

pub fn damaged(path: &Path, how: &str) -> Problem {
    let message = format!(
        "{} is damaged: {how}. Nothing is changed on this host. Restore the directory, or move it away to start afresh; \
         run-once scripts then run again, and Revert has no originals.",
        path.display()
    );
    Problem::new(Reason::StateDamaged, message).hopeless()
}

fn sha256(data: &RawValue) -> String {
    hex::encode(Sha256::digest(data.get()))
}
