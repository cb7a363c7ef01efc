//! Checks of mounts, swap, and directories to purge.

use super::general::{link_target, path, word};
use crate::{check::issue::ensure, system_paths::SystemPaths};

const SMALLEST_SWAP: u64 = 1 << 20;

pub fn mount_path(text: &str) -> Result<(), String> {
    path(text)?;
    if SystemPaths::as_spelled().forbids_mounts_at(text.as_ref()) {
        return Err(format!(
            "the host or the agent can't do without {text}, so it is not mounted or unmounted; to set only its options, leave out `source`"
        ));
    }
    Ok(())
}

pub fn purged_path(text: &str) -> Result<(), String> {
    path(text)?;
    let harmed = SystemPaths::as_spelled().harmed_by_purge(text.as_ref());
    let message =
        format!("{text} is the system's, and is never purged; use a directory of its own");
    ensure(harmed.is_none(), message)
}

pub fn mount_source(source: &str) -> Result<(), String> {
    let message = format!("{source:?} is not a source such as /dev/sdb1, UUID=... or host:/export");
    ensure(!source.starts_with(['-', '#']), message)?;
    link_target(source)
}

pub fn mount_type(name: &str) -> Result<(), String> {
    ensure(name != "swap", "is swap; declare that in `swap`")?;
    word(name, "-_.", "a type of file system, such as ext4")
}

/// Checks one mount option, or several that are separated by commas.
pub fn mount_option(text: &str) -> Result<(), String> {
    let is_refused =
        |it: &&str| ["noauto", "remount", "move", "x-systemd.automount", ""].contains(it);
    match text.split(',').find(is_refused) {
        Some("") => Err("has an empty option; remove it".into()),
        Some(option) => {
            Err(format!("has {option}, but a mount is made now and at every boot; remove it"))
        }
        None if text.contains(' ') => Err("has a space; give each option its own list item".into()),
        None => link_target(text),
    }
}

pub fn swap_path(text: &str) -> Result<(), String> {
    if text == "*" { Ok(()) } else { path(text) }
}

/// Parses a size such as `2Gi` into bytes.
pub fn swap_size(text: &str) -> Result<u64, String> {
    let (number, unit) =
        text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
    let factor: Option<u64> = match unit {
        "" => Some(1),
        "Ki" => Some(1 << 10),
        "Mi" => Some(1 << 20),
        "Gi" => Some(1 << 30),
        "Ti" => Some(1 << 40),
        "M" => Some(1_000_000),
        "G" => Some(1_000_000_000),
        _ => None,
    };
    let bytes =
        number.parse::<u64>().ok().zip(factor).and_then(|(it, factor)| it.checked_mul(factor));
    bytes
        .filter(|it| *it >= SMALLEST_SWAP)
        .ok_or_else(|| format!("{text:?} is not a size of at least 1Mi, such as 512Mi or 2Gi"))
}
