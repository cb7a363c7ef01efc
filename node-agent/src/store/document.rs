//! One part of the records, and the file that holds it.

use serde::{Serialize, de::DeserializeOwned};

use super::{
    disk::Disk,
    envelope::{self, Envelope, FORMAT},
};
use crate::model::{Problem, Tracked};

pub struct Document {
    name: &'static str,
    is_required: bool,
    /// The checksum of the file on disk, or `None` while there is no file.
    sha256: Option<String>,
}

impl Document {
    pub fn required(name: &'static str) -> Self {
        Self { name, is_required: true, sha256: None }
    }

    /// The file of an optional document is not created until there is something to put in it.
    pub fn optional(name: &'static str) -> Self {
        Self { name, is_required: false, sha256: None }
    }

    /// The file's name, once the file has been read or written.
    pub fn existing_file(&self) -> Option<&str> {
        self.sha256.is_some().then_some(self.name)
    }

    pub fn load<T: Default + DeserializeOwned, Summary>(
        &mut self,
        disk: &dyn Disk,
    ) -> Result<Tracked<T, Summary>, Problem> {
        match envelope::read_format(disk, self.name, FORMAT)? {
            Some(Envelope { sha256, data, .. }) => {
                self.sha256 = Some(sha256);
                Ok(Tracked::saved(data))
            }
            None if self.is_required => Err(envelope::missing(&disk.path(self.name))),
            None => Ok(Tracked::saved(T::default())),
        }
    }

    /// Writes the file, unless it has this content already.
    pub fn save<T: Default + Serialize, Summary>(
        &mut self,
        disk: &dyn Disk,
        value: &mut Tracked<T, Summary>,
    ) -> Result<(), Problem> {
        if !value.edited {
            return Ok(());
        }
        let new = Envelope::of(&**value, self.name)?;
        let is_current = match &self.sha256 {
            Some(saved) => *saved == new.sha256,
            None if self.is_required => false,
            None => Envelope::of(&T::default(), self.name)?.sha256 == new.sha256,
        };
        if !is_current {
            disk.replace(self.name, &new.to_bytes(self.name)?)?;
            self.sha256 = Some(new.sha256);
        }
        value.edited = false;
        Ok(())
    }
}
