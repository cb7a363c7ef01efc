//! Whether a config's status describes its ConfigMaps and Secrets as they are at this moment.

use futures::{StreamExt, stream};
use hostconfig_crds::{config_status::ObservedSource, revision::SourceKind};

use super::arguments::Arguments;
use crate::{
    cluster::{self, Cluster, Error},
    snapshot::Snapshot,
};

const CONCURRENCY: usize = 8;
/// The controller does not watch the Secrets in which Helm stores its releases.
const HELM_RELEASE: &str = "sh.helm.release.";

/// Sets `changed_source` on the configs that were asked for. Returns the name of a source that the user may not read.
pub async fn mark_changes(
    cluster: &Cluster,
    snapshot: &mut Snapshot,
    asked: &Arguments,
) -> Result<Option<String>, Error> {
    let is_asked_for = |name: &String| asked.config.as_ref().is_none_or(|asked| asked == name);
    let configs = snapshot.live_configs().filter(|(name, _)| is_asked_for(name));
    let sources = configs
        .flat_map(|(name, config)| config.status.observed_sources.iter().map(move |it| (name, it)));
    let checks = stream::iter(sources).map(async |(config, source)| {
        let title = format!("{} {}/{}", source.kind, source.namespace, source.name);
        (config.clone(), title, has_changed(cluster, source).await)
    });
    let answers: Vec<_> = checks.buffered(CONCURRENCY).collect().await;
    let mut hidden = None;
    for (config, title, answer) in answers {
        match (answer, snapshot.configs.get_mut(&config)) {
            (Ok(true), Some(config)) => {
                config.changed_source = Some(format!("the change to {title}"))
            }
            (Ok(_), _) => {}
            (Err(error), _) if error.has_code(403) => hidden = Some(title),
            (Err(error), _) => return Err(error),
        }
    }
    Ok(hidden)
}

/// Asks for the object's metadata only.
async fn has_changed(cluster: &Cluster, source: &ObservedSource) -> Result<bool, Error> {
    let kind = match source.kind.as_str() {
        "ConfigMap" => SourceKind::ConfigMap,
        "Secret" if !source.name.starts_with(HELM_RELEASE) => SourceKind::Secret,
        _ => return Ok(false),
    };
    // An invalid spec can name a source that no object can be called.
    if cluster::object_name(&source.name).is_err() {
        return Ok(false);
    }
    let api = cluster.sources(kind, &source.namespace);
    let live =
        cluster.send(&format!("get {}", source.name), api.get_metadata_opt(&source.name)).await?;
    Ok(live.and_then(|it| it.metadata.resource_version) != source.resource_version)
}
