//! What a config can declare about a host. Doc comments here are the `kubectl explain` manual.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    is_default,
    reference::{Kind, Reference, ResourceId},
    values::{Duration, FileMode},
};

/// The fields that every resource takes, borrowed from whichever kind it is.
pub struct Common<'a> {
    pub id: ResourceId,
    /// The position in its own list.
    pub index: usize,
    pub requires: &'a [Reference],
    /// Each trigger field of the kind, by name.
    pub triggers: Vec<(&'static str, &'a [Reference])>,
    pub when: Option<&'a str>,
    pub disruption: Option<Disruption>,
    pub reboot_if: Option<&'a str>,
    pub removal_policy: Option<RemovalPolicy>,
}

impl Common<'_> {
    /// The resource's place in the manifest, such as `spec.files[2]`.
    pub fn field(&self) -> String {
        format!("spec.{}s[{}]", self.id.kind.as_str(), self.index)
    }

    /// Every reference, with the field that holds it.
    pub fn edges(&self) -> impl Iterator<Item = (&'static str, usize, &ResourceId)> {
        std::iter::once(("requires", self.requires)).chain(self.triggers.iter().copied()).flat_map(
            |(field, list)| list.iter().enumerate().map(move |(index, to)| (field, index, &to.0)),
        )
    }
}

/// Declares a resource kind with the common fields. serde can't flatten and refuse unknown fields
/// at once, hence a macro.
macro_rules! resource {
    (
        $(#[$meta:meta])*
        $name:ident keyed by $key:ident, triggers [$($label:literal => $trigger:ident),*], rules [$($rule:tt),*]
        { $($fields:tt)* }
    ) => {
        $(#[$meta])*
        #[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
        #[serde(rename_all = "camelCase", deny_unknown_fields)]
        #[schemars(extend("x-kubernetes-validations" = [
            {
                "rule": "!has(self.rebootIf) || (has(self.disruption) && self.disruption == 'Reboot')",
                "message": "rebootIf needs disruption: Reboot",
            },
            $($rule),*
        ]))]
        pub struct $name {
            $($fields)*
            /// Resources that must succeed first. One that `when` skips counts as satisfied.
            #[serde(default, skip_serializing_if = "Vec::is_empty")]
            #[schemars(length(max = 1000))]
            pub requires: Vec<Reference>,
            /// A template expression, such as `os.family == "debian"`. False skips the resource.
            #[serde(skip_serializing_if = "Option::is_none")]
            pub when: Option<String>,
            /// `Drain` the node first, or drain and `Reboot` it, whenever this resource has to change, restart or run.
            #[serde(skip_serializing_if = "Option::is_none")]
            pub disruption: Option<Disruption>,
            /// With `disruption: Reboot`, a command run after the change. The node reboots only if it exits 0.
            #[serde(skip_serializing_if = "Option::is_none")]
            pub reboot_if: Option<String>,
            /// Overrides the config's `removalPolicy` for this resource.
            #[serde(skip_serializing_if = "Option::is_none")]
            pub removal_policy: Option<RemovalPolicy>,
        }

        impl $name {
            pub fn common(&self, index: usize) -> Common<'_> {
                Common {
                    id: ResourceId::new(Kind::$name, &self.$key),
                    index,
                    requires: &self.requires,
                    triggers: vec![$(($label, &self.$trigger)),*],
                    when: self.when.as_deref(),
                    disruption: self.disruption,
                    reboot_if: self.reboot_if.as_deref(),
                    removal_policy: self.removal_policy,
                }
            }
        }
    };
}

mod files;
mod kernel;
mod sources;
mod system;

pub use self::{
    files::{File, FileEdit, FileType, LineEdit, Merge, MergeFormat},
    kernel::{KernelModule, ModuleState, Sysctl},
    sources::{ContentSource, KeyRef, Source},
    system::{EnvVar, Package, Script, Service, ServiceState},
};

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
    #[default]
    Retain,
    Revert,
}
