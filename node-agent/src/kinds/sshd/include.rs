//! Finds the files that an `Include` line names.

use std::path::{Path, PathBuf};

use regex::Regex;

use crate::{host::Host, kinds::contract::Watch};

/// Returns the paths in the order in which sshd reads them, and watches for new ones.
pub fn expand(host: &dyn Host, pattern: &Path, watches: &mut Vec<Watch>) -> Vec<PathBuf> {
    let mut paths = vec![PathBuf::new()];
    for component in pattern.iter() {
        let text = component.to_string_lossy();
        let Some(glob) = glob(&text) else {
            paths.iter_mut().for_each(|path| path.push(component));
            continue;
        };
        let matches = |path: &PathBuf| {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            glob.is_match(&name) && (text.starts_with('.') || !name.starts_with('.'))
        };
        watches.extend(paths.iter().cloned().map(Watch::Directory));
        paths = paths.iter().flat_map(|directory| host.list(directory)).filter(matches).collect();
    }
    paths.sort_by(|one, other| one.as_os_str().cmp(other.as_os_str()));
    paths
}

/// Returns `None` for a name that has no wildcard.
fn glob(name: &str) -> Option<Regex> {
    if !name.contains(['*', '?', '[']) {
        return None;
    }
    let (mut pattern, mut in_class) = (String::from("^"), false);
    for c in name.chars() {
        match (in_class, c) {
            (false, '*') => pattern.push_str(".*"),
            (false, '?') => pattern.push('.'),
            (false, '[') | (true, ']') => {
                in_class = !in_class;
                pattern.push(c);
            }
            (true, '!') if pattern.ends_with('[') => pattern.push('^'),
            (true, '-') => pattern.push(c),
            _ => pattern.push_str(&regex::escape(&c.to_string())),
        }
    }
    Regex::new(&(pattern + "$")).ok()
}
