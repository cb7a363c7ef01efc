//! Holds back any write below a declared mount that is not mounted yet.

use std::path::PathBuf;

use hostconfig_crds::{reason::Reason, reference::Kind};

use super::{
    declared::{Declaration, Declarations, Declared, writes},
    real::{resolve, resolve_entry},
};
use crate::{
    host::{Host, mount_table},
    kinds::contract::{Extent, Written},
    model::Problem,
};

/// The declared mounts that are not mounted, each with its resolved mount point.
pub struct MissingMounts(Vec<(Declared, PathBuf)>);

impl MissingMounts {
    pub fn read(host: &dyn Host, declarations: &Declarations) -> Result<Self, Problem> {
        let mounts = declarations
            .others
            .iter()
            .filter(|it| it.is_in_force && it.resource.id().kind == Kind::Mount);
        let wanted =
            writes(mounts, host).filter(|(_, it)| it.extent == Extent::Mount { is_wanted: true });
        let mut missing =
            Vec::from_iter(wanted.map(|(mount, it)| (mount.clone(), resolve(host, &it.path).path)));
        if !missing.is_empty() {
            let mounted = mount_table::read(host)?;
            missing.retain(|(_, point)| mounted.iter().all(|it| it.point != *point));
        }
        Ok(Self(missing))
    }

    /// Returns a reason to wait if the resource writes below a missing mount.
    pub fn wait(&self, host: &dyn Host, resource: &dyn Declaration) -> Option<Problem> {
        let is_above = |(mount, point): &&(Declared, PathBuf)| {
            let is_below = |it: Written| match it.extent {
                Extent::Mount { is_wanted } => {
                    let real = resolve(host, &it.path).path;
                    is_wanted && real != *point && real.starts_with(point)
                }
                _ => resolve_entry(host, &it.path).path.starts_with(point),
            };
            // A mount may require this very resource, such as the directory that it is mounted on.
            !mount.resource.needs(resource.id())
                && resource.desired().writes(host).into_iter().any(is_below)
        };
        let (Declared { config, resource: mount, .. }, _) = self.0.iter().find(is_above)?;
        let message = format!(
            "waiting for {} of the config {config}, so that nothing is written to the disk underneath it",
            mount.id()
        );
        Some(Problem::new(Reason::WaitingForDependency, message))
    }
}
