//! Keeps the versions that a transaction replaces, so that a rollback needs neither a mirror nor the network.

use super::job::JobPlan;
use crate::{
    host::{
        Host,
        package_files::{self, WAY_BACK},
        packages::PackageStep,
    },
    model::Problem,
};

pub async fn keep(host: &dyn Host, plan: &JobPlan) -> Result<(), Problem> {
    let manager = host.packages()?;
    let database = manager.database().await?;
    let replaced = plan.restores.iter().filter_map(|restore| {
        let (name, installed) = database.installed.get_key_value(&restore.id.key)?;
        let is_touched = plan.touched.contains(&installed.listed_as);
        let path = package_files::path(manager, WAY_BACK, name, installed.versions.first()?);
        let is_missing = !host.is_file(path.as_ref()) && !database.install_only.contains(name);
        (is_touched && is_missing).then(|| (name.clone(), path.into()))
    });
    manager.repack(replaced.collect()).await
}

/// Makes a step of a rollback install the kept file, if there is one.
pub fn take(host: &dyn Host, step: &mut PackageStep) {
    let version = step.version.as_deref().unwrap_or_default();
    if let Some(file) = package_files::find(host, WAY_BACK, &step.name, version) {
        (step.file, step.is_repacked) = (Some(file), true);
    }
}
