//! ConfigMaps and Secrets, and the revision that each config makes with them.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use hostconfig_crds::{
    config_status::{FleetReason, ObservedSource},
    resources::KeyRef,
    revision::{Resolved, Revision, SourceKind},
    seal::Key,
    updates::PackageSets,
    validate::{self, Issue},
};
use hostconfig_manifest::{package_sets, vars_from};
use hostconfig_text as text;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};

use crate::fleet::{
    Author, Cached, Change, Config, Fleet, Meta, Problem, Resolution, Resources, Store,
    have_same_base,
};

/// The content of a ConfigMap or Secret. This type is not `Debug`, because it may hold secrets.
pub struct Source {
    meta: Meta,
    author: Author,
    values: BTreeMap<String, Vec<u8>>,
}

impl From<ConfigMap> for Source {
    fn from(map: ConfigMap) -> Self {
        let texts = map.data.into_iter().flatten().map(|(key, text)| (key, text.into_bytes()));
        let binaries = map.binary_data.into_iter().flatten().map(|(key, bytes)| (key, bytes.0));
        let values = texts.chain(binaries).collect();
        Self { meta: Meta::of(&map.metadata), author: Author::of(&map.metadata), values }
    }
}

impl From<Secret> for Source {
    fn from(secret: Secret) -> Self {
        let values = secret.data.into_iter().flatten().map(|(key, it)| (key, it.0)).collect();
        Self { meta: Meta::of(&secret.metadata), author: Author::of(&secret.metadata), values }
    }
}

impl Cached for Source {
    fn meta(&self) -> &Meta {
        &self.meta
    }
}

/// The inputs of a config's last resolution, which show whether the config must be resolved again.
struct Inputs {
    spec: (String, i64, bool),
    frozen_in: Option<String>,
    /// The frozen package sets. They are kept so that their revision can be stored again if it is deleted.
    sets: Arc<PackageSets>,
    sources: BTreeMap<(SourceKind, String), Option<Meta>>,
}

pub struct Sources {
    namespace: String,
    stores: BTreeMap<SourceKind, Store<Source>>,
    inputs: BTreeMap<String, Inputs>,
}

impl Sources {
    pub fn new(namespace: &str) -> Self {
        Self { namespace: namespace.to_owned(), stores: BTreeMap::new(), inputs: BTreeMap::new() }
    }

    /// Records a change to a source. Returns whether a config may be affected.
    pub fn update(&mut self, kind: SourceKind, change: Change<Source>, now: Timestamp) -> bool {
        self.stores.entry(kind).or_default().update(change, now);
        self.inputs.values().any(|inputs| !self.are_current(inputs))
    }

    /// Resolves again each config whose spec, sources or package sets have changed, and then its lists of nodes.
    pub fn refresh(&mut self, fleet: &mut Fleet, key: &Key, now: Timestamp) {
        self.inputs.retain(|name, _| fleet.configs.get(name).is_some());
        fleet.resolutions.retain(|name, _| fleet.configs.get(name).is_some());
        for (name, config) in fleet.configs.items() {
            let spec = (config.meta.uid.clone(), config.generation, config.deleting);
            let frozen_in = config.status.updates.as_ref().and_then(|it| it.frozen_in.clone());
            let known = self.inputs.get(name).filter(|it| it.frozen_in == frozen_in);
            if known.is_some_and(|it| it.spec == spec && self.are_current(it)) {
                continue;
            }
            let stored =
                frozen_in.as_ref().and_then(|it| fleet.revisions.get(it)).map(|it| &it.sets);
            let sets = stored.or(known.map(|it| &it.sets)).cloned().unwrap_or_default();
            let revision = Revision::of(&config.spec);
            let used = used_sources(config, &revision);
            let resolution = self.resolution(name, config, &revision, &sets, key, now);
            fleet.resolutions.insert(name.clone(), resolution);
            let versioned = |(kind, name): (SourceKind, String)| {
                let meta = self.find(kind, &name).map(|source| source.meta.clone());
                ((kind, name), meta)
            };
            let sources = used.into_iter().map(versioned).collect();
            self.inputs.insert(name.clone(), Inputs { spec, frozen_in, sets, sources });
        }
        fleet.refresh_listings();
    }

    /// The package sets that the config was last resolved with.
    pub fn sets(&self, config: &str) -> Arc<PackageSets> {
        self.inputs.get(config).map(|it| it.sets.clone()).unwrap_or_default()
    }

