//! Normalizes the name and the value of a sysctl.

use std::path::PathBuf;

pub fn normal_value(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// Returns the name with dots as separators. As in sysctl(8), the first separator decides what the
/// others mean.
pub fn dotted(name: &str) -> String {
    let is_path = name.find(['.', '/']).is_some_and(|at| name[at..].starts_with('/'));
    let name = if is_path { swap_separators(name) } else { name.to_owned() };
    Vec::from_iter(name.split('.').filter(|it| !it.is_empty())).join(".")
}

pub fn live_path(name: &str) -> PathBuf {
    format!("/proc/sys/{}", swap_separators(name)).into()
}

fn swap_separators(name: &str) -> String {
    let swap = |c| match c {
        '.' => '/',
        '/' => '.',
        _ => c,
    };
    name.chars().map(swap).collect()
}
