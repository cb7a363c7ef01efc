//! A file that `files` declares whole can't also hold the lines of another kind, such as a mount's
//! line in fstab. Each would erase the other's work.

use std::{collections::HashMap, ffi::OsString, path::Path};

use hostconfig_crds::reason::Reason;

use super::{
    declared::{Declaration, Declarations, Declared, is_file_or_edit, writes},
    real::resolve_entry,
};
use crate::{
    host::Host,
    kinds::contract::{Extent, Written},
    model::Problem,
};

/// The paths that other kinds write, grouped by file name.
pub struct Rivals(HashMap<OsString, Vec<(Declared, Written)>>);

fn excludes_others(resource: &dyn Declaration, written: &Written) -> bool {
    written.extent == Extent::Whole
        || (written.extent == Extent::Part && !is_file_or_edit(resource))
}

impl Rivals {
    /// Collects the rivals of every resource of the same kind as `resource`, among those that
    /// `counts` accepts.
    pub fn of(
        resource: &dyn Declaration,
        host: &dyn Host,
        declarations: &Declarations,
        counts: impl Fn(&Declared) -> bool,
    ) -> Self {
        let all =
            if is_file_or_edit(resource) { &declarations.others } else { &declarations.files };
        let mut by_name: HashMap<OsString, Vec<_>> = HashMap::new();
        for (rival, written) in writes(all.iter().filter(|it| counts(it)), host) {
            if let Some(name) = written.path.file_name()
                && excludes_others(&*rival.resource, &written)
            {
                by_name.entry(name.to_owned()).or_default().push((rival.clone(), written));
            }
        }
        Self(by_name)
    }

    pub fn expect_none(&self, host: &dyn Host, resource: &dyn Declaration) -> Result<(), Problem> {
        for ours in
            resource.desired().writes(host).iter().filter(|it| excludes_others(resource, it))
        {
            let mut same_name =
                ours.path.file_name().and_then(|it| self.0.get(it)).into_iter().flatten();
            if let Some((rival, _)) =
                same_name.find(|(_, it)| share_a_directory(host, &ours.path, &it.path))
            {
                let cause = format!(
                    "{} of the config {} writes {} too, and each would undo the other",
                    rival.resource.id(),
                    rival.config,
                    ours.path.display()
                );
                let advice =
                    "Drop one of the two, or change the file with `fileEdits` in place of `files`.";
                return Err(Problem::new(Reason::Conflict, cause).advise(advice));
            }
        }
        Ok(())
    }
}

fn share_a_directory(host: &dyn Host, one: &Path, other: &Path) -> bool {
    let directory = |path: &Path| Some(host.stat(path.parent()?)?.inode);
    resolve_entry(host, one).path == resolve_entry(host, other).path
        || directory(one).is_some_and(|it| Some(it) == directory(other))
}
