//! The kernel's command line, and changes to it.

use serde::{Deserialize, Serialize};

/// The host doesn't find its root without these, or its boot loader sets them whatever we say.
const PROTECTED: [&str; 4] = ["root", "ro", "initrd", "BOOT_IMAGE"];
/// Each use of these adds to the others.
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
/// Each use of these means something only beside its neighbours.
const PAIRED: [&str; 2] = ["hugepages", "hugepagesz"];

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Changes {
    pub present: Vec<String>,
    pub absent: Vec<String>,
}

/// Every boot loader passes these characters on as they are.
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

/// A space inside quotes parts nothing.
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

/// To the kernel, `-` and `_` are the same in a key.
fn normal(argument: &str) -> String {
    let argument = argument.replace('"', "");
    let (key, value) = argument.split_at(argument.find('=').unwrap_or(argument.len()));
    key.replace('-', "_") + value
}

/// Whether `argument` is what `pattern`, a key or a key with its value, stands for.
pub fn matches(pattern: &str, argument: &str) -> bool {
    normal(pattern) == normal(if pattern.contains('=') { argument } else { key(argument) })
}

impl Changes {
    pub fn check(&self) -> Result<(), String> {
        let is_dropped = |it: &&String| self.absent.iter().any(|pattern| matches(pattern, it));
        self.present
            .iter()
            .find(is_dropped)
            .map_or(Ok(()), |it| Err(format!("{it} is both present and absent; keep one")))
    }

    /// The patterns of all that goes before `present` is added.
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
            .map(normal)
            .eq(self.present.iter().map(|it| normal(it)))
    }

    /// What follows `--` is for init, and stays last.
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

    /// Whether applying both leaves both holding, whichever comes first.
    pub fn agrees_with(&self, other: &Self) -> bool {
        let outlasts = |one: &Self, later: &Self| one.holds(&later.apply(&one.present.join(" ")));
        outlasts(self, other) && outlasts(other, self)
    }
}
