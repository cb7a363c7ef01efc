//! The kernel's command line, and changes to it.

use serde::{Deserialize, Serialize};

/// Keys that are never changed. The host needs them to find its root, or the boot loader always sets them.
const PROTECTED: [&str; 4] = ["root", "ro", "initrd", "BOOT_IMAGE"];
/// Keys that may be repeated, where each use adds to the others.
const REPEATABLE: [&str; 16] = [
    "acpi_osi",
    "console",
    "ifname",
    "ip",
    "memmap",
    "modprobe.blacklist",
    "nameserver",
    "pci",
    "rd.driver.blacklist",
    "rd.luks.uuid",
    "rd.lvm.lv",
    "rd.md.uuid",
    "systemd.mask",
    "systemd.setenv",
    "systemd.wants",
    "video",
];
/// Keys whose meaning depends on the arguments next to them, so they are replaced together.
const PAIRED: [&str; 2] = ["hugepages", "hugepagesz"];

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Changes {
    pub present: Vec<String>,
    pub absent: Vec<String>,
}

/// Checks that an argument is not protected, and has only characters that no boot loader interprets.
pub fn argument(text: &str) -> Result<(), String> {
    let is_plain = text.len() <= 1024
        && text.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_')
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "_-.,:=/@+%^!".contains(c));
    if !is_plain {
        Err(format!(
            "{text:?} is not one argument of letters, digits and _ - . , : = / @ + % ^ !; give each its own list item"
        ))
    } else if PROTECTED.contains(&key(text)) {
        Err(format!(
            "{} is the boot loader's, and is never dropped or replaced: the node might not boot",
            key(text)
        ))
    } else {
        Ok(())
    }
}

/// Splits a command line at whitespace that is outside double quotes.
pub fn split(line: &str) -> Vec<&str> {
    let mut in_quotes = false;
    let words = line.split(|c: char| {
        in_quotes ^= c == '"';
        c.is_whitespace() && !in_quotes
    });
    words.filter(|word| !word.is_empty()).collect()
}

fn key(argument: &str) -> &str {
    argument.split('=').next().unwrap_or(argument).trim_start_matches('"')
}

/// Removes quotes, and replaces `-` with `_` in the key, because the kernel treats them as the same.
fn normalized(argument: &str) -> String {
    let argument = argument.replace('"', "");
    let (key, value) = argument.split_at(argument.find('=').unwrap_or(argument.len()));
    key.replace('-', "_") + value
}

/// Returns true if `argument` matches `pattern`, which is either `key` or `key=value`.
pub fn matches(pattern: &str, argument: &str) -> bool {
    normalized(pattern) == normalized(if pattern.contains('=') { argument } else { key(argument) })
}

impl Changes {
    pub fn check(&self) -> Result<(), String> {
        let is_dropped = |it: &&String| self.absent.iter().any(|pattern| matches(pattern, it));
        self.present
            .iter()
            .find(is_dropped)
            .map_or(Ok(()), |it| Err(format!("{it} is both present and absent; keep one")))
    }

    /// Returns the patterns of the arguments that are removed before `present` is added.
    pub fn displaced(&self) -> Vec<&str> {
        let replaced = self.present.iter().flat_map(|argument| match key(argument) {
            key if REPEATABLE.contains(&key) => vec![argument.as_str()],
            key if PAIRED.contains(&key) => PAIRED.into(),
            key => vec![key],
        });
        let mut all = Vec::from_iter(replaced.chain(self.absent.iter().map(String::as_str)));
        all.sort_unstable();
        all.dedup();
        all
    }

    pub fn touches(&self, argument: &str) -> bool {
        self.displaced().iter().any(|pattern| matches(pattern, argument))
    }

    pub fn holds(&self, line: &str) -> bool {
        let kernels = split(line).into_iter().take_while(|it| *it != "--");
        kernels
            .filter(|it| self.touches(it))
            .map(normalized)
            .eq(self.present.iter().map(|it| normalized(it)))
    }

    /// Returns the changed command line. The arguments after `--` are for init, and stay last.
    pub fn apply(&self, line: &str) -> String {
        if self.holds(line) {
            return line.to_owned();
        }
        let words = split(line);
        let (kernels, inits) = words.split_at(words.iter().take_while(|it| **it != "--").count());
        let kept = kernels.iter().copied().filter(|it| !self.touches(it));
        let added = self.present.iter().map(String::as_str);
        Vec::from_iter(kept.chain(added).chain(inits.iter().copied())).join(" ")
    }

    /// Returns true if both sets of changes hold after they are applied in either order.
    pub fn agrees_with(&self, other: &Self) -> bool {
        let survives = |one: &Self, later: &Self| one.holds(&later.apply(&one.present.join(" ")));
        survives(self, other) && survives(other, self)
    }
}
