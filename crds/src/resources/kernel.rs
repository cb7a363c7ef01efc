//! Kernel parameters and modules.

use super::*;

resource! {
    /// A kernel parameter, set now and at every boot.
    Sysctl keyed by name, triggers [], rules [] {
        /// Such as `net.ipv4.ip_forward`. Rendered as a template.
        #[schemars(length(min = 1, max = 255))]
        pub name: String,
        /// The value, in quotes. Spacing between several values doesn't matter. Rendered as a template.
        #[schemars(length(max = 4095))]
        pub value: String,
    }
}

resource! {
    /// A kernel module, loaded or blocked now and at every boot.
    KernelModule keyed by name, triggers [], rules [{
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

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ModuleState {
    #[default]
    Loaded,
    Blocked,
}
