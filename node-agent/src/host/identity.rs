//! One thing on the host can have several names: a file under a linked or bind-mounted directory, a
//! unit under an alias, a package with its architecture. Its identity is the same under all of them.

use std::{collections::HashMap, fs, os::unix::fs::MetadataExt, path::Path};

use hostconfig_crds::reference::{Kind, ResourceId};

use super::{
    is_within,
    systemd::{UNIT_DIRECTORIES, short_name, unit_name},
};

type Inode = (u64, u64);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Identity {
    kind: Kind,
    /// For a path: the deepest of its parents that exists, which `name` starts from.
    directory: Option<Inode>,
    name: String,
}

/// The host's names at one moment.
pub struct Identities {
    architecture: String,
    directories: HashMap<String, Option<Inode>>,
}

impl Identities {
    /// `architecture` is as Kubernetes names it.
    pub fn new(architecture: &str) -> Self {
        Self { architecture: architecture.to_owned(), directories: HashMap::new() }
    }

    pub fn of(&mut self, id: &ResourceId) -> Identity {
        self.of_key(id.kind, &id.key)
    }

    /// The key of an edit is that of a part's claim, which starts with the path.
    pub fn of_key(&mut self, kind: Kind, key: &str) -> Identity {
        let (directory, name) = match kind {
            Kind::File | Kind::FileEdit => self.split(key),
            Kind::Package => (None, self.bare_package(key).to_owned()),
            Kind::Service => (None, real_unit(key)),
            Kind::KernelModule | Kind::Sysctl | Kind::Script => (None, key.to_owned()),
        };
        Identity { kind, directory, name }
    }

    fn split(&mut self, path: &str) -> (Option<Inode>, String) {
        let mut parents = path.rmatch_indices('/').map(|(at, _)| path.split_at(at + 1));
        let found = parents.find_map(|(parent, rest)| Some((Some(self.inode(parent)?), rest)));
        let (directory, rest) = found.unwrap_or((None, path));
        (directory, rest.to_owned())
    }

    fn inode(&mut self, directory: &str) -> Option<Inode> {
        if let Some(known) = self.directories.get(directory) {
            return *known;
        }
        let inode = fs::metadata(directory).ok().map(|found| (found.dev(), found.ino()));
        self.directories.insert(directory.to_owned(), inode);
        inode
    }

    fn bare_package<'a>(&self, name: &'a str) -> &'a str {
        let for_rpm = match self.architecture.as_str() {
            "amd64" => "x86_64",
            "arm64" => "aarch64",
            other => other,
        };
        let is_native =
            |suffix: &str| [&self.architecture, for_rpm, "all", "noarch"].contains(&suffix);
        name.rsplit_once([':', '.'])
            .filter(|(_, end)| is_native(end))
            .map_or(name, |(bare, _)| bare)
    }
}

/// An alias is a link from one unit file to another. Reading it is far quicker than asking systemd.
fn real_unit(name: &str) -> String {
    let unit = unit_name(name);
    let mut files = UNIT_DIRECTORIES.iter().map(|directory| Path::new(directory).join(&unit));
    let link = files.find(|file| file.symlink_metadata().is_ok()).filter(|file| file.is_symlink());
    let real = link.and_then(|link| link.canonicalize().ok());
    let real = real.filter(|real| is_within(real, &UNIT_DIRECTORIES));
    // An instance that is linked to its template is still that instance.
    let real = real.as_ref().and_then(|real| real.file_name()?.to_str());
    real.filter(|real| !real.contains("@.")).map_or(name, short_name).to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_has_one_identity_through_links_and_before_its_parents_exist() {
        let root = tempfile::tempdir().unwrap();
        fs::create_dir_all(root.path().join("usr/lib")).unwrap();
        std::os::unix::fs::symlink("usr/lib", root.path().join("lib")).unwrap();
        let mut identities = Identities::new("amd64");
        let mut of = |path: &str| {
            identities.of_key(Kind::FileEdit, &format!("{}/{path}", root.path().display()))
        };
        assert_eq!(of("lib/new/conf line /a/"), of("usr/lib/new/conf line /a/"));
        assert_ne!(of("lib/conf"), of("usr/conf"));
        assert_ne!(of("lib"), of("usr/lib"));
    }

    #[test]
    fn only_the_native_architecture_is_the_same_package() {
        let mut identities = Identities::new("amd64");
        let mut of = |name: &str| identities.of_key(Kind::Package, name);
        assert_eq!([of("zlib:amd64"), of("zlib.x86_64")], [of("zlib"), of("zlib")]);
        assert_ne!(of("zlib:i386"), of("zlib"));
        assert_ne!(of("python3.11"), of("python3"));
    }
}
