//! What makes a resource kind: a [`resource!`], its [`Rules`], and a row in the table of kinds.

use super::{
    common::{Common, Disruption},
    sources::SourcedField,
};
use crate::{check::Checker, reference::ResourceId};

/// What only the kind itself knows.
pub(crate) trait Rules {
    /// Checks the kind's own fields. `field` is the resource's place, such as `spec.files[2]`. It
    /// repeats the schema's rules, for input that never meets an API server.
    fn check(&self, field: &str, checker: &mut Checker);

    /// The fields that name a ConfigMap or Secret. Only these are put in the revision.
    fn sources(&self) -> Vec<SourcedField<'_>>;

    /// What any change of it takes, whatever the user has written.
    fn implied_disruption(&self) -> Option<Disruption> {
        None
    }

    /// Unsets each optional field that spells out its default, so that doing so renames no revision.
    fn drop_defaults(&mut self) {}
}

/// An entry in one of the spec's lists. The table of kinds implements it.
#[diagnostic::on_unimplemented(message = "`{Self}` has no row in the table in `kinds.rs`")]
pub(crate) trait Entry: Rules {
    fn key(&self) -> &String;
    fn id(&self) -> ResourceId;
    fn common(&self, index: usize) -> Common<'_>;
}

/// Declares a resource kind with the common fields. serde can't flatten and refuse unknown fields
/// at once, hence a macro.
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
            /// Resources that must succeed first. One that `when` skips counts as satisfied.
            #[serde(default, skip_serializing_if = "Vec::is_empty")]
            #[schemars(length(max = 1000))]
            pub requires: Vec<$crate::reference::Reference>,
            /// A template expression, such as `os.family == "debian"`. False skips the resource.
            #[serde(skip_serializing_if = "Option::is_none")]
            pub when: Option<String>,
            /// `Drain` the node first, or drain and `Reboot` it, whenever this resource has to change, restart or run.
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
                    triggers: vec![$(($label, &self.$trigger)),*],
                    when: self.when.as_deref(),
                    disruption: self.disruption.max($crate::resources::declare::Rules::implied_disruption(self)),
                    reboot_if: self.reboot_if.as_deref(),
                    removal_policy: self.removal_policy,
                }
            }
        }
    };
}
pub(super) use resource;
