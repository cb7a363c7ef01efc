//! The parts of a resource kind: a [`resource!`], its [`Rules`], and a row in the table of kinds.

use super::{
    common::{Common, Disruption},
    sources::SourcedField,
};
use crate::{
    check::Checker,
    reference::{Reference, ResourceId},
};

/// The validation and defaults of one resource kind.
pub(crate) trait Rules {
    /// Checks the kind's own fields. The checks repeat the schema's rules, because a file that is applied
    /// directly never meets an API server.
    fn check(&self, checker: &mut Checker);

    /// Returns the fields that name a ConfigMap or Secret. Only these sources are put in the revision.
    fn sources(&self) -> Vec<SourcedField<'_>> {
        Vec::new()
    }

    /// Returns the disruption that every change of this kind needs, even if the user declares none.
    fn implied_disruption(&self) -> Option<Disruption> {
        None
    }

    /// Returns [`FORMAT`](crate::revision::FORMAT) if the entry uses a field that only this release's agent knows.
    fn format(&self) -> u32 {
        1
    }

    /// Unsets each optional field that has its default value, so that writing a default renames no revision.
    fn drop_defaults(&mut self) {}
}

/// An entry in one of the spec's lists. The table of kinds implements this trait.
#[diagnostic::on_unimplemented(message = "`{Self}` has no row in the table in `kinds.rs`")]
pub(crate) trait Entry: Rules {
    fn key(&self) -> &String;
    fn id(&self) -> ResourceId;
    fn common(&self, index: usize) -> Common<'_>;
}

/// The type of a trigger field. The list is optional where an empty list has a meaning of its own.
pub(crate) trait References {
    fn list(&self) -> &[Reference];
}

impl References for Vec<Reference> {
    fn list(&self) -> &[Reference] {
        self
    }
}

impl References for Option<Vec<Reference>> {
    fn list(&self) -> &[Reference] {
        self.as_deref().unwrap_or_default()
    }
}

/// Declares a resource kind with the common fields. This is a macro because serde can't combine `flatten` with
/// `deny_unknown_fields`.
macro_rules! resource {
    (
        $(#[$meta:meta])*
        $name:ident, triggers [$($label:literal => $trigger:ident),*], rules [$($rule:tt),*]
        { $($fields:tt)* }
    ) => {
        $(#[$meta])*
        #[derive(Clone, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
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
            /// Resources that must succeed first. A resource that `when` skips counts as succeeded.
            #[serde(default, skip_serializing_if = "Vec::is_empty")]
            #[schemars(length(max = 1000))]
            pub requires: Vec<$crate::reference::Reference>,
            /// A template expression, such as `os.family == "debian"`. If false, the resource is skipped.
            #[serde(skip_serializing_if = "Option::is_none")]
            pub when: Option<String>,
            /// An expression that gives a list or a map, such as `vars.tools`. The entry is repeated for each element,
            /// which templates read as `item`. Write `tool in vars.tools` to give the element another name.
            #[serde(skip_serializing_if = "Option::is_none")]
            pub for_each: Option<String>,
            /// `Drain` drains the node before this resource changes, restarts or runs. `Reboot` also reboots
            /// the node afterwards.
            #[serde(skip_serializing_if = "Option::is_none")]
            pub disruption: Option<$crate::resources::common::Disruption>,
            /// With `disruption: Reboot`, a command run after the change. The node reboots only if it exits 0.
            #[serde(skip_serializing_if = "Option::is_none")]
            pub reboot_if: Option<String>,
            /// Overrides the config's `removalPolicy` for this resource.
            #[serde(skip_serializing_if = "Option::is_none")]
            pub removal_policy: Option<$crate::resources::common::RemovalPolicy>,
        }

        impl $name {
            pub fn common(&self, index: usize) -> $crate::resources::common::Common<'_> {
                $crate::resources::common::Common {
                    id: $crate::resources::declare::Entry::id(self),
                    index,
                    requires: &self.requires,
                    triggers: vec![$(($label, $crate::resources::declare::References::list(&self.$trigger))),*],
                    when: self.when.as_deref(),
                    for_each: self.for_each.as_deref(),
                    disruption: self.disruption.max($crate::resources::declare::Rules::implied_disruption(self)),
                    reboot_if: self.reboot_if.as_deref(),
                    removal_policy: self.removal_policy,
                }
            }
        }
    };
}
pub(super) use resource;
