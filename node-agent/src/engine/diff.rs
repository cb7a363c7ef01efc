//! Content diffs for a plan. Anyone who may read a HostState sees them, so they show only what
//! anyone on the host could read.

use std::{fs, os::unix::fs::PermissionsExt, path::Path};

use hostconfig_crds::text;

use crate::resource::{Action, Change};

const MAX_FILE_BYTES: u64 = 1 << 20;
const MAX_DIFF_BYTES: usize = 8 << 10;

pub fn of(change: &Change) -> Option<String> {
    let Action::File(action) = &change.action else { return None };
    let (path, after) = (action.path(), action.public_text()?);
    let before =
        if fs::symlink_metadata(path).is_ok() { read_public(path)? } else { String::new() };
    let diff = similar::TextDiff::configure()
        .timeout(std::time::Duration::from_secs(1))
        .diff_lines(before.as_str(), after)
        .unified_diff()
        .to_string();
    Some(diff).filter(|diff| !diff.is_empty())
}

pub fn shorten(diff: &str) -> String {
    text::head(&text::printable(diff), MAX_DIFF_BYTES)
}

fn read_public(path: &Path) -> Option<String> {
    let metadata = fs::symlink_metadata(path)
        .ok()
        .filter(|file| file.is_file() && file.len() <= MAX_FILE_BYTES)?;
    let is_open = |directory: &Path| {
        fs::metadata(directory).is_ok_and(|found| found.permissions().mode() & 0o001 != 0)
    };
    let reachable = path.canonicalize().ok()?.ancestors().skip(1).all(is_open);
    fs::read_to_string(path)
        .ok()
        .filter(|_| reachable && metadata.permissions().mode() & 0o004 != 0)
}
