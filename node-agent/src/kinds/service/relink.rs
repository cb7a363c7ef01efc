//! Adds or removes individual links, where enabling or disabling the whole unit would do too little
//! or too much. The resource's memo lists the links that the `[Install]` section has named, to tell
//! them apart from links that someone has added by hand.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
};

use hostconfig_crds::reason::Reason;

use super::{
    desired::{Links, Purpose, Service, Startup},
    install::{DEPENDENCIES, Install, also_units},
    links,
    memo::Memo,
};
use crate::{
    host::{Host, HostMut, command::Command, files::Entry, units::Unit},
    kinds::contract::Cx,
    model::{Problem, places::UNIT_DIRECTORIES},
};

/// Debian's packages note here each link that they have made.
const PACKAGE_LINKS: &str = "/var/lib/systemd/deb-systemd-helper-enabled";

type Paths = BTreeSet<PathBuf>;

#[derive(Debug, Default)]
pub struct Relinking {
    pub wanted: Links,
    /// The present state of the links, which a Revert needs in order to undo the change.
    pub before: Links,
    /// The unit is not disabled as a whole, because that would remove someone else's link.
    pub replaces_disable: bool,
}

impl Service {
    pub(super) async fn relinking(&self, cx: &Cx<'_>, unit: &Unit, startup: &Startup) -> Relinking {
        let host = cx.host;
        let Relinking { mut wanted, mut before, mut replaces_disable } = Relinking::default();
        let has_file = unit.load_state == "loaded" && unit.source_path.is_empty();
        let [persistent, runtime, ..] = UNIT_DIRECTORIES;
        match (self.enabled, startup) {
            _ if !has_file => {}
            (Some(true), Startup::Enabled | Startup::Disabled) => {
                wanted = differences(cx, unit, &Install::of(host, unit));
            }
            (Some(false), Startup::Enabled) => {
                let install = Install::of(host, unit);
                let mut foreign = foreign(cx, unit, &install);
                if links::enabling(host, &self.unit(), unit).is_none() {
                    foreign.extend(foreign_aliases(cx, unit, &install));
                }
                replaces_disable = self.purpose != Purpose::Declared && !foreign.is_empty();
                if replaces_disable {
                    let ours = Memo::of(cx).links.into_iter().chain(install.links);
                    let ours = ours.filter(|link| is_link_to(host, link, unit));
                    wanted.extend(ours.map(|link| (link, None)));
                } else {
                    before.extend(foreign.iter().map(|it| (it.clone(), target(host, it))));
                }
            }
            _ => {}
        }
        if has_file && self.enabled == Some(false) && self.purpose == Purpose::Declared {
            wanted.extend(starting_links(host, runtime, &unit.id).into_iter().map(|it| (it, None)));
        }
        if self.purpose == Purpose::Revert && unit.load_state == "not-found" {
            let links = starting_links(host, persistent, &unit.id).into_iter();
            wanted.extend(links.filter(|it| is_left_by_package(host, it)).map(|it| (it, None)));
        }
        wanted.extend(self.links.clone());

        // Enabling may be about to create an unwanted link, and disabling may be about to remove a
        // wanted one.
        let will_enable = self.enabled == Some(true) && *startup == Startup::Disabled;
        let will_disable =
            self.enabled == Some(false) && *startup == Startup::Enabled && !replaces_disable;
        wanted.retain(|link, target| will_enable || will_disable || is_due(host, link, target));
        if has_file && (will_enable || will_disable) {
            // An undo also affects the `Also=` units, so note their links that this change leaves as
            // they are.
            for also_unit in also_units(host, unit).await {
                let links = Install::of(host, &also_unit).links.into_iter();
                let untouched = links.filter(|link| host.is_link(link) == will_enable);
                before.extend(untouched.map(|link| (link.clone(), target(host, &link))));
            }
        }
        if !will_enable {
            let lasting = wanted.keys().filter(|link| link.starts_with(persistent));
            before.extend(lasting.map(|link| (link.clone(), target(host, link))));
        }
        Relinking { wanted, before, replaces_disable }
    }
}

/// Returns the links that an enabled unit lacks, and those that its `[Install]` section no longer names.
fn differences(cx: &Cx<'_>, unit: &Unit, install: &Install) -> Links {
    let (host, mut links) = (cx.host, BTreeMap::new());
    let is_there = |link: &&PathBuf| {
        let [persistent, _, vendors @ .., _] = UNIT_DIRECTORIES;
        let inside = link.strip_prefix(persistent).unwrap_or(link);
        exists(host, link) || vendors.iter().any(|it| exists(host, &Path::new(it).join(inside)))
    };
    let missing = install.links.iter().filter(|link| !is_there(link));
    links.extend(missing.map(|link| (link.clone(), Some(unit.fragment_path.clone()))));
    // Where the section names no unit any more, the old links are all that keeps this one enabled.
    if !install.starters.is_empty() {
        let earlier = Memo::of(cx).links.into_iter().chain(install.dropped.iter().cloned());
        let stale = earlier.filter(|it| !install.links.contains(it) && is_link_to(host, it, unit));
        links.extend(stale.map(|link| (link, None)));
    }
    links
}

