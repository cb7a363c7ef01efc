//! The plain spelling of a sysctl's name and value.

use std::path::PathBuf;

pub fn by_value(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// As for sysctl(8), the first separator decides what the others mean.
pub fn dotted(name: &str) -> String {
    let is_path = name.find(['.', '/']).is_some_and(|at| name[at..].starts_with('/'));
    let name = if is_path { swap_separators(name) } else { name.to_owned() };
    Vec::from_iter(name.split('.').filter(|it| !it.is_empty())).join(".")
}

pub fn live_path(name: &str) -> PathBuf {
    format!("/proc/sys/{}", swap_separators(name)).into()
}

fn swap_separators(name: &str) -> String {
    name.chars()
        .map(|c| {
            if c == '.' {
                '/'
            } else if c == '/' {
                '.'
            } else {
                c
            }
        })
        .collect()
}
