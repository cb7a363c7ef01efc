//! Disabling a unit that is known by a link. systemd would delete that link too, and with it the unit
//! or the name that it is declared by.

use std::{
    fs,
    path::{Path, PathBuf},
};

use crate::{
    host::{
        atomic,
        systemd::{UNIT_DIRECTORIES, Unit, template_of},
    },
    problem::{Doing, Problem},
};

const DEPENDENCIES: [&str; 3] = ["wants", "requires", "upholds"];

/// The links that enable a unit.
pub struct Links(Vec<PathBuf>);

impl Links {
    /// Nothing unless `declared`, or the unit's own file, is a link.
    pub fn of(declared: &str, unit: &Unit) -> Option<Self> {
        let configured = Path::new(UNIT_DIRECTORIES[0]);
        let (named, own) = (configured.join(declared), configured.join(&unit.id));
        let template = template_of(&unit.id).map(|name| configured.join(name));
        let has_linked_template = template.as_ref().is_some_and(|it| it.is_symlink());
        if !named.is_symlink() && !own.is_symlink() && !has_linked_template {
            return None;
        }

        let file =
            Path::new(&unit.fragment_path).canonicalize().ok().filter(|_| template.is_none());
        let mut links = Vec::from_iter(has_linked_template.then(|| own.clone()));
        for path in fs::read_dir(configured).into_iter().flatten().flatten().map(|it| it.path()) {
            if DEPENDENCIES.iter().any(|kind| path.extension() == Some(kind.as_ref())) {
                links.extend([declared, &unit.id].map(|name| path.join(name)));
            } else if path != named
                && path != own
                && file.is_some()
                && path.canonicalize().ok() == file
            {
                // Another alias, by which a target may want it.
                links.push(path);
            }
        }
        links.dedup();
        links.retain(|link| link.is_symlink());
        Some(Self(links))
    }

    pub fn are_none(&self) -> bool {
        self.0.is_empty()
    }

    pub fn remove(&self) -> Result<(), Problem> {
        self.0.iter().try_for_each(|link| {
            fs::remove_file(link).doing("remove", link)?;
            atomic::sync_directory(link.parent().unwrap_or(link)).doing("sync", link)
        })
    }
}
