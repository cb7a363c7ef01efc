use std::{collections::BTreeMap, sync::Arc};

use serde::{Deserialize, Serialize};

use super::spec::{RebootPolicy, UpdateDisruption, Updates};
use crate::{check::names, is_default};

/// A version for each package name.
pub type PackageSet = BTreeMap<String, String>;
/// A package set for each OS release and architecture, such as `debian 12 amd64`.
pub type PackageSets = BTreeMap<String, PackageSet>;

/// The part of `spec.updates` in a revision. Scope and schedule are left out, so changing them starts no
/// rollout.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Frozen {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub exclude: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub include: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub disruption: UpdateDisruption,
    #[serde(skip_serializing_if = "is_default")]
    pub reboot: RebootPolicy,
    #[serde(skip_serializing_if = "is_default")]
    pub sets: Arc<PackageSets>,
}

impl From<&Updates> for Frozen {
    fn from(updates: &Updates) -> Self {
        let Updates { exclude, include, disruption, reboot, .. } = updates.clone();
        Self { exclude, include, disruption, reboot, sets: Arc::default() }
    }
}

/// Refuses options, paths and patterns, because an entry of a set reaches every node's package manager.
pub fn check_exact(name: &str, version: &str) -> Result<(), String> {
    names::package_name(name).and(names::package_version(version))?;
    if version.ends_with('*') { Err("must have one exact version".to_owned()) } else { Ok(()) }
}
