//! The paths that the agent uses on a host, and the names of units.

use std::path::Path;

use sha2::{Digest, Sha256};

pub const STATE_DIRECTORY: &str = "/var/lib/hostconfig";
pub const PAUSE_FILE: &str = "/etc/hostconfig/paused";
pub const GUARD_UNIT: &str = "hostconfig-guard.service";

// Folders within the state directory.
pub const STAGING: &str = "staging";
pub const DOWNLOADS: &str = "downloads";
/// The folder with the earlier content of the files that the agent has replaced, each named by its SHA-256.
pub const ORIGINALS: &str = "originals";
pub const OUTPUT: &str = "output";

/// The directories of unit files, drop-ins and SysV scripts.
pub const UNIT_DIRECTORIES: [&str; 6] = [
    "/etc/systemd/system",
    "/run/systemd/system",
    "/usr/local/lib/systemd/system",
    "/usr/lib/systemd/system",
    "/lib/systemd/system",
    "/etc/init.d",
];
const OTHER_UNIT_TYPES: [&str; 10] =
    ["socket", "timer", "target", "mount", "automount", "swap", "path", "slice", "scope", "device"];

/// The file that keeps a resource's output when status must not show it.
pub fn withheld_output(config: &str, resource: &str) -> String {
    let digest = hex::encode(&Sha256::digest(format!("{config} {resource}"))[..4]);
    format!("{STATE_DIRECTORY}/{OUTPUT}/{}-{digest}", plain_name(&format!("{config}-{resource}")))
}

/// Makes text safe to use in the name of a file or a unit. Two texts may give the same result.
pub fn plain_name(text: &str) -> String {
    let words =
        text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').filter(|it| !it.is_empty());
    Vec::from_iter(words).join("-").chars().take(120).collect()
}

/// Declared paths are normalised, so the quick comparison of bytes can rule most of them out first.
pub fn is_within(path: &Path, places: &[&str]) -> bool {
    let bytes = path.as_os_str().as_encoded_bytes();
    places.iter().any(|place| bytes.starts_with(place.as_bytes()) && path.starts_with(place))
}

/// Adds `.service` to a name that has no unit type.
pub fn unit_name(name: &str) -> String {
    if has_other_type(name) || name.ends_with(".service") {
        name.to_owned()
    } else {
        format!("{name}.service")
    }
}

/// Removes `.service`, unless the rest would look like a unit of another type.
pub fn short_name(unit: &str) -> &str {
    unit.strip_suffix(".service").filter(|stem| !has_other_type(stem)).unwrap_or(unit)
}

/// Returns the template of an instance, such as `getty@.service` for `getty@tty1.service`.
pub fn template_of(unit: &str) -> Option<String> {
    Some(format!("{}@.{}", unit.split_once('@')?.0, unit.rsplit_once('.')?.1))
}

fn has_other_type(name: &str) -> bool {
    name.rsplit_once('.').is_some_and(|(_, suffix)| OTHER_UNIT_TYPES.contains(&suffix))
}