    pub fn resolve(
        &self,
        name: &str,
        config: &Config,
        sets: &Arc<PackageSets>,
        key: &Key,
    ) -> Result<Resolved, Vec<Issue>> {
        let keys =
            |kind, name: &str| Ok(self.required(kind, name)?.values.keys().cloned().collect());
        let mut revision = Revision::of(&config.spec);
        if let Some(updates) = &mut revision.updates {
            updates.sets = match set_source(config) {
                Some(source) => self.given_sets(source).map_err(|issue| vec![issue])?,
                None => sets.clone(),
            };
        }
        let resolved = revision.resolve_listing(|kind, key| self.value(kind, key), keys)?;
        let is_in_use = |form: &Resolved| {
            let revision = form.name(name, key);
            // Another name for the revision that is undone would end the undo.
            config.undo.as_ref().is_some_and(|undo| have_same_base(&undo.from, &revision))
                || (config.status.observed_generation == config.generation
                    && config
                        .status
                        .update_revision
                        .as_ref()
                        .is_some_and(|it| have_same_base(it, &revision)))
        };
        Ok(resolved.without_declined_reruns().filter(is_in_use).unwrap_or(resolved))
    }

    fn given_sets(&self, source: &KeyRef) -> Result<Arc<PackageSets>, Issue> {
        let unreadable = |why| format!("ConfigMap {}, key {}: {why}", source.name, source.key);
        let sets = self
            .value(SourceKind::ConfigMap, source)
            .and_then(|it| package_sets::read(&it).map_err(unreadable));
        sets.map(Arc::new).map_err(|message| Issue::new("spec.updates.setFrom", message))
    }

    fn resolution(
        &self,
        name: &str,
        config: &Config,
        revision: &Revision,
        sets: &Arc<PackageSets>,
        key: &Key,
        now: Timestamp,
    ) -> Resolution {
        let used = used_sources(config, revision);
        let issues = validate::spec(&config.spec);
        let is_valid = |field: &str| {
            config.unreadable.is_none() && !issues.iter().any(|it| it.field.starts_with(field))
        };
        let named = || {
            if let Some(why) = &config.unreadable {
                return Err(problem(FleetReason::InvalidSpec, &[why]));
            }
            refuse(&issues)?;
            let missing = |issues: Vec<Issue>| problem(FleetReason::MissingSource, &issues);
            let resolved = self.resolve(name, config, sets, key).map_err(missing)?;
            if !used.is_empty() || !sets.is_empty() {
                refuse(&validate::resolved(&resolved))?;
                refuse(vars_from::check(&resolved).as_slice())?;
            }
            Ok(resolved.name(name, key))
        };
        let sources = used.iter().filter_map(|(kind, name)| self.find(*kind, name));
        let one_way = config.spec.node_selector.is_some() != config.spec.all_nodes;
        Resolution {
            revision: named(),
            since: now,
            sources: used.iter().map(|(kind, name)| self.observed(*kind, name)).collect(),
            valid_selector: one_way && is_valid("spec.nodeSelector"),
            valid_ready_label: is_valid("spec.readyLabel"),
            resources: Resources::of(revision),
            source_author: sources.map(|it| &it.author).max_by_key(|it| it.time).cloned(),
        }
    }

    fn observed(&self, kind: SourceKind, name: &str) -> ObservedSource {
        ObservedSource {
            kind: format!("{kind:?}"),
            namespace: self.namespace.clone(),
            name: name.to_owned(),
            resource_version: self.find(kind, name).map(|source| source.meta.version.to_string()),
        }
    }

    fn are_current(&self, inputs: &Inputs) -> bool {
        let mut sources = inputs.sources.iter();
        sources
            .all(|((kind, name), meta)| self.find(*kind, name).map(Cached::meta) == meta.as_ref())
    }

    fn find(&self, kind: SourceKind, name: &str) -> Option<&Source> {
        self.stores.get(&kind)?.get(name)
    }

    fn required(&self, kind: SourceKind, name: &str) -> Result<&Source, String> {
        self.find(kind, name).ok_or_else(|| {
            format!("there is no {kind:?} {name} in namespace {}; create it there", self.namespace)
        })
    }

    fn value(&self, kind: SourceKind, KeyRef { name, key }: &KeyRef) -> Result<Vec<u8>, String> {
        let (namespace, source) = (&self.namespace, self.required(kind, name)?);
        source.values.get(key).cloned().ok_or_else(|| {
            let hint = text::did_you_mean(key, source.values.keys());
            format!("{kind:?} {namespace}/{name} has no key {key}; add it.{hint}")
        })
    }
}

fn set_source(config: &Config) -> Option<&KeyRef> {
    config.spec.updates.as_ref()?.set_source()
}

fn used_sources(config: &Config, revision: &Revision) -> BTreeSet<(SourceKind, String)> {
    let of_set = set_source(config).map(|it| (SourceKind::ConfigMap, it.name.clone()));
    revision.sources().iter().map(|it| (it.kind, it.key.name.clone())).chain(of_set).collect()
}

fn refuse(issues: &[Issue]) -> Result<(), Problem> {
    if issues.is_empty() { Ok(()) } else { Err(problem(FleetReason::InvalidSpec, issues)) }
}

