//! The desired state and the original state of a unit.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use hostconfig_crds::resources::ServiceState;
use serde::{Deserialize, Serialize};

use crate::model::places::{UNIT_DIRECTORIES, template_of, unit_name};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Service {
    /// The name has no `.service` suffix, so that both spellings are one resource.
    pub name: String,
    pub state: Option<ServiceState>,
    pub enabled: Option<bool>,
    pub masked: Option<bool>,
    /// The unit file and the drop-ins that the same config declares.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub defined_by: Vec<String>,
    /// Individual links that a Revert or a rollback puts back.
    #[serde(default, skip_serializing_if = "Links::is_empty")]
    pub links: Links,
    #[serde(default, skip_serializing_if = "Purpose::is_declared")]
    pub purpose: Purpose,
}

/// The target of each link, or `None` where there is no link.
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
    /// The mask is in /run, so a boot removes it.
    MaskedUntilBoot,
    /// A state such as `static`, on which enabling has no effect.
    Fixed(String),
}

/// The state before our first change. Only the fields that we have changed are set.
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
    /// The state in which a rollback leaves a unit that was running before the change.
    pub fn running_again(name: &str) -> Self {
        let (name, state) = (name.to_owned(), Some(ServiceState::Running));
        Self { name, state, purpose: Purpose::RollBack, ..Self::default() }
    }

    /// Adds a declared file to `defined_by` if systemd reads it for this unit. Returns whether it does.
    pub fn note_file(&mut self, path: &Path) -> bool {
        let is_read = self.is_defined_by(path) && !path.starts_with("/etc/init.d");
        if is_read {
            self.defined_by.extend(path.to_str().map(str::to_owned));
        }
        is_read
    }

    /// Whether a daemon reload is not enough. After one, a running socket has closed its old address
    /// without opening the new one, and a timer that has elapsed ignores its new schedule.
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
