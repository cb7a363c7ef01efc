//! Directories whose files are read in name order, as systemd and modprobe read theirs.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use super::{Host, files::Entry};

/// Returns the `.conf` files in the order in which they are read. A file hides any file of the same
/// name in a later directory.
pub fn in_order(host: &dyn Host, directories: &[impl AsRef<Path>]) -> Vec<PathBuf> {
    let mut files = BTreeMap::new();
    for path in directories.iter().flat_map(|directory| host.list(directory.as_ref())) {
        let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        if name.ends_with(".conf") && !name.starts_with('.') {
            files.entry(name).or_insert(path);
        }
    }
    files.into_values().collect()
}

/// Whether the file is empty or a link to /dev/null, which is how a unit or a generator is masked.
pub fn is_mask(host: &dyn Host, path: &Path) -> bool {
    host.stat(path)
        .is_some_and(|it| it.size == 0 && matches!(it.entry, Entry::File | Entry::Special))
}

/// Whether the unit is masked in a way that outlasts a boot.
pub fn is_unit_masked(host: &dyn Host, unit: &str) -> bool {
    is_mask(host, &Path::new("/etc/systemd/system").join(unit))
}
