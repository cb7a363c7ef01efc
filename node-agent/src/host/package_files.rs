//! The package files that the agent keeps, because a mirror may drop a version at any time.

use super::{interface::Host, packages::PackageManager};

/// Holds the versions that the transactions on trial have replaced.
pub const WAY_BACK: &str = "/var/cache/hostconfig/way-back";

/// Holds the updates that were pending when the config's last round began.
pub fn downloads(config: &str) -> String {
    format!("/var/cache/hostconfig/updates/{config}")
}

/// The version must be spelled as the manager's database spells it.
pub fn path(manager: &dyn PackageManager, directory: &str, name: &str, version: &str) -> String {
    let stem = format!("{name}_{version}").replace([':', '/'], "_");
    format!("{directory}/{stem}{}", manager.profile().file_suffix)
}

pub fn find(host: &dyn Host, directory: &str, name: &str, version: &str) -> Option<String> {
    Some(path(host.packages().ok()?, directory, name, version))
        .filter(|it| host.is_file(it.as_ref()))
}
