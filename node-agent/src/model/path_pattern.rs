//! A path with wildcards, such as `/etc/containerd/conf.d/*.toml`.

use std::{
    ffi::OsStr,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};
use wildmatch::WildMatch;

/// `*` and `?` match within one name. The name `**` matches any number of directories.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct PathPattern(pub PathBuf);

impl PathPattern {
    /// Splits the pattern before its first name that has a wildcard. Without wildcards, the rest is empty.
    pub fn split(&self) -> (PathBuf, PathBuf) {
        let is_plain = |name: &&OsStr| !name.to_string_lossy().contains(['*', '?']);
        (self.0.iter().take_while(is_plain).collect(), self.0.iter().skip_while(is_plain).collect())
    }

    pub fn matches(&self, path: &Path) -> bool {
        matches(&Vec::from_iter(&self.0), &Vec::from_iter(path))
    }
}

fn matches(pattern: &[&OsStr], path: &[&OsStr]) -> bool {
    match (pattern, path) {
        ([first, rest @ ..], _) if *first == "**" => {
            (0..=path.len()).any(|skipped| matches(rest, &path[skipped..]))
        }
        ([first, rest @ ..], [name, below @ ..]) => {
            let fits = || WildMatch::new(&first.to_string_lossy()).matches(&name.to_string_lossy());
            (first == name || fits()) && matches(rest, below)
        }
        _ => pattern.is_empty() && path.is_empty(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_double_star_crosses_directories() {
        for (pattern, path, is_match) in [
            ("/a/b", "/a/b", true),
            ("/a/b", "/a/b/c", false),
            ("/a/*.conf", "/a/1.conf", true),
            ("/a/*.conf", "/a/1.conf.bak", false),
            ("/a/*.conf", "/a/b/1.conf", false),
            ("/a/**/*.conf", "/a/1.conf", true),
            ("/a/**/*.conf", "/a/b/c/1.conf", true),
            ("/a/**/*", "/a", false),
        ] {
            let matches = PathPattern(pattern.into()).matches(path.as_ref());
            assert_eq!(matches, is_match, "{pattern} {path}");
        }
    }
}
