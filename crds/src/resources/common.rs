use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::reference::{Reference, ResourceId};

/// Matches a normalized absolute path, or a template, which is checked after it is rendered.
pub(super) const PATH_PATTERN: &str =
    r"^(\{[{%][^\x00\n]*|(/([^/.\x00\n][^/\x00\n]*|\.[^/.\x00\n][^/\x00\n]*|\.\.[^/\x00\n]+))+)$";

/// The fields that every resource takes, borrowed from whichever kind it is.
pub struct Common<'a> {
    pub id: ResourceId,
    /// The position of the resource in the list of its kind.
    pub index: usize,
    pub requires: &'a [Reference],
    /// The name and references of each trigger field, such as `restartOn`.
    pub triggers: Vec<(&'static str, &'a [Reference])>,
    pub when: Option<&'a str>,
    pub for_each: Option<&'a str>,
    pub disruption: Option<Disruption>,
    pub reboot_if: Option<&'a str>,
    pub removal_policy: Option<RemovalPolicy>,
}

impl Common<'_> {
    /// Returns the resource's path in the manifest, such as `spec.files[2]`.
    pub fn field(&self) -> String {
        format!("spec.{}[{}]", self.id.kind.list_field(), self.index)
    }

    /// Returns every reference, with the name of its field and its position there.
    pub fn edges(&self) -> impl Iterator<Item = (&'static str, usize, &ResourceId)> {
        std::iter::once(("requires", self.requires)).chain(self.triggers.iter().copied()).flat_map(
            |(field, list)| list.iter().enumerate().map(move |(index, to)| (field, index, &to.0)),
        )
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Presence {
    #[default]
    Present,
    Absent,
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
pub enum Disruption {
    Drain,
    Reboot,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum RemovalPolicy {
    // A HostState or a ledger that names no policy means this. For a HostConfig, see its `removal_policy()`.
    #[default]
    Retain,
    RevertDropped,
    Revert,
}
