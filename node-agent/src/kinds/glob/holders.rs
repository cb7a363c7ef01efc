//! Finds the resource that declares a path. A pattern leaves such a path to that resource.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
};

use hostconfig_crds::reference::Kind;

use super::desired::Glob;
use crate::{
    host::{
        Host,
        mount_table::{self, Mounted},
    },
    kinds::{
        contract::{Extent, Written},
        paths::{Declared, resolve, unbound, writes},
        tree::Tree,
    },
    model::Problem,
};

/// How much of a path a resource needs. Each level includes those before it.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Hold {
    Existence,
    Attributes,
    AllBelow,
}

pub struct Holders<'a> {
    mounts: Vec<Mounted>,
    by_path: HashMap<PathBuf, (Hold, &'a Declared)>,
}

impl<'a> Holders<'a> {
    pub fn read(host: &dyn Host, all: &'a [Declared]) -> Result<Self, Problem> {
        let mut holders = Self { mounts: mount_table::read(host)?, by_path: HashMap::new() };
        let mut directories = HashMap::new();
        let literal = all.iter().filter(|it| it.resource.desired().get::<Glob>().is_none());
        for (holder, written) in writes(literal, host) {
            let Some((parent, name)) = written.path.parent().zip(written.path.file_name()) else {
                continue;
            };
            let directory = directories.entry(parent.to_owned()).or_insert_with(|| {
                let resolved = resolve(host, parent);
                resolved.links.iter().for_each(|it| holders.add(it, Hold::Existence, holder));
                resolved.path
            });
            holders.add(&directory.join(name), hold_of(holder, &written), holder);
        }
        for holder in all {
            let Some(source) = holder.resource.mount_source() else { continue };
            let resolved = resolve(host, source);
            for path in resolved.links.iter().chain([&resolved.path]) {
                holders.add(path, Hold::Existence, holder);
            }
        }
        Ok(holders)
    }

    fn add(&mut self, path: &Path, hold: Hold, holder: &'a Declared) {
        let known = self.by_path.entry(unbound(&self.mounts, path)).or_insert((hold, holder));
        if hold > known.0 {
            *known = (hold, holder);
        }
    }

    /// Returns the resource that a change to this resolved path is left to. A change `is_in_place` if it only
    /// sets attributes.
    pub fn of(&self, path: &Path, is_in_place: bool) -> Option<&'a Declared> {
        let least = if is_in_place { Hold::Attributes } else { Hold::Existence };
        unbound(&self.mounts, path).ancestors().enumerate().find_map(|(up, path)| {
            let (hold, holder) = self.by_path.get(path)?;
            (*hold >= if up == 0 { least } else { Hold::AllBelow }).then_some(*holder)
        })
    }
}

fn hold_of(holder: &Declared, written: &Written) -> Hold {
    match (holder.resource.id().kind, written.extent) {
        _ if holder.resource.desired().get::<Tree>().is_some() => Hold::AllBelow,
        // A user's entry keeps the keys' file private, but doesn't manage the mode of the home.
        (Kind::User, _) if written.path.ends_with("authorized_keys") => Hold::Attributes,
        (Kind::User, _) | (_, Extent::Part | Extent::Mount { .. }) => Hold::Existence,
        _ => Hold::Attributes,
    }
}
