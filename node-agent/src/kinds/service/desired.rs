//! What a unit is to be, and how it was.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use hostconfig_crds::resources::ServiceState;
use serde::{Deserialize, Serialize};

use crate::model::places::{UNIT_DIRECTORIES, template_of, unit_name};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Service {
    /// Without `.service`, so that both spellings are one resource.
    pub name: String,
    pub state: Option<ServiceState>,
    pub enabled: Option<bool>,
    pub masked: Option<bool>,
    /// The unit's file and drop-ins, as far as the same config declares them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub defined_by: Vec<String>,
    /// Single links that a Revert or a rollback puts back.
    #[serde(default, skip_serializing_if = "Links::is_empty")]
    pub links: Links,
    #[serde(default, skip_serializing_if = "Purpose::is_declared")]
    pub purpose: Purpose,
}

/// Maps the path of a link to its target, or to nothing where there is no link.
pub type Links = BTreeMap<PathBuf, Option<String>>;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Purpose {
    #[default]
    Declared,
    Revert,
    RollBack,
}

impl Purpose {
    fn is_declared(&self) -> bool {
        *self == Self::Declared
    }
}

/// Whether a unit starts at boot.
#[derive(Debug, Default, PartialEq)]
pub enum Startup {
    Enabled,
    #[default]
    Disabled,
    Masked,
    /// The mask is in /run.
    MaskedUntilBoot,
    /// Such as `static`: enabling means nothing to it.
    Fixed(String),
}

/// Only what we have changed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Original {
    pub state: Option<ServiceState>,
    pub enabled: Option<bool>,
    pub masked: Option<bool>,
    /// The links that `enabled` and `masked` do not account for.
    #[serde(default, skip_serializing_if = "Links::is_empty")]
    pub links: Links,
}

impl Service {
    /// Takes note of a declared file that systemd reads for this unit, and says whether it is one.
    pub fn note_file(&mut self, path: &Path) -> bool {
        let is_read = self.is_defined_by(path) && !path.starts_with("/etc/init.d");
        self.defined_by.extend(path.to_str().filter(|_| is_read).map(str::to_owned));
        is_read
    }

    /// After a reload, a running socket has closed its old address without opening the new one, and
    /// a timer that has elapsed ignores its new schedule.
    pub fn must_restart_on_its_files(&self) -> bool {
        self.state == Some(ServiceState::Running)
            && (self.name.ends_with(".socket") || self.name.ends_with(".timer"))
    }

    pub fn unit(&self) -> String {
        unit_name(&self.name)
    }

    /// Whether `path` is this unit's file, its template's, or a drop-in of either.
    pub fn is_defined_by(&self, path: &Path) -> bool {
        let Some(inside) = UNIT_DIRECTORIES
            .iter()
            .find_map(|directory| path.strip_prefix(directory).ok()?.iter().next()?.to_str())
        else {
            return false;
        };
        let (file, unit) = (inside.strip_suffix(".d").unwrap_or(inside), self.unit());
        let template = template_of(&unit);
        file == unit || file == self.name || Some(file) == template.as_deref()
    }
}
