//! Single links to add or remove, where enabling or disabling the whole unit would do too little or
//! too much. The resource's memo lists the links that the `[Install]` section has named, which tells
//! them from the links that someone has added by hand.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
};

use hostconfig_crds::reason::Reason;

use super::{
    desired::{Links, Purpose, Service, Startup},
    install::{DEPENDENCIES, Install, companions},
    links,
    memo::Memo,
};
use crate::{
    host::{Host, HostMut, command::Command, files::Entry, units::Unit},
    kinds::contract::Cx,
    model::{places::UNIT_DIRECTORIES, problem::Problem},
};

type Paths = BTreeSet<PathBuf>;

#[derive(Debug, Default)]
pub struct Relinking {
    pub wanted: Links,
    /// What Revert needs in order to take the change back.
    pub before: Links,
    /// The unit is not disabled as a whole, because that would remove someone else's link.
    pub replaces_disable: bool,
}

impl Service {
    pub(super) async fn relinking(&self, cx: &Cx<'_>, unit: &Unit, startup: &Startup) -> Relinking {
        let (host, mut relinking) = (cx.host, Relinking::default());
        let has_file = unit.load_state == "loaded" && unit.source_path.is_empty();
        let [persistent, runtime, ..] = UNIT_DIRECTORIES;
        match (self.enabled, startup) {
            _ if !has_file => {}
            (Some(true), Startup::Enabled | Startup::Disabled) => {
                relinking.wanted = differences(cx, unit, &Install::of(host, unit));
            }
            (Some(false), Startup::Enabled) => {
                let install = Install::of(host, unit);
                let mut foreign = foreign(cx, unit, &install);
                if links::enabling(host, &self.unit(), unit).is_none() {
                    foreign.extend(foreign_aliases(cx, unit, &install));
                }
                relinking.replaces_disable =
                    self.purpose != Purpose::Declared && !foreign.is_empty();
                if relinking.replaces_disable {
                    let ours = known(cx).into_iter().chain(install.links);
                    let ours = ours.filter(|link| is_link_to(host, link, unit));
                    relinking.wanted.extend(ours.map(|link| (link, None)));
                } else {
                    relinking
                        .before
                        .extend(foreign.iter().map(|it| (it.clone(), target(host, it))));
                }
            }
            _ => {}
        }
        if has_file && self.enabled == Some(false) && self.purpose == Purpose::Declared {
            relinking
                .wanted
                .extend(starting(host, runtime, &unit.id).into_iter().map(|it| (it, None)));
        }
        relinking.wanted.extend(self.links.clone());

        // Enabling may be about to make a link that is not wanted, and disabling to remove one that is.
        let will_enable = self.enabled == Some(true) && *startup == Startup::Disabled;
        let will_disable = self.enabled == Some(false)
            && *startup == Startup::Enabled
            && !relinking.replaces_disable;
        relinking
            .wanted
            .retain(|link, wanted| will_enable || will_disable || is_due(host, link, wanted));
        if has_file && (will_enable || will_disable) {
            // Taking the change back reaches these units too, also where the change itself does not.
            for companion in companions(host, unit).await {
                let links = Install::of(host, &companion).links.into_iter();
                let untouched = links.filter(|link| host.is_link(link) == will_enable);
                relinking.before.extend(untouched.map(|link| (link.clone(), target(host, &link))));
            }
        }
        if !will_enable {
            let lasting = relinking.wanted.keys().filter(|link| link.starts_with(persistent));
            relinking.before.extend(lasting.map(|link| (link.clone(), target(host, link))));
        }
        relinking
    }
}

fn known(cx: &Cx<'_>) -> Paths {
    Memo::of(cx).links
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
        let earlier = known(cx).into_iter().chain(install.dropped.iter().cloned());
        let stale = earlier.filter(|it| !install.links.contains(it) && is_link_to(host, it, unit));
        links.extend(stale.map(|link| (link, None)));
    }
    links
}

/// Gives the links that start the unit, and that its section has never named.
pub fn foreign(cx: &Cx<'_>, unit: &Unit, install: &Install) -> Paths {
    let (known, mut links) = (known(cx), starting(cx.host, UNIT_DIRECTORIES[0], &unit.id));
    links.retain(|it| {
        !known.contains(it) && !install.links.contains(it) && !install.dropped.contains(it)
    });
    links
}

/// Gives the other names that someone has given the unit. Disabling the unit would remove them.
fn foreign_aliases(cx: &Cx<'_>, unit: &Unit, install: &Install) -> Paths {
    let others = unit.names.iter().filter(|name| **name != unit.id);
    let (known, links) = (known(cx), others.map(|it| Path::new(UNIT_DIRECTORIES[0]).join(it)));
    let is_named = |it: &PathBuf| known.contains(it) || install.links.contains(it);
    links.filter(|it| cx.host.is_link(it) && !is_named(it)).collect()
}

/// Makes the links so, and says whether that changed any.
pub async fn apply(host: &dyn HostMut, links: &Links) -> Result<bool, Problem> {
    let mut due = Vec::from_iter(links.iter().filter(|(link, wanted)| is_due(host, link, wanted)));
    // New links come first, so that the unit is never without one.
    due.sort_by_key(|(_, wanted)| wanted.is_none());
    for (link, wanted) in &due {
        let Some(target) = wanted else {
            host.remove_link(link)?;
            continue;
        };
        let (script, link) = (
            r#"mkdir -p -m 755 -- "${2%/*}"; ln -sT -- "$1" "$2"; sync -- "${2%/*}""#,
            link.to_string_lossy(),
        );
        let finished = host.run(Command { args: &[target, &link], ..Command::new(script) }).await?;
        finished.or_problem(
            Reason::CommandFailed,
            &format!("linking {link}"),
            "Its output says why.",
        )?;
    }
    Ok(!due.is_empty())
}

/// Gives the links below `directory` by which other units start this one.
fn starting(host: &dyn Host, directory: &str, id: &str) -> Paths {
    let is_for_links =
        |path: &PathBuf| DEPENDENCIES.iter().any(|(_, it)| path.extension() == Some(it.as_ref()));
    let links = host.list(directory.as_ref()).filter(is_for_links).map(|path| path.join(id));
    links.filter(|link| target(host, link).is_some_and(|it| it != "/dev/null")).collect()
}

/// An alias may have been given to another unit since it was ours.
fn is_link_to(host: &dyn Host, link: &Path, unit: &Unit) -> bool {
    let leads_to_unit = |to: String| {
        let name = Path::new(&to).file_name();
        name == Some(unit.id.as_ref()) || name == Path::new(&unit.fragment_path).file_name()
    };
    target(host, link).is_some_and(leads_to_unit)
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
