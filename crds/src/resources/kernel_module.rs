//! Kernel modules.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    declare::{Rules, resource},
    sources::SourcedField,
};
use crate::{
    check::{Checker, names},
    is_default,
};

resource! {
    /// A kernel module, loaded or blocked now and at every boot.
    KernelModule, triggers [], rules [{
        "rule": "!has(self.options) || !has(self.state) || self.state != 'Blocked'",
        "message": "a Blocked module takes no options",
    }] {
        /// The module's own name, not an alias. Rendered as a template.
        #[schemars(length(min = 1, max = 255))]
        pub name: String,
        /// `Loaded` (default), or `Blocked`: unloaded, and kept from loading.
        #[serde(default, skip_serializing_if = "is_default")]
        pub state: ModuleState,
        /// Parameters, as in `max_part=8 max_loop=16`. A module that nothing uses is reloaded to take them, if need be.
        #[serde(skip_serializing_if = "Option::is_none")]
        #[schemars(length(min = 1, max = 4095))]
        pub options: Option<String>,
    }
}

impl Rules for KernelModule {
    fn check(&self, field: &str, checker: &mut Checker) {
        checker.rendered(format_args!("{field}.name"), Some(&self.name), names::module_name);
        checker.accept(
            format_args!("{field}.options"),
            self.options.as_deref().map_or(Ok(()), names::link_target),
        );
        checker.require(
            self.options.is_none() || self.state == ModuleState::Loaded,
            field,
            "a Blocked module takes no options",
        );
    }

    fn sources(&self) -> Vec<SourcedField<'_>> {
        Vec::new()
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ModuleState {
    #[default]
    Loaded,
    Blocked,
}
