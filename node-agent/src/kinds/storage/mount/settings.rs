//! Single options of a mount, as the kernel shows them and as a line of fstab has them.

use std::collections::BTreeMap;

use hostconfig_crds::mount_options::{FLAGS, HIDEPID, setting_of, size_in_bytes};
use serde::{Deserialize, Serialize};

use crate::{
    host::{Host, mount_table::Mounted},
    kinds::storage::{fstab::has, mounting::memory},
};

/// The kernel rounds a size up to whole pages.
const SIZE_TOLERANCE: u64 = 64 << 10;

/// The settings by their names, which [`setting_of`] gives.
pub type Settings = BTreeMap<String, Setting>;

/// A setting is a property of a mount that options can set, either as declared or as it was before.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Setting {
    /// The option for the live mount.
    pub live: String,
    /// The options for the line in fstab. An earlier line may have had none.
    pub listed: Vec<String>,
    /// For an earlier value, the options that we have put in its place. Only those are undone.
    pub replaced_by: Vec<String>,
}

impl Setting {
    pub fn declared(option: &str) -> Self {
        Self { live: option.to_owned(), listed: vec![option.to_owned()], replaced_by: Vec::new() }
    }

    pub fn is_declared(&self) -> bool {
        self.replaced_by.is_empty()
    }

    /// Whether the live mount, which has the option `found`, has to change.
    pub fn needs_remount(&self, host: &dyn Host, found: &str) -> bool {
        let is_ours = self.replaced_by.iter().any(|it| are_alike(host, it, found));
        (self.is_declared() || is_ours) && !are_alike(host, &self.live, found)
    }

    /// Whether the line in fstab, which has the options `found`, has to change.
    pub fn needs_edit(&self, host: &dyn Host, found: &[String]) -> bool {
        match found.last() {
            last if self.is_declared() => !last.is_some_and(|it| are_alike(host, it, &self.live)),
            Some(last) => found != self.listed && self.replaced_by.contains(last),
            // The rollback of a revision that dropped an option has to list it again.
            None => !self.listed.is_empty(),
        }
    }
}

fn are_alike(host: &dyn Host, one: &str, other: &str) -> bool {
    match (one.split_once('='), other.split_once('=')) {
        (Some(("hidepid", one)), Some(("hidepid", other))) => {
            one == other || HIDEPID.contains(&(one, other)) || HIDEPID.contains(&(other, one))
        }
        (Some(("size", one)), Some(("size", other))) => {
            let bytes = |size| size_in_bytes(size, memory(host).unwrap_or_default() << 10);
            one == other
                || bytes(one).zip(bytes(other)).is_some_and(|(a, b)| a.abs_diff(b) < SIZE_TOLERANCE)
        }
        _ => one == other,
    }
}

/// Returns the option that describes a setting of the live mount.
pub fn live(name: &str, mounted: &Mounted) -> String {
    if let Some(group) = FLAGS.iter().find(|it| it[0] == name) {
        let shown = group.iter().find(|it| has(&mounted.flags, it));
        return shown.or(group.last()).copied().unwrap_or_default().to_owned();
    }
    let default = if name == "size" { "50%" } else { "0" };
    listed(name, &mounted.options).pop().unwrap_or_else(|| format!("{name}={default}"))
}

/// Returns the options of one setting among comma-separated options.
pub fn listed(name: &str, options: &str) -> Vec<String> {
    options.split(',').filter(|it| setting_of(it) == name).map(str::to_owned).collect()
}

/// Whether `option` stands before an option that turns it off again, as `users` does with `exec`.
pub fn is_overridden(option: &str, options: &str) -> bool {
    let overrides = |later: &str| match later {
        "user" | "users" => ["exec", "suid", "dev"].contains(&option),
        "owner" | "group" => ["suid", "dev"].contains(&option),
        _ => false,
    };
    options.rsplit(',').take_while(|it| *it != option).any(overrides)
}

/// Replaces the options of one setting where they stand, or else adds them at the end.
pub fn replace(options: &str, name: &str, new: &[String]) -> String {
    let mut all = Vec::from_iter(options.split_terminator(','));
    let at = all.iter().position(|it| setting_of(it) == name).unwrap_or(all.len());
    all.retain(|it| setting_of(it) != name);
    all.splice(at..at, new.iter().map(String::as_str));
    if all.is_empty() { "defaults".to_owned() } else { all.join(",") }
}

/// Splits a line of fstab into what comes before its options, the options, and the rest.
pub fn split_line(line: &str) -> (&str, &str, &str) {
    let is_blank = |it: char| it.is_ascii_whitespace();
    let mut rest = line.trim_start_matches(is_blank);
    for _ in 0..3 {
        rest = rest.trim_start_matches(|it| !is_blank(it)).trim_start_matches(is_blank);
    }
    let (options, after) = rest.split_at(rest.find(is_blank).unwrap_or(rest.len()));
    (&line[..line.len() - rest.len()], options, after)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_options_of_one_setting_change_in_a_line() {
        let (before, options, after) = split_line(" UUID=1\t/a\\040b  ext4 exec,x=\"a,b\" 0 2 # c");
        assert_eq!((before, after), (" UUID=1\t/a\\040b  ext4 ", " 0 2 # c"));
        assert_eq!(replace(options, "noexec", &["noexec".into()]), "noexec,x=\"a,b\"");
        assert_eq!(replace("defaults", "nodev", &["nodev".into()]), "defaults,nodev");
        assert_eq!(replace("nodev", "nodev", &[]), "defaults");
    }
}
