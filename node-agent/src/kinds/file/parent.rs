//! The directory that a file is to be in.

use std::path::{Path, PathBuf};

use crate::{host::Host, model::places::is_within};

pub struct Parent {
    path: PathBuf,
    without_links: PathBuf,
    /// The number of directories that have to be created for the file.
    pub missing: usize,
}

impl Parent {
    pub fn of(file: &Path, host: &dyn Host) -> Self {
        let path = file.parent().unwrap_or(file);
        let through =
            |above: &Path| Some(host.resolve(above)?.join(path.strip_prefix(above).ok()?));
        let nearest = path.ancestors().enumerate().find_map(|(up, it)| Some((up, through(it)?)));
        let (missing, without_links) = nearest.unwrap_or_default();
        Self { path: path.to_owned(), without_links, missing }
    }

    pub(super) fn is_of(&self, file: &Path) -> bool {
        file.parent() == Some(&self.path)
    }

    /// Whether the file is within one of `places`, either by its declared path or with links resolved.
    pub(super) fn puts_within(&self, file: &Path, places: &[&str]) -> bool {
        let real = self.without_links.join(file.file_name().unwrap_or_default());
        is_within(file, places) || is_within(&real, places)
    }
}
