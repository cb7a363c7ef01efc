//! The paths that all the configs on this node write.

use std::{
    collections::{BTreeSet, HashMap},
    path::{Path, PathBuf},
    rc::Rc,
};

use hostconfig_crds::{
    reason::Reason,
    reference::{Kind, ResourceId},
};

use super::real::{resolve, resolve_entry, unbound};
use crate::{
    host::{Host, mount_table},
    kinds::contract::{Describe, Extent, Written},
    model::Problem,
};

/// What the rules about paths need to know of a resource.
pub trait Declaration {
    fn id(&self) -> &ResourceId;
    fn desired(&self) -> &dyn Describe;
    fn needs(&self, other: &ResourceId) -> bool;
    /// The path that the resource mounts somewhere else, if it is a mount.
    fn mount_source(&self) -> Option<&Path>;
}

#[derive(Clone)]
pub struct Declared {
    pub config: Rc<str>,
    pub resource: Rc<dyn Declaration>,
    /// False if the resource is only audited, or its revision is still waiting.
    pub is_in_force: bool,
}

#[derive(Default)]
pub struct Declarations {
    /// The entries of `files` and `fileEdits`, of which there may be very many.
    pub(super) files: Vec<Declared>,
    pub(super) others: Vec<Declared>,
    /// The configs that have changed this host, and whose revisions can't be loaded at present.
    unloaded: Vec<String>,
}

/// The entries of one directory that resources need, by their names relative to that directory.
#[derive(Default)]
pub struct Needed {
    pub written: BTreeSet<String>,
    /// The symbolic links through which a resource reaches its path.
    pub links: BTreeSet<String>,
    /// The directories and images that declared mounts are made from.
    pub mount_sources: BTreeSet<String>,
}

pub(super) fn is_file_or_edit(resource: &dyn Declaration) -> bool {
    matches!(resource.id().kind, Kind::File | Kind::FileEdit)
}

pub fn writes<'a>(
    all: impl Iterator<Item = &'a Declared>,
    host: &dyn Host,
) -> impl Iterator<Item = (&'a Declared, Written)> {
    all.flat_map(move |it| {
        it.resource.desired().writes(host).into_iter().map(move |path| (it, path))
    })
}

impl Declarations {
    pub fn new(all: Vec<Declared>, unloaded: Vec<String>) -> Self {
        let (files, others) = all.into_iter().partition(|it| is_file_or_edit(&*it.resource));
        Self { files, others, unloaded }
    }

    /// Returns a filter for the declarations that an entry of `files` is compared with. An entry that is not in
    /// force yet is compared with the rest of its own revision, and with all that the other configs declare.
    fn counting_for(&self, entry: &dyn Describe) -> impl Fn(&&Declared) -> bool + Copy {
        let is_the_entry =
            |it: &&Declared| !it.is_in_force && std::ptr::addr_eq(it.resource.desired(), entry);
        let planned = self.files.iter().find(is_the_entry).map(|it| &it.config);
        move |it: &&Declared| match planned {
            Some(config) => it.config != *config || !it.is_in_force,
            None => it.is_in_force,
        }
    }

    /// Returns the declarations that an entry of `files` is compared with, which may include the entry itself.
    pub fn beside(&self, entry: &dyn Describe) -> Vec<Declared> {
        self.files.iter().chain(&self.others).filter(self.counting_for(entry)).cloned().collect()
    }

    /// Returns the entries that other resources need inside the directory of `tree`.
    pub fn needed_below(&self, host: &dyn Host, tree: &dyn Describe) -> Result<Needed, Problem> {
        let counts = self.counting_for(tree);
        let mounts = mount_table::read(host)?;
        let real = resolve_entry(host, tree.key().as_ref()).path;
        let source = unbound(&mounts, &real);
        let relative = |path: &Path| {
            let other = unbound(&mounts, path);
            path.strip_prefix(&real).or(other.strip_prefix(&source)).ok().map(Path::to_owned)
        };
        let name =
            |path: PathBuf| path.into_os_string().into_string().ok().filter(|it| !it.is_empty());
        let (mut needed, mut directories) = (Needed::default(), HashMap::new());
        for (_, Written { path, extent }) in
            writes(self.files.iter().chain(&self.others).filter(counts), host)
        {
            // Only a mount follows a symbolic link at the end of its path.
            let (directory, last) = match path.parent().zip(path.file_name()) {
                Some((parent, last)) if !matches!(extent, Extent::Mount { .. }) => {
                    (parent, Some(last))
                }
                _ => (&*path, None),
            };
            let inside = directories.entry(directory.to_owned()).or_insert_with(|| {
                let resolved = resolve(host, directory);
                needed.links.extend(resolved.links.iter().filter_map(|it| name(relative(it)?)));
                relative(&resolved.path)
            });
            needed
                .written
                .extend(inside.as_ref().and_then(|it| name(it.iter().chain(last).collect())));
        }
        let sources = self.others.iter().filter(counts);
        for source in sources.filter_map(|it| it.resource.mount_source()) {
            let resolved = resolve(host, source);
            let places = resolved.links.iter().chain([&resolved.path]);
            needed.mount_sources.extend(places.filter_map(|it| name(relative(it)?)));
        }
        Ok(needed)
    }

    /// Fails while a config can't be loaded, because a purge must know every path that the configs write.
    pub fn expect_complete(&self) -> Result<(), Problem> {
        let Some(config) = self.unloaded.first() else { return Ok(()) };
        let cause = format!(
            "nothing is purged while the config {config} can't be loaded, because its files must be spared"
        );
        Err(Problem::new(Reason::Blocked, cause).advise("See that config's status."))
    }
}
