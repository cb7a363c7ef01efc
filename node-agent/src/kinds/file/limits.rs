//! `maxMode` and `ifExists`, which files and trees share.

use std::path::Path;

use hostconfig_crds::resources as spec;
use serde::{Deserialize, Serialize};

use crate::host::Host;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Limits {
    pub max_mode: Option<u32>,
    pub if_exists: bool,
}

impl Limits {
    pub fn of(spec: &spec::File) -> Self {
        Self { max_mode: spec.max_mode.map(|mode| mode.0), if_exists: spec.if_exists }
    }

    /// Unset limits are not serialized, because that would change the stored digests of desired states.
    pub fn are_unset(&self) -> bool {
        *self == Self::default()
    }

    pub fn narrow(self, mode: u32) -> u32 {
        mode & self.max_mode.unwrap_or(u32::MAX)
    }

    pub fn forbid(self, mode: Option<u32>) -> bool {
        mode.is_some_and(|mode| self.narrow(mode) != mode)
    }

    pub fn skips_missing(self, host: &dyn Host, path: impl AsRef<Path>) -> bool {
        self.if_exists && host.find(path.as_ref()).is_ok_and(|found| found.is_none())
    }
}
