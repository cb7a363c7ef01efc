use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::declare::{Rules, resource};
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
        /// `Loaded` (default) or `Blocked`. A blocked module is unloaded, and can't be loaded again.
        #[serde(default, skip_serializing_if = "is_default")]
        pub state: ModuleState,
        /// The module's parameters, such as `max_part=8 max_loop=16`. If necessary, a module that is not in use
        /// is reloaded to apply them.
        #[serde(skip_serializing_if = "Option::is_none")]
        #[schemars(length(min = 1, max = 4095))]
        pub options: Option<String>,
    }
}

impl Rules for KernelModule {
    fn check(&self, checker: &mut Checker) {
        checker.rendered("name", Some(&self.name), names::module_name);
        checker.optional("options", &self.options, names::link_target);
        let is_loaded = self.state == ModuleState::Loaded;
        checker.rule(self.options.is_none() || is_loaded, "a Blocked module takes no options");
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ModuleState {
    #[default]
    Loaded,
    Blocked,
}