fn problem(reason: FleetReason, issues: &[impl ToString]) -> Problem {
    const SHOWN: usize = 3;
    let shown = |issue: &dyn ToString| text::head(&text::printable(&issue.to_string()), 4096);
    let mut parts: Vec<String> = issues.iter().take(SHOWN).map(|issue| shown(issue)).collect();
    parts.extend((issues.len() > SHOWN).then(|| format!("and {} more", issues.len() - SHOWN)));
    Problem { reason, message: parts.join(" | ") }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn fleet(spec: Value) -> Fleet {
        let object = json!({"metadata": {"name": "web"}, "spec": spec});
        let config =
            Config::from(serde_json::from_value::<kube::api::DynamicObject>(object).unwrap());
        let mut fleet = Fleet::default();
        fleet.configs.update(Change::Seen("web".into(), config), Timestamp::UNIX_EPOCH);
        fleet
    }

    fn from_secret(name: &str) -> Value {
        let source = json!({"secretKeyRef": {"name": name, "key": "token"}});
        json!({"allNodes": true, "files": [{"path": "/a", "contentFrom": source}]})
    }

    fn outcome(sources: &mut Sources, fleet: &mut Fleet, key: &Key) -> Result<String, String> {
        sources.refresh(fleet, key, Timestamp::UNIX_EPOCH);
        let revision = fleet.resolutions["web"].revision.clone();
        revision.map_err(|problem| format!("{:?}: {}", problem.reason, problem.message))
    }

    #[test]
    fn a_declined_rerun_makes_a_new_revision_only_with_a_new_generation() {
        let key = Key::generate();
        let name = |reruns: Option<bool>, generation: i64, in_use: Option<&String>| {
            let from = json!({"secretKeyRef": {"name": "db", "key": "token"}, "default": "a"});
            let script = json!({"name": "a", "template": true, "run": "a", "check": "a", "rerunOnChange": reruns});
            let object = json!({
                "metadata": {"name": "web", "generation": generation},
                "spec": {"allNodes": true, "vars": [{"name": "a", "valueFrom": from}], "scripts": [script]},
            });
            let mut config =
                Config::from(serde_json::from_value::<kube::api::DynamicObject>(object).unwrap());
            (config.status.observed_generation, config.status.update_revision) =
                (1, in_use.cloned());
            let resolved = Sources::new("ns").resolve("web", &config, &Arc::default(), &key);
            resolved.unwrap().name("web", &key)
        };
        let first = name(None, 1, None);
        assert_eq!(name(Some(false), 1, Some(&first)), first);
        assert_ne!(name(Some(false), 2, Some(&first)), first);
    }

    #[test]
    fn only_a_change_to_a_value_in_use_makes_a_new_revision() {
        let (mut sources, mut fleet, key) =
            (Sources::new("ns"), fleet(from_secret("db")), Key::generate());
        let mut version = 0;
        let mut with = |name: &str, values: &[(&str, &str)]| {
            version += 1;
            let values =
                values.iter().map(|(key, value)| ((*key).into(), (*value).into())).collect();
            let source = Source {
                meta: Meta { version, ..Meta::default() },
                author: Author::default(),
                values,
            };
            sources.update(
                SourceKind::Secret,
                Change::Seen(name.into(), source),
                Timestamp::UNIX_EPOCH,
            );
            outcome(&mut sources, &mut fleet, &key)
        };
        let missing =
            |what| Err(format!("MissingSource: spec.files[0].contentFrom.secretKeyRef: {what}"));
        assert_eq!(
            with("other", &[]),
            missing("there is no Secret db in namespace ns; create it there")
        );
        assert_eq!(
            with("db", &[("toke", "a")]),
            missing("Secret ns/db has no key token; add it. Did you mean toke?")
        );
        let first = with("db", &[("token", "a")]).unwrap();
        assert_eq!(with("db", &[("token", "a"), ("unused", "b")]).unwrap(), first);
        assert_ne!(with("db", &[("token", "b")]).unwrap(), first);
        assert_eq!(
            json!(fleet.resolutions["web"].sources),
            json!([{"kind": "Secret", "namespace": "ns", "name": "db", "resourceVersion": "5"}])
        );
    }

    #[test]
    fn a_bad_spec_names_its_field_and_says_whether_its_selector_can_be_trusted() {
        let key = Key::generate();
        for (spec, start, trusted) in [
            (
                from_secret(crate::key::SECRET),
                "spec.files[0].contentFrom.secretKeyRef: is the controller's",
                true,
            ),
            (
                json!({"allNodes": true, "files": [{"path": "/a", "mode": 420}]}),
                "spec.files[0].mode: must",
                false,
            ),
            (
                json!({"nodeSelector": {"matchLabels": {"a b": "c"}}}),
                "spec.nodeSelector.matchLabels:",
                false,
            ),
        ] {
            let mut fleet = fleet(spec);
            let error = outcome(&mut Sources::new("ns"), &mut fleet, &key).unwrap_err();
            assert!(error.starts_with(&format!("InvalidSpec: {start}")), "{error}");
            assert_eq!(fleet.resolutions["web"].valid_selector, trusted, "{error}");
        }
    }
}
