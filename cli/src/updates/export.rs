//! `updates --export`: the last set that has finished rolling out, in the form that `updates.setFrom` reads.

use hostconfig_crds::updates::{Frozen, PackageSets};
use serde::Deserialize;
use wildmatch::WildMatch;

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
        let frozen = fields.get("updates").and_then(|it| Frozen::deserialize(it).ok());
        sets = frozen.as_ref().map(installed).unwrap_or_default();
    }
    if sets.is_empty() {
        return Err(Error::Other(format!(
            "no set of {name} has finished rolling out; start a round with: kubectl hostconfig patch {name}"
        )));
    }
    Ok(sets)
}

/// Leaves out what is excluded. Those versions are in the set, but they have not been tried, or have failed.
fn installed(frozen: &Frozen) -> PackageSets {
    let patterns = Vec::from_iter(frozen.exclude.iter().map(|it| WildMatch::new(it)));
    let is_excluded = |name: &str| {
        let bare = name.split(':').next().unwrap_or(name).trim_end_matches(".i686");
        patterns.iter().any(|it| it.matches(name) || it.matches(bare))
    };
    let mut sets = PackageSets::clone(&frozen.sets);
    sets.values_mut().for_each(|set| set.retain(|name, _| !is_excluded(name)));
    sets
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_excluded_version_is_not_exported() {
        let set = json!({"app": "2", "libbad1": "2", "libbad1:i386": "2", "bad.i686": "2"});
        let frozen = json!({"exclude": ["libbad?", "bad"], "sets": {"debian": set}});
        let sets = installed(&Frozen::deserialize(frozen).unwrap());
        assert_eq!(json!(sets), json!({"debian": {"app": "2"}}));
    }
}
