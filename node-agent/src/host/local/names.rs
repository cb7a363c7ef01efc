//! Looks up what the names of files and units stand for.

use std::{fs, os::unix::fs::MetadataExt, path::Path};

use crate::model::{
    NameQuery, Names, parents,
    places::{UNIT_DIRECTORIES, is_within, short_name, unit_name},
};

pub fn look_up(query: &NameQuery, native_architectures: &[String]) -> Names {
    let inode = |directory: &str| {
        let found = fs::metadata(directory).ok()?;
        Some((directory.to_owned(), (found.dev(), found.ino())))
    };
    let directories = query.directories.iter().filter_map(|it| parents(it).find_map(inode));
    Names {
        native_architectures: native_architectures.to_vec(),
        directories: directories.collect(),
        units: query.units.iter().map(|name| (name.clone(), real_unit(name))).collect(),
    }
}

/// An alias is a link from one unit file to another. Reading it is far quicker than asking systemd.
fn real_unit(name: &str) -> String {
    let unit = unit_name(name);
    let mut files = UNIT_DIRECTORIES.iter().map(|directory| Path::new(directory).join(&unit));
    let link = files.find(|file| file.symlink_metadata().is_ok()).filter(|file| file.is_symlink());
    let real = link.and_then(|link| link.canonicalize().ok());
    let real = real.filter(|real| is_within(real, &UNIT_DIRECTORIES));
    // An instance such as `a@1` that is linked to its template keeps its own name.
    let real = real.as_ref().and_then(|real| real.file_name()?.to_str());
    real.filter(|real| !real.contains("@.")).map_or(name, short_name).to_owned()
}

#[cfg(test)]
mod tests {
    use hostconfig_crds::reference::Kind;

    use super::*;
    use crate::model::Naming;

    fn identity(naming: Naming, key: &str) -> String {
        let mut query = NameQuery::default();
        query.add(naming, key);
        let native = ["amd64", "x86_64"].map(str::to_owned);
        format!("{:?}", look_up(&query, &native).identity(Kind::File, naming, key))
    }

    #[test]
    fn a_path_has_one_identity_through_links_and_before_its_parents_exist() {
        let root = tempfile::tempdir().unwrap();
        fs::create_dir_all(root.path().join("usr/lib")).unwrap();
        std::os::unix::fs::symlink("usr/lib", root.path().join("lib")).unwrap();
        let of = |path: &str| identity(Naming::Path, &format!("{}/{path}", root.path().display()));
        assert_eq!(of("lib/new/conf line /a/"), of("usr/lib/new/conf line /a/"));
        assert_ne!(of("lib/conf"), of("usr/conf"));
        assert_ne!(of("lib"), of("usr/lib"));
    }

    #[test]
    fn only_the_native_architecture_is_the_same_package() {
        let of = |name: &str| identity(Naming::Package, name);
        assert_eq!([of("zlib:amd64"), of("zlib.x86_64")], [of("zlib"), of("zlib")]);
        assert_ne!(of("zlib:i386"), of("zlib"));
        assert_ne!(of("python3.11"), of("python3"));
    }
}
