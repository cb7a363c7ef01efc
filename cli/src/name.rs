//! The names that the plugin uses for itself.

/// The file name of the plugin's executable.
pub const BINARY: &str = "kubectl-hostconfig";

/// The field manager of every write. Flux drops the fields of each manager whose name starts with `kubectl`.
pub const FIELD_MANAGER: &str = "hostconfig-plugin";
