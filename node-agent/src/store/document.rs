//! Reads and writes the files that hold the parts of the records.

use std::collections::HashMap;

use serde::{Serialize, de::DeserializeOwned};

use super::{
    disk::Disk,
    envelope::{self, Envelope, FORMAT},
    layout::{ASSIGNMENTS, DOCUMENTS, HISTORY, JOURNAL, LEDGER, NODE},
};
use crate::model::{Problem, Tracked};

/// The file of any other document is not created until there is something to put in it.
const REQUIRED: [&str; 3] = [LEDGER, JOURNAL, ASSIGNMENTS];

/// The checksum of each file that has been read or written, by name.
#[derive(Default)]
pub struct Documents(HashMap<&'static str, String>);

impl Documents {
    /// The files that have been read or written, and that the agent can't do without.
    pub fn needed_files(&self) -> impl Iterator<Item = &'static str> {
        DOCUMENTS
            .into_iter()
            .filter(|name| ![HISTORY, NODE].contains(name) && self.0.contains_key(name))
    }

    pub fn load<T: Default + DeserializeOwned, Summary>(
        &mut self,
        disk: &dyn Disk,
        name: &'static str,
    ) -> Result<Tracked<T, Summary>, Problem> {
        match envelope::read_format(disk, name, FORMAT)? {
            Some(Envelope { sha256, data, .. }) => {
                self.0.insert(name, sha256);
                Ok(Tracked::saved(data))
            }
            None if REQUIRED.contains(&name) => Err(envelope::missing(&disk.path(name))),
            None => Ok(Tracked::saved(T::default())),
        }
    }

    /// Writes the file, unless it has this content already.
    pub fn save<T: Default + Serialize, Summary>(
        &mut self,
        disk: &dyn Disk,
        name: &'static str,
        value: &mut Tracked<T, Summary>,
    ) -> Result<(), Problem> {
        if !value.edited {
            return Ok(());
        }
        let new = Envelope::of(&**value, name)?;
        let is_current = match self.0.get(name) {
            Some(saved) => *saved == new.sha256,
            None if REQUIRED.contains(&name) => false,
            None => Envelope::of(&T::default(), name)?.sha256 == new.sha256,
        };
        if !is_current {
            disk.replace(name, &new.to_bytes(name)?)?;
            self.0.insert(name, new.sha256);
        }
        value.edited = false;
        Ok(())
    }
}
