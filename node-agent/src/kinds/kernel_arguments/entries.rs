//! Boot entries of the Boot Loader Specification, which systemd-boot and Red Hat's GRUB read.

use std::path::{Path, PathBuf};

use hostconfig_crds::formats::command_line::split;

use super::goal::TRIAL;
use crate::{
    kinds::{
        contract::{Cx, Watch},
        procedure::read_text,
    },
    model::Problem,
};

const DIRECTORIES: [&str; 3] =
    ["/boot/loader/entries", "/efi/loader/entries", "/boot/efi/loader/entries"];

pub struct Entry {
    pub path: PathBuf,
    text: String,
    /// The entry's kernel arguments, with `$kernelopts` expanded.
    pub options: String,
}

/// Returns the entries that boot this system normally, sorted with the newest last.
pub fn read(cx: &mut Cx<'_>, live: &str, kernelopts: &str) -> Result<Vec<Entry>, Problem> {
    let root =
        |line: &str| split(line).into_iter().find(|it| it.starts_with("root=")).map(str::to_owned);
    let (mut all, host) = (Vec::new(), cx.host);
    for directory in DIRECTORIES.map(Path::new) {
        cx.watches.push(Watch::Directory(directory.to_owned()));
        let is_usual = |name: &str| {
            name.ends_with(".conf") && !name.contains("rescue") && !name.contains(TRIAL)
        };
        let mut paths =
            Vec::from_iter(host.list(directory).filter(|it| it.to_str().is_some_and(is_usual)));
        paths.sort();
        for path in paths {
            let text = read_text(cx, &path)?.unwrap_or_default();
            let mut entry = Entry { text, path, options: String::new() };
            let options = Vec::from_iter(entry.values("options")).join(" ");
            entry.options = options.replace("$kernelopts", kernelopts);
            let is_another_system =
                root(live).zip(root(&entry.options)).is_some_and(|(ours, its)| ours != its);
            if entry.values("linux").next().is_some() && !is_another_system {
                all.push(entry);
            }
        }
    }
    all.sort_by_cached_key(|entry| {
        let version = entry.values("version").next().unwrap_or(entry.id());
        Vec::from_iter(
            version.split(|c: char| !c.is_ascii_digit()).filter_map(|it| it.parse::<u64>().ok()),
        )
    });
    Ok(all)
}

impl Entry {
    pub fn id(&self) -> &str {
        self.path.file_stem().and_then(|it| it.to_str()).unwrap_or_default()
    }

    pub fn values(&self, key: &str) -> impl Iterator<Item = &str> {
        self.text.lines().filter_map(move |line| value_of(line, key))
    }

    /// Returns the entry's text with these kernel arguments. Every other line is kept.
    pub fn with_options(&self, options: &str) -> String {
        if options == self.options {
            return self.text.clone();
        }
        let mut lines = Vec::from_iter(self.text.lines().map(|it| format!("{it}\n")));
        let first = lines.iter().position(|it| value_of(it, "options").is_some());
        lines.retain(|it| value_of(it, "options").is_none());
        lines.insert(first.unwrap_or(lines.len()), format!("options {options}\n"));
        lines.concat()
    }

    /// Returns the text of a trial entry. It omits the keys that could sort it ahead of the other entries.
    pub fn as_trial(&self, options: &str) -> String {
        let keys = ["linux", "initrd", "devicetree", "devicetree-overlay"];
        let kept =
            self.text.lines().filter(|line| keys.iter().any(|key| value_of(line, key).is_some()));
        format!("title hostconfig trial\n{}\noptions {options}\n", Vec::from_iter(kept).join("\n"))
    }

    /// Returns a trial entry as the lines of a GRUB menu entry.
    pub fn as_menu_entry(&self, options: &str) -> Vec<String> {
        let joined = |key: &str| Vec::from_iter(self.values(key)).join(" ");
        let others = ["initrd", "devicetree"].into_iter().filter(|key| !joined(key).is_empty());
        let start = [
            "\tload_video".to_owned(),
            "\tinsmod gzio".to_owned(),
            format!("\tlinux {} {options}", joined("linux")),
        ];
        start.into_iter().chain(others.map(|key| format!("\t{key} {}", joined(key)))).collect()
    }
}

fn value_of<'a>(line: &'a str, key: &str) -> Option<&'a str> {
    let (first, rest) = line.trim().split_once(char::is_whitespace).unwrap_or((line.trim(), ""));
    (first == key).then(|| rest.trim())
}
