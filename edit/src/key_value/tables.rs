//! Recognizes tables, such as limits.conf. Their lines may share a first word and still be unrelated.

use std::path::Path;

use super::rows::Row;
use crate::{
    bytes::{Lines, indent},
    error::Error,
};

/// The names of tables, and of directories that hold only tables.
const FILES: &str = "access.conf authorized_keys crontab crypttab exports fstab hosts inetd.conf known_hosts limits.conf pg_hba.conf pg_ident.conf sudoers";
const DIRECTORIES: &str =
    "cron.d exports.d limits.d modprobe.d pam.d sudoers.d sysusers.d tmpfiles.d";

pub(super) const ADVICE: &str =
    "KeyValue would replace every line that starts with the same word; use `line` or `block`";

/// Refuses a file that is known to be a table.
pub fn check_path(path: &Path) -> Result<(), Error> {
    let is_in = |names: &str, path: &Path| names.split(' ').any(|name| path.ends_with(name));
    if is_in(FILES, path) || path.parent().is_some_and(|it| is_in(DIRECTORIES, it)) {
        return Err(Error::Refused(format!("the lines of this file have no keys, and {ADVICE}")));
    }
    Ok(())
}

/// Returns the position of a line that starts with a wildcard, a group, a path or an address.
pub(super) fn first_row(lines: &Lines) -> Option<usize> {
    lines.iter().position(|line| {
        Row::parse(line, None)
            .is_some_and(|it| matches!(it.name(), [b'*' | b'@' | b'/' | b'0'..=b'9', ..]))
    })
}

/// Returns true if the line is indented further than a key above it, as the lines of haproxy.cfg are.
pub(super) fn is_in_section(lines: &Lines, at: usize) -> bool {
    let margin = indent(&lines[at]);
    margin > 0
        && lines[..at]
            .iter()
            .any(|line| Row::parse(line, None).is_some_and(|it| it.key.start < margin))
}
