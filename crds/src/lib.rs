//! The hostconfig API and its validation.
//!
//! This crate serves the hostconfig programs. The stable interface is the Kubernetes API that it
//! defines, not its Rust items.

// clippy takes kube's repeated `printcolumn(..)` attributes for duplicates.
#![allow(clippy::duplicated_attributes)]

pub mod agentless;
mod blob;
mod check;
pub mod conditions;
pub mod config_status;
pub mod eviction;
mod fleet_reason;
pub mod for_each;
pub mod formats;
pub mod gate;
pub mod graph;
pub mod host_config;
pub mod host_state;
mod json_lines;
mod kinds;
pub mod mount_options;
pub mod node_state;
pub mod node_units;
pub mod one_off;
pub mod plan_copy;
pub mod reason;
pub mod reference;
pub mod resources;
pub mod revision;
pub mod schema;
pub mod seal;
pub mod system_paths;
pub mod templated;
pub mod undo;
pub mod updates;
pub mod validate;
pub mod values;

/// The API group, which also prefixes every label, annotation and taint.
pub const GROUP: &str = "hostconfig.dev";
/// The annotation on a Node that pauses configs. The value is `*`, or config names separated by commas.
pub const PAUSED_ANNOTATION: &str = "hostconfig.dev/paused";
/// The annotation on a HostConfig that retries failed resources whenever its value changes.
pub const RETRY_ANNOTATION: &str = "hostconfig.dev/retry";

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
