//! dnf's versionlocks: which are in effect, and the commands that set and lift them.

use std::{collections::BTreeSet, fs};

use toml_edit::{DocumentMut, Item, Table};
use wildmatch::WildMatch;

use super::{
    dialect::{DNF, Dialect, NO_REPOSITORIES},
    table::split_architecture,
};
use crate::{
    host::{
        command::Runner,
        packages::{Database, Lock, PackageStep},
    },
    model::Problem,
    packages::tools::{query, quoted},
};

pub const SETTINGS_OF_FOUR: &str = "/etc/dnf/plugins/versionlock.conf";
pub const LIST_OF_FOUR: &str = "/etc/dnf/plugins/versionlock.list";
pub const LIST_OF_FIVE: &str = "/etc/dnf/versionlock.toml";

/// A comment that is not UTF-8 must not hide the locks in the file.
fn lossy_text(path: &str) -> String {
    String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned()
}

/// The plugin's settings may name another file than the usual one.
pub fn list_of_four() -> String {
    let settings = lossy_text(SETTINGS_OF_FOUR);
    let mut pairs = settings.lines().filter_map(|line| line.split_once('='));
    let list = pairs.rfind(|(key, _)| key.trim() == "locklist");
    list.map_or(LIST_OF_FOUR, |it| it.1.trim()).to_owned()
}

pub async fn read(runner: &dyn Runner, dialect: Dialect) -> Result<Vec<Lock>, Problem> {
    if dialect == Dialect::Five {
        return Ok(parse_toml(&lossy_text(LIST_OF_FIVE)).unwrap_or_default());
    }
    let locks = Vec::from_iter(lossy_text(&list_of_four()).lines().filter_map(parse_line));
    if locks.is_empty() {
        return Ok(locks);
    }
    // The list locks nothing where the plugin is missing or turned off.
    let script = format!("{DNF} -q {NO_REPOSITORIES} versionlock list");
    let is_off = query(runner, &script, &[]).await?.output.contains("No such command");
    Ok(if is_off { Vec::new() } else { locks })
}

pub fn covers(lock: &Lock, name: &str) -> bool {
    lock.name == name || (lock.is_shared() && WildMatch::new(&lock.name).matches(name))
}

/// Returns the script lines that lift the steps' locks at once, and set them when the script ends.
pub fn script(dialect: Dialect, steps: &[PackageStep], database: &Database) -> String {
    let (mut exact, mut raw, mut lifted) = (BTreeSet::new(), BTreeSet::new(), BTreeSet::new());
    for step in steps {
        let own = database.locks_of(&step.name).iter().filter(|lock| !lock.is_shared());
        if step.release {
            lifted.extend(own.map(|lock| &lock.entry));
        }
        if step.hold && dialect == Dialect::Four && !step.locks.is_empty() {
            raw.extend(&step.locks);
        } else if step.hold {
            // A lock covers every architecture.
            exact.insert(split_architecture(&step.name).0.to_owned());
        }
    }
    let command = |verb: &str, words: String| match words.is_empty() {
        true => String::new(),
        false => format!("{DNF} -y versionlock {verb} {words}\n"),
    };
    let mut script = command("add", quoted(&exact)) + &command("add --raw", quoted(raw));
    if !script.is_empty() {
        // The trap also runs after a failure, so a lock that was lifted for the transaction is not lost.
        script = format!("hold() {{\n{script}}}\ntrap hold EXIT\n");
    }
    script + &command("delete", quoted(lifted))
}

/// Reads a line of dnf 4's list. The plugin writes `name-epoch:version-release.*`, and takes any part
/// of that, with wildcards. A line that starts with `!` only bars some versions.
fn parse_line(line: &str) -> Option<Lock> {
    let entry = line.trim();
    if entry.is_empty() || entry.starts_with(['#', '!']) {
        return None;
    }
    // yum wrote the epoch first.
    let is_epoch = |text: &str| text.bytes().all(|it| it.is_ascii_digit());
    let spec = entry.split_once(':').filter(|it| is_epoch(it.0)).map_or(entry, |it| it.1);
    let dashes = match spec.split_once(':') {
        Some((before, _)) => Vec::from_iter(before.rfind('-')),
        None => spec.rmatch_indices('-').take(2).map(|(at, _)| at).collect(),
    };
    let starts_version =
        |at: &usize| spec[at + 1..].starts_with(|it: char| it.is_ascii_digit() || it == '*');
    let (name, version) = match dashes.into_iter().rfind(starts_version) {
        Some(at) => (&spec[..at], Some(split_architecture(&spec[at + 1..]).0)),
        None => (split_architecture(spec).0, None),
    };
    // After a release, `.*` stands for the architecture.
    let version =
        version.map(|it| it.strip_suffix(".*").filter(|it| it.contains('-')).unwrap_or(it));
    let (entry, name) = (entry.to_owned(), name.to_owned());
    Some(Lock { entry, name, version: version.map(str::to_owned) })
}

/// Reads dnf 5's list. An entry whose conditions are all `!=` only bars some versions, and is no lock.
fn parse_toml(text: &str) -> Option<Vec<Lock>> {
    let document: DocumentMut = text.parse().ok()?;
    let lock = |entry: &Table| {
        let conditions =
            || entry.get("conditions").and_then(Item::as_array_of_tables).into_iter().flatten();
        let has = |table: &Table, key: &str, value: &str| {
            table.get(key).and_then(Item::as_str) == Some(value)
        };
        let exact = conditions().find(|it| has(it, "key", "evr") && has(it, "comparator", "="));
        let version = exact.and_then(|it| it.get("value")?.as_str()).map(str::to_owned);
        let name = entry.get("name")?.as_str()?.to_owned();
        let is_lock = conditions().any(|it| !has(it, "comparator", "!="));
        is_lock.then(|| Lock { entry: name.clone(), name, version })
    };
    Some(document.get("packages")?.as_array_of_tables()?.iter().filter_map(lock).collect())
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_lock_is_split_into_its_name_and_version_in_every_form() {
        for (line, name, version) in [
            ("a-b-0:1.0-1.el9.*", "a-b", "0:1.0-1.el9"),
            ("a-2-1.0-1.x86_64", "a-2", "1.0-1"),
            ("0:a-1.0-1.*", "a", "1.0-1"),
            ("a-b-0:1.*", "a-b", "0:1.*"),
            ("java-11-openjdk-11.*", "java-11-openjdk", "11.*"),
            ("kernel*-5.14*", "kernel*", "5.14*"),
            ("a-b.noarch", "a-b", ""),
        ] {
            let lock = super::parse_line(line).unwrap();
            assert_eq!((&*lock.name, &*lock.version.unwrap_or_default()), (name, version));
        }
    }
}
