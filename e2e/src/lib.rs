//! Drives `e2e/lab` for the tests in `e2e/tests`.
//!
//! A method panics with the command's output when it fails; its `try_` twin returns the output.

mod clean_slate;
mod cluster;
mod command;
mod host;
mod operator;
mod tools;
mod unit;

pub use cluster::{Cluster, condition};
pub use command::{Output, lab, repo_path, try_lab};
pub use host::Host;
pub use hostconfig_wait::{consistently, eventually, eventually_eq, eventually_within};
pub use operator::{IN_NAMESPACE, is_ready};
pub use tools::{objects, render_chart, tool};
pub use unit::{RELOADS, unit_text};

/// Prints whatever there is of the guard.
pub const GUARD_TRACES: &str = "systemctl list-units --all --no-legend 'hostconfig-guard*'
    find /etc /var/lib/hostconfig -name 'hostconfig-guard*'";

/// A name that no earlier test has used. Cluster nodes keep their disks between tests, so name
/// configs, files, units and packages with this.
pub fn unique(prefix: &str) -> String {
    use std::hash::{BuildHasher, RandomState};
    format!("{prefix}-{:08x}", RandomState::new().hash_one(prefix) as u32)
}

/// The value of an environment variable that makes a test longer or different.
pub fn setting<T: std::str::FromStr>(name: &str, default: T) -> T {
    let parse = |text: String| text.parse().unwrap_or_else(|_| panic!("{name} must be a number"));
    std::env::var(name).map_or(default, parse)
}
