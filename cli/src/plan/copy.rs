//! The temporary copies of one config and its changed sources.

use std::{
    collections::BTreeMap,
    hash::{BuildHasher, RandomState},
};

use hostconfig_crds::{
    host_config::{HostConfig, HostConfigSpec, Mode},
    plan_copy::PlanCopy,
    revision::{Revision, SourceKind},
};
use hostconfig_manifest::Manifests;
use k8s_openapi::ByteString;
use kube::{
    Api, Resource,
    api::{ApiResource, DynamicObject},
};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::cluster::{Cluster, Error, source_resource};

type Values = BTreeMap<String, Vec<u8>>;
/// The values of each source by its kind and name, with only the keys that the config uses.
pub type Sources = BTreeMap<(SourceKind, String), Values>;

/// A temporary copy of a config. This type is not `Debug`, because it may hold secrets.
pub struct TempCopy {
    pub name: String,
    /// The config's name in the files.
    pub of: String,
    /// The spec as it is written in the files.
    pub spec: HostConfigSpec,
    pub sources: Sources,
    mark: PlanCopy,
}

/// The config's sources that are in the files, and are missing or different in the cluster.
pub async fn changed_sources(
    cluster: &Cluster,
    manifests: &Manifests,
    config: &HostConfig,
) -> Result<Sources, Error> {
    let mut used = BTreeMap::<_, Vec<Option<String>>>::new();
    for source in Revision::of(&config.spec).sources() {
        let key = (!source.is_whole).then(|| source.key.key.clone());
        used.entry((source.kind, source.key.name.clone())).or_default().push(key);
    }
    if let Some(set) = config.spec.updates.as_ref().and_then(|it| it.set_source()) {
        used.entry((SourceKind::ConfigMap, set.name.clone()))
            .or_default()
            .push(Some(set.key.clone()));
    }
    let mut changed = Sources::new();
    for ((kind, name), keys) in used {
        let Some(given) = manifests.given(kind, &name) else { continue };
        let in_use = |all: &Values| -> Values {
            let is_used =
                |key: &String| keys.iter().any(|it| it.as_ref().is_none_or(|it| it == key));
            all.clone().into_iter().filter(|(key, _)| is_used(key)).collect()
        };
        let action = format!("get {kind:?} {name}");
        let live = match cluster.send(&action, api(cluster, kind).get_opt(&name)).await {
            // A user who may write Secrets but not read them can still plan.
            Err(error) if error.has_code(403) => None,
            live => live?,
        };
        if live.map(|live| in_use(&values(kind, &live.data))) != Some(in_use(given)) {
            changed.insert((kind, name), in_use(given));
        }
    }
    Ok(changed)
}

fn values(kind: SourceKind, object: &Value) -> Values {
    let encoded = BTreeMap::<String, ByteString>::deserialize(&object[encoded_field(kind)]);
    let mut values: Values = encoded.into_iter().flatten().map(|(key, it)| (key, it.0)).collect();
    if kind == SourceKind::ConfigMap {
        let texts = BTreeMap::<String, String>::deserialize(&object["data"]);
        values.extend(texts.into_iter().flatten().map(|(key, text)| (key, text.into_bytes())));
    }
    values
}

fn encoded_field(kind: SourceKind) -> &'static str {
    if kind == SourceKind::Secret { "data" } else { "binaryData" }
}

fn api(cluster: &Cluster, kind: SourceKind) -> Api<DynamicObject> {
    cluster.sources(kind, &cluster.namespace)
}

impl TempCopy {
    pub fn new(config: &HostConfig, mark: PlanCopy, sources: Sources) -> Self {
        let stem = mark.of[..mark.of.floor_char_boundary(100)].trim_end_matches(['.', '-']);
        let name = format!("{stem}-plan-{:08x}", RandomState::new().hash_one(stem) as u32);
        Self { name, of: mark.of.clone(), spec: config.spec.clone(), sources, mark }
    }

    /// Each changed source, with the name of its copy.
    fn renames(&self) -> impl DoubleEndedIterator<Item = (&(SourceKind, String), String)> {
        let numbered = self.sources.keys().enumerate();
        numbered.map(|(number, source)| (source, format!("{}-{number}", self.name)))
    }

    /// Replaces the names of the copies in a message with the names that the user wrote.
    pub fn reword(&self, words: &str) -> String {
        let named = self.renames().rev();
        let words = named.fold(words.to_owned(), |words, (it, copy)| words.replace(&copy, &it.1));
        words.replace(&self.name, &self.of)
    }

    /// The copy starts suspended, because its sources need it as their owner and so are created after it.
    pub fn config(&self) -> DynamicObject {
        let mut spec = json!(HostConfigSpec {
            mode: Mode::Audit,
            suspend: true,
            ready_label: None,
            depends_on: Vec::new(),
            // Health checks say nothing about a change that is not made, and may take minutes to fail.
            health_checks: Vec::new(),
            ..self.spec.clone()
        });
        for ((kind, name), copy) in self.renames() {
            for is_whole in [false, true] {
                redirect(&mut spec, kind.field(is_whole), name, &copy);
            }
        }
        let resource = ApiResource::erase::<HostConfig>(&());
        let mut config = DynamicObject::new(&self.name, &resource).data(json!({"spec": spec}));
        self.mark.write(&mut config.metadata);
        config
    }

    pub async fn create(&self, cluster: &Cluster) -> Result<(), Error> {
        let action = format!("make a temporary copy of {}", self.of);
        let config = cluster.create(&action, &cluster.configs(), &self.config()).await?;
        let owner = config.owner_ref(&ApiResource::erase::<HostConfig>(&()));
        for (source @ (kind, name), copy) in self.renames() {
            let values = self.sources[source].iter().map(|(key, it)| (key, ByteString(it.clone())));
            let mut object = DynamicObject::new(&copy, &source_resource(*kind))
                .data(json!({encoded_field(*kind): BTreeMap::from_iter(values)}));
            object.metadata.labels.clone_from(&config.metadata.labels);
            object.metadata.owner_references = Some(owner.iter().cloned().collect());
            let action = format!("make a temporary copy of {kind:?} {name}");
            cluster.create(&action, &api(cluster, *kind), &object).await?;
        }
        let resume = json!({"spec": {"suspend": null}});
        cluster.patch::<HostConfig>(&self.name, resume).await
    }

    /// Deletes the sources too, because Kubernetes would collect them only later.
    pub async fn delete(&self, cluster: &Cluster) -> Result<(), Error> {
        let sources = self.renames().map(|((kind, _), copy)| (api(cluster, *kind), copy));
        for (api, name) in [(cluster.configs(), self.name.clone())].into_iter().chain(sources) {
            cluster.delete(&api, &name).await?;
        }
        Ok(())
    }
}

fn redirect(value: &mut Value, field: &str, from: &str, to: &str) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| redirect(item, field, from, to)),
        Value::Object(entries) => {
            for (key, value) in entries {
                if key == field && value["name"] == from {
                    value["name"] = to.into();
                } else {
                    redirect(value, field, from, to);
                }
            }
        }
        _ => {}
    }
}