/// Returns the links that start the unit, but that its `[Install]` section has never named.
pub fn foreign(cx: &Cx<'_>, unit: &Unit, install: &Install) -> Paths {
    let (known, mut links) =
        (Memo::of(cx).links, starting_links(cx.host, UNIT_DIRECTORIES[0], &unit.id));
    links.retain(|it| {
        !known.contains(it) && !install.links.contains(it) && !install.dropped.contains(it)
    });
    links
}

/// Returns the aliases that someone else has given the unit. Disabling the unit would remove them.
fn foreign_aliases(cx: &Cx<'_>, unit: &Unit, install: &Install) -> Paths {
    let others = unit.names.iter().filter(|name| **name != unit.id);
    let (known, links) =
        (Memo::of(cx).links, others.map(|it| Path::new(UNIT_DIRECTORIES[0]).join(it)));
    let is_named = |it: &PathBuf| known.contains(it) || install.links.contains(it);
    links.filter(|it| cx.host.is_link(it) && !is_named(it)).collect()
}

/// Creates and removes the links. Returns whether any link has changed.
pub async fn apply(host: &dyn HostMut, links: &Links) -> Result<bool, Problem> {
    let mut due = Vec::from_iter(links.iter().filter(|(link, wanted)| is_due(host, link, wanted)));
    // New links are created first, so that the unit is never without a link.
    due.sort_by_key(|(_, wanted)| wanted.is_none());
    for (link, wanted) in &due {
        let Some(target) = wanted else {
            // If the package's note of the link stayed, its next installation would leave the unit disabled.
            if is_left_by_package(host, link) {
                let script =
                    r#"DPKG_MAINTSCRIPT_PACKAGE=hostconfig deb-systemd-helper purge "${1##*/}""#;
                let command = Command { args: &[&link.to_string_lossy()], ..Command::new(script) };
                let finished = host.run(command).await?;
                finished.or_problem(
                    Reason::CommandFailed,
                    "deb-systemd-helper",
                    "Its output says why.",
                )?;
            }
            if host.is_link(link) {
                host.remove_link(link)?;
            }
            continue;
        };
        let script = r#"mkdir -p -m 755 -- "${2%/*}"; ln -sT -- "$1" "$2"; sync -- "${2%/*}""#;
        let (subject, link) = (format!("linking {}", link.display()), link.to_string_lossy());
        let finished = host.run(Command { args: &[target, &link], ..Command::new(script) }).await?;
        finished.or_problem(Reason::CommandFailed, &subject, "Its output says why.")?;
    }
    Ok(!due.is_empty())
}

/// Returns the links below `directory` by which other units start this unit.
fn starting_links(host: &dyn Host, directory: &str, id: &str) -> Paths {
    let is_for_links =
        |path: &PathBuf| DEPENDENCIES.iter().any(|(_, it)| path.extension() == Some(it.as_ref()));
    let links = host.list(directory.as_ref()).filter(is_for_links).map(|path| path.join(id));
    links.filter(|link| target(host, link).is_some_and(|it| it != "/dev/null")).collect()
}

/// Whether the link points at this unit. An alias that was ours may now belong to another unit.
fn is_link_to(host: &dyn Host, link: &Path, unit: &Unit) -> bool {
    let leads_to_unit = |to: String| {
        let name = Path::new(&to).file_name();
        name == Some(unit.id.as_ref()) || name == Path::new(&unit.fragment_path).file_name()
    };
    target(host, link).is_some_and(leads_to_unit)
}

/// Whether a Debian package has made the link, and the unit file that it led to is gone.
fn is_left_by_package(host: &dyn Host, link: &Path) -> bool {
    let is_noted = |inside: &Path| exists(host, &Path::new(PACKAGE_LINKS).join(inside));
    let has_unit = |name| UNIT_DIRECTORIES.iter().any(|it| host.is_file(&Path::new(it).join(name)));
    host.stat(link).is_none()
        && link.strip_prefix(UNIT_DIRECTORIES[0]).is_ok_and(is_noted)
        && !link.file_name().is_some_and(has_unit)
}

fn is_due(host: &dyn Host, link: &Path, wanted: &Option<String>) -> bool {
    if wanted.is_some() { !exists(host, link) } else { host.is_link(link) }
}

fn exists(host: &dyn Host, path: &Path) -> bool {
    host.find(path).is_ok_and(|found| found.is_some())
}

fn target(host: &dyn Host, link: &Path) -> Option<String> {
    match host.find(link).ok()??.entry {
        Entry::Symlink(target) => Some(target),
        _ => None,
    }
}
