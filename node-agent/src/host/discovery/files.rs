//! Lists and parses the config files of other programs.

use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::{
    host::{Host, files::Entry},
    model::PathPattern,
};

/// `**` is followed only this deep, because links can make a directory contain itself.
const MAX_DEPTH: usize = 4;

/// Returns the files that match the pattern, in the order of their paths.
pub fn expand(host: &dyn Host, pattern: &PathPattern) -> Vec<PathBuf> {
    let (start, rest) = pattern.split();
    let depth = if rest.starts_with("**") { MAX_DEPTH } else { rest.iter().count() };
    let (mut level, mut files) = (vec![start], Vec::new());
    for remaining in (0..=depth).rev() {
        for path in std::mem::take(&mut level) {
            match host.stat(&path).map(|it| it.entry) {
                Some(Entry::File) if pattern.matches(&path) => files.push(path),
                Some(Entry::Directory { .. }) if remaining > 0 => level.extend(host.list(&path)),
                _ => {}
            }
        }
    }
    files.sort();
    files
}

/// Parses a YAML or JSON file. Returns `None` if the file is missing or broken.
pub fn document(host: &dyn Host, path: &Path) -> Option<Value> {
    let text = host.lossy_text(path).ok()?;
    serde_json::from_str(&text).ok().or_else(|| serde_yaml::from_str(&text).ok())
}

pub fn with_suffix(path: &Path, suffix: &str) -> PathBuf {
    let mut path = path.as_os_str().to_owned();
    path.push(suffix);
    path.into()
}
