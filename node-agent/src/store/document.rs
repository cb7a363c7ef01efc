//! One part of the records, as the files that hold it.
//!
//! The first release refuses a kind that it doesn't know in its files. So the records of each later
//! kind are saved apart, in a folder that only the releases with that kind look at.

use std::collections::HashMap;

use hostconfig_crds::reference::Kind;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{
    Value,
    value::{RawValue, to_raw_value},
};

use super::{
    by_kind::{self, Piece, Places},
    disk::Disk,
    envelope::{self, damaged, sha256},
};
use crate::model::{
    places::kind_folder,
    problem::{Doing, Problem},
    tracked::Tracked,
};

pub struct Document {
    name: &'static str,
    places: Places,
    /// Otherwise it need not exist, and is not written while it is empty.
    is_required: bool,
    later_kinds: Vec<Kind>,
    /// Records of kinds that this release doesn't know, which were found in it all the same.
    unknown: Vec<Piece>,
    /// Of each file, as it is on disk.
    checksums: HashMap<String, String>,
}

impl Document {
    pub fn new(name: &'static str, places: Places, later_kinds: &[Kind]) -> Self {
        let (is_required, later_kinds) = (!name.starts_with("ext/"), later_kinds.to_vec());
        Self {
            name,
            places,
            is_required,
            later_kinds,
            unknown: Vec::new(),
            checksums: HashMap::new(),
        }
    }

    pub fn has_unknown_records(&self) -> bool {
        !self.unknown.is_empty()
    }

    /// Those that have been read or written.
    pub fn files(&self) -> impl Iterator<Item = &str> {
        self.checksums.keys().map(String::as_str)
    }

    pub fn load<T: Default + DeserializeOwned, Summary>(
        &mut self,
        disk: &dyn Disk,
    ) -> Result<Tracked<T, Summary>, Problem> {
        let path = disk.path(self.name);
        let not_understood = |_| damaged(&path, "its content is not understood");
        let mut pieces: Vec<Piece> = Vec::new();
        for name in self.later_kinds.iter().map(|kind| self.file_of(*kind)).collect::<Vec<_>>() {
            if let Some((found, checksum)) = envelope::read::<Vec<Piece>>(disk, &name)? {
                pieces.extend(found);
                self.checksums.insert(name, checksum);
            }
        }
        let parse = |json: &str| match serde_json::from_str(json) {
            Ok(value) if pieces.is_empty() => Ok((value, Vec::new())),
            _ => {
                let mut whole: Value = serde_json::from_str(json)?;
                by_kind::put_back(&mut whole, pieces.clone());
                let is_unknown = |kind: &str| !kind.is_empty() && kind.parse::<Kind>().is_err();
                let unknown = by_kind::take(&mut whole, self.places, &is_unknown);
                Ok((serde_json::from_value(whole)?, unknown))
            }
        };
        let (value, unknown) = match envelope::read_with(disk, self.name, parse)? {
            Some((parsed, checksum)) => {
                self.checksums.insert(self.name.to_owned(), checksum);
                parsed
            }
            None if self.is_required => return Err(damaged(&path, "it is missing")),
            None => parse("{}").map_err(not_understood)?,
        };
        self.unknown = unknown;
        Ok(Tracked::saved(value))
    }

    /// Writes only the files that would differ.
    pub fn save<T: Default + Serialize, Summary>(
        &mut self,
        disk: &dyn Disk,
        value: &mut Tracked<T, Summary>,
    ) -> Result<(), Problem> {
        if !value.edited {
            return Ok(());
        }
        let mut json = to_raw_value(&**value).doing("encode", self.name)?;
        let is_mentioned = |kind: &Kind| json.get().contains(&format!("\"{}:", kind.as_str()));
        let mut pieces = Vec::new();
        if self.has_unknown_records() || self.later_kinds.iter().any(is_mentioned) {
            let mut whole = serde_json::to_value(&**value).doing("encode", self.name)?;
            let is_later = |kind: &str| self.later_kinds.iter().any(|it| it.as_str() == kind);
            pieces = by_kind::take(&mut whole, self.places, &is_later);
            by_kind::put_back(&mut whole, self.unknown.clone());
            json = to_raw_value(&whole).doing("encode", self.name)?;
        }
        for kind in self.later_kinds.clone() {
            let own: Vec<&Piece> = pieces.iter().filter(|it| it.kind() == kind.as_str()).collect();
            let json = to_raw_value(&own).doing("encode", self.name)?;
            self.write(disk, self.file_of(kind), &json, own.is_empty())?;
        }
        let empty = to_raw_value(&T::default()).doing("encode", self.name)?;
        self.write(
            disk,
            self.name.to_owned(),
            &json,
            !self.is_required && json.get() == empty.get(),
        )?;
        value.edited = false;
        Ok(())
    }

    fn write(
        &mut self,
        disk: &dyn Disk,
        name: String,
        json: &RawValue,
        may_be_absent: bool,
    ) -> Result<(), Problem> {
        let checksum = sha256(json);
        if !self.checksums.get(&name).map_or(may_be_absent, |saved| *saved == checksum) {
            envelope::write(disk, &name, json, &checksum)?;
            self.checksums.insert(name, checksum);
        }
        Ok(())
    }

    fn file_of(&self, kind: Kind) -> String {
        format!("{}/{}", kind_folder(kind), self.name.trim_start_matches("ext/"))
    }
}
