//! `updates --export`: the last set that has finished rolling out, in the form that `updates.setFrom` reads.

use hostconfig_crds::updates::PackageSets;
use serde::Deserialize;

use crate::{
    cluster::{Cluster, Error},
    snapshot::Snapshot,
};

/// The snapshot holds the configs that the user has asked about.
pub async fn sets(cluster: &Cluster, snapshot: &Snapshot) -> Result<PackageSets, Error> {
    let [(name, config)] = Vec::from_iter(&snapshot.configs)[..] else {
        let names = Vec::from_iter(snapshot.configs.keys().map(String::as_str)).join(", ");
        return Err(Error::Other(format!("name the config to export: {names}")));
    };
    let mut sets = PackageSets::new();
    if let Some(revision) = &config.status.current_revision {
        let fields = cluster.revision(revision).await?;
        let stored = fields.get("updates").and_then(|it| it.get("sets"));
        sets = stored.and_then(|it| PackageSets::deserialize(it).ok()).unwrap_or_default();
    }
    if sets.is_empty() {
        return Err(Error::Other(format!(
            "no set of {name} has finished rolling out; start a round with: kubectl hostconfig patch {name}"
        )));
    }
    Ok(sets)
}
