//! One thing on the host can have several names: a file under a linked or bind-mounted directory, a
//! unit under an alias, a package with its architecture. Its identity is the same under all of them.

use std::collections::{BTreeSet, HashMap};

use hostconfig_crds::reference::Kind;

pub type Inode = (u64, u64);

/// The sort of name that a kind's keys are.
#[derive(Clone, Copy, PartialEq)]
pub enum Naming {
    /// A path, or text that starts with one.
    Path,
    Package,
    Unit,
    /// Each thing has just one name.
    Plain,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Identity<'a> {
    kind: Kind,
    /// For a path, the deepest of its parents that exists. `name` is relative to that directory.
    directory: Option<Inode>,
    name: &'a str,
}

/// The names that the host has to look up before the identities of some keys are known.
#[derive(Default)]
pub struct NameQuery {
    /// The directories' paths, each with a slash at its end.
    pub directories: BTreeSet<String>,
    pub units: BTreeSet<String>,
}

/// The answer to a [`NameQuery`].
#[derive(Default, PartialEq)]
pub struct Names {
    /// A package name means the same with and without one of these architectures at its end.
    pub native_architectures: Vec<String>,
    /// The inode of each directory that was asked for, or else of the deepest of its parents that exists.
    pub directories: HashMap<String, Inode>,
    /// The real name of each unit.
    pub units: HashMap<String, String>,
}

impl NameQuery {
    pub fn add(&mut self, naming: Naming, key: &str) {
        let (set, name) = match naming {
            Naming::Path => (&mut self.directories, parents(key).next().unwrap_or_default()),
            Naming::Unit => (&mut self.units, key),
            Naming::Package | Naming::Plain => return,
        };
        if !set.contains(name) {
            set.insert(name.to_owned());
        }
    }
}

impl Names {
    pub fn identity<'a>(&'a self, kind: Kind, naming: Naming, key: &'a str) -> Identity<'a> {
        let inside =
            |parent: &str| Some((Some(*self.directories.get(parent)?), &key[parent.len()..]));
        let (directory, name) = match naming {
            Naming::Path => parents(key).find_map(inside).unwrap_or((None, key)),
            Naming::Package => (None, self.bare_package(key)),
            Naming::Unit => (None, self.units.get(key).map_or(key, String::as_str)),
            Naming::Plain => (None, key),
        };
        Identity { kind, directory, name }
    }

    fn bare_package<'a>(&self, name: &'a str) -> &'a str {
        let is_native = |suffix: &str| self.native_architectures.iter().any(|it| it == suffix);
        name.rsplit_once([':', '.'])
            .filter(|(_, end)| is_native(end))
            .map_or(name, |(bare, _)| bare)
    }
}

/// Lists the prefixes of `path` that end in a slash, longest first.
pub fn parents(path: &str) -> impl Iterator<Item = &str> {
    path.rmatch_indices('/').map(|(at, _)| &path[..=at])
}
