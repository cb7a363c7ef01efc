//! Reads dpkg's database, without starting dpkg.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
};

use crate::{
    host::packages::{Database, HalfDone, Installed},
    model::{Doing, Problem},
};

pub const STATUS: &str = "/var/lib/dpkg/status";
/// Changes that dpkg has not folded into the status file yet, as after it was killed.
pub const UPDATES: &str = "/var/lib/dpkg/updates";
/// The file in which apt marks packages as automatic. dpkg itself knows nothing of those marks.
pub const MARKS: &str = "/var/lib/apt/extended_states";

pub fn read() -> Result<Database, Problem> {
    let mut updates: Vec<_> =
        fs::read_dir(UPDATES).into_iter().flatten().flatten().map(|entry| entry.path()).collect();
    updates.retain(|path| {
        path.file_name().is_some_and(|name| name.as_encoded_bytes().iter().all(u8::is_ascii_digit))
    });
    updates.sort();
    let mut text = fs::read(STATUS).doing("read", STATUS)?;
    for update in updates {
        text.push(b'\n');
        text.extend(fs::read(update).unwrap_or_default());
    }
    let marks = fs::read(MARKS).unwrap_or_default();
    Ok(parse(&String::from_utf8_lossy(&text), &String::from_utf8_lossy(&marks)))
}

/// Returns the first line of a field, which is empty if the paragraph has no such field.
fn field<'a>(paragraph: &'a str, name: &str) -> &'a str {
    let mut lines = paragraph.lines();
    lines.find_map(|line| line.strip_prefix(name)?.strip_prefix(": ")).unwrap_or_default()
}

/// Returns the name and architecture of the package that a paragraph describes.
fn package(paragraph: &str) -> (&str, &str) {
    (field(paragraph, "Package"), field(paragraph, "Architecture"))
}

fn parse(text: &str, marks: &str) -> Database {
    let marked = marks.split("\n\n").filter(|it| !matches!(field(it, "Auto-Installed"), "" | "0"));
    let automatic = BTreeSet::from_iter(marked.map(package));
    // A later paragraph replaces an earlier one of the same package.
    let mut latest = BTreeMap::new();
    latest.extend(text.split("\n\n").map(|stanza| (package(stanza), stanza)));

    let native = latest.keys().find(|(name, _)| *name == "dpkg").map_or("", |it| it.1);
    let mut database = Database::default();
    for ((name, architecture), stanza) in &latest {
        let [want, flag, state] = Vec::from_iter(field(stanza, "Status").split(' '))[..] else {
            continue;
        };
        let qualified = format!("{name}:{architecture}");
        let plain = [native, "all", ""].contains(architecture).then(|| (*name).to_owned());
        let shown = plain.clone().unwrap_or_else(|| qualified.clone());
        let names = plain.into_iter().chain([qualified]);
        if want == "hold" {
            database.held.extend(names.clone());
        }
        match (flag, state) {
            (_, "not-installed") => {}
            (_, "config-files") => database.leftover_configs.extend(names),
            ("ok", "installed" | "triggers-pending" | "triggers-awaited") => {
                // apt files a package for all architectures under the native one.
                let filed_under = if *architecture == "all" { native } else { architecture };
                if [filed_under, ""].iter().any(|it| automatic.contains(&(*name, *it))) {
                    database.automatic.extend(names.clone());
                }
                let versions = vec![field(stanza, "Version").to_owned()];
                let installed = Installed { listed_as: shown.clone(), versions };
                database.installed.extend(names.map(|name| (name, installed.clone())));
                let provided = field(stanza, "Provides").split(',');
                for name in provided.filter_map(|entry| entry.split_whitespace().next()) {
                    database.provided.entry(name.to_owned()).or_default().insert(shown.clone());
                }
            }
            _ => {
                let (state, version) = (state.to_owned(), field(stanza, "Version").to_owned());
                let is_unpacked = flag == "ok" && state != "half-installed";
                database.broken.insert(shown, HalfDone { state, version, is_unpacked });
            }
        }
    }
    database
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stanza(name: &str, architecture: &str, status: &str) -> String {
        format!(
            "Package: {name}\nStatus: {status}\nArchitecture: {architecture}\nVersion: 1\nProvides: x (= 1), y\n Status: no\n\n"
        )
    }

    #[test]
    fn only_whole_native_packages_count_as_installed() {
        let text = [
            stanza("dpkg", "amd64", "hold ok installed"),
            stanza("gone", "all", "deinstall ok config-files"),
            stanza("foreign", "i386", "install ok installed"),
            stanza("half", "all", "install ok installed"),
            stanza("half", "all", "install reinstreq half-installed"),
        ];
        let database = parse(&text.concat(), "");
        let mut installed: Vec<_> = database.installed.keys().collect();
        installed.sort();
        assert_eq!(installed, ["dpkg", "dpkg:amd64", "foreign:i386"]);
        let (state, version) = ("half-installed".to_owned(), "1".to_owned());
        let half = HalfDone { state, version, is_unpacked: false };
        assert_eq!(database.broken, BTreeMap::from([("half".to_owned(), half)]));
        assert!(database.held.contains("dpkg") && database.provided.keys().eq(["x", "y"]));
    }
}
