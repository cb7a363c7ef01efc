//! Decodes and validates the HostConfigs, ConfigMaps, Secrets and lists in a manifest.

use std::collections::BTreeMap;

use hostconfig_crds::{
    GROUP,
    host_config::{HostConfig, HostConfigSpec},
    revision::SourceKind,
    validate::{self, Issue, label_key, label_value},
};
use hostconfig_text as text;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::Resource;
use serde::{Deserialize, de::IgnoredAny};

use super::{
    collection::{Manifests, Origin, Source},
    decode::{Findings, decode},
    diagnostic::{Diagnostic, Note},
    node::{Node, Value},
    scalar,
};

type Texts = BTreeMap<String, String>;

#[derive(Deserialize)]
struct ConfigObject {
    #[serde(rename = "apiVersion")]
    _api_version: IgnoredAny,
    #[serde(rename = "kind")]
    _kind: IgnoredAny,
    #[serde(default)]
    metadata: ObjectMeta,
    spec: HostConfigSpec,
    #[serde(rename = "status")]
    _status: Option<IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct ConfigMapObject {
    #[serde(rename = "apiVersion")]
    _api_version: IgnoredAny,
    #[serde(rename = "kind")]
    _kind: IgnoredAny,
    metadata: ObjectMeta,
    data: Texts,
    binary_data: Texts,
    #[serde(rename = "immutable")]
    _immutable: bool,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct SecretObject {
    #[serde(rename = "apiVersion")]
    _api_version: IgnoredAny,
    #[serde(rename = "kind")]
    _kind: IgnoredAny,
    metadata: ObjectMeta,
    data: Texts,
    string_data: Texts,
    #[serde(rename = "immutable")]
    _immutable: bool,
    #[serde(rename = "type")]
    _type: String,
}

impl Manifests {
    pub(super) fn add(&mut self, file: &str, object: Node, errors: &mut Vec<Diagnostic>) {
        let mut findings = Findings::default();
        self.object(file, object, &mut findings);
        errors.extend(findings.errors.into_iter().map(|note| note.error_in(file)));
        self.warnings.extend(findings.warnings.into_iter().map(|note| note.warning_in(file)));
    }

    fn object(&mut self, file: &str, object: Node, findings: &mut Findings) {
        let header = |key| object.get(key).and_then(Node::text).filter(|text| !text.is_empty());
        let mut refuse = |field: &str, message: String| {
            findings.errors.push(Note::new(object.line_of(field), field, message));
        };
        let (Some(version), Some(kind)) = (header("apiVersion"), header("kind")) else {
            let field = if header("kind").is_none() { "kind" } else { "apiVersion" };
            let message = "is missing; each document must be an object with apiVersion and kind";
            return refuse(field, message.into());
        };
        let ours = HostConfig::api_version(&());
        match (version, kind) {
            (_, "HostConfig") if version == ours => self.config(file, object, findings),
            (_, "HostConfig") => {
                refuse("apiVersion", format!("is {:?}; write {ours}", text::head(version, 80)));
            }
            ("v1", "ConfigMap") => self.config_map(file, &object, findings),
            ("v1", "Secret") => self.secret(file, &object, findings),
            (_, "List" | "HostConfigList" | "ConfigMapList" | "SecretList") => {
                self.list(file, object, findings);
            }
            (_, "HostState" | "HostStateList") => {}
            _ if version.split('/').next() == Some(GROUP) => {
                let kind = text::head(kind, 80);
                refuse("kind", format!("{GROUP} has no kind {kind:?}; write HostConfig"));
            }
            _ => {}
        }
    }

    fn list(&mut self, file: &str, list: Node, findings: &mut Findings) {
        let Value::Map(entries) = list.value else {
            return;
        };
        match entries.into_iter().find(|(key, _)| key == "items").map(|(_, items)| items.value) {
            Some(Value::List(items)) => {
                items.into_iter().for_each(|item| self.object(file, item, findings));
            }
            Some(Value::Null) => {}
            _ => findings.errors.push(Note::new(list.line, "items", "must be a list of objects")),
        }
    }

    fn config(&mut self, file: &str, mut object: Node, findings: &mut Findings) {
        let Some(ConfigObject { metadata, spec, .. }) = decode(&object, findings) else {
            return;
        };
        let needs_lint = object.needs_lint();
        object.reduce_to_outline();
        let mut issues = metadata_issues(&metadata);
        let name = metadata.name.clone().unwrap_or_default();
        let first = self.origins.get(&name);
        if let Some(first) = first {
            let message = format!("{name:?} is also the name at {}; rename one", first.place());
            issues.push(Issue::new("metadata.name", message));
        }
        issues.extend(validate::spec(&spec));
        report(&object, issues, findings);
        if first.is_none() && !name.is_empty() {
            self.origins
                .insert(name, Origin { file: file.to_owned(), outline: object, needs_lint });
            self.configs.push(HostConfig { metadata, spec, status: None });
        }
    }

    fn config_map(&mut self, file: &str, object: &Node, findings: &mut Findings) {
        let Some(map) = decode(object, findings) else { return };
        let ConfigMapObject { metadata, data, binary_data, .. } = map;
        let twice = binary_data.keys().filter(|key| data.contains_key(*key));
        let twice =
            twice.map(|key| Issue::new(format!("binaryData.{key}"), "is also in data; remove one"));
        report(object, twice.collect(), findings);
        let values = values(object, ("binaryData", binary_data), data, findings);
        self.source(SourceKind::ConfigMap, file, object, metadata, values);
    }

    fn secret(&mut self, file: &str, object: &Node, findings: &mut Findings) {
        let Some(secret) = decode(object, findings) else { return };
        let SecretObject { metadata, data, string_data, .. } = secret;
        let values = values(object, ("data", data), string_data, findings);
        self.source(SourceKind::Secret, file, object, metadata, values);
    }

    fn source(
        &mut self,
        kind: SourceKind,
        file: &str,
        object: &Node,
        metadata: ObjectMeta,
        values: BTreeMap<String, Vec<u8>>,
    ) {
        let place = format!("{file}:{}", object.line_of("metadata.name"));
        let same_name = self.sources.entry((kind, metadata.name.unwrap_or_default())).or_default();
        if same_name.iter().all(|other| other.values != values) {
            same_name.push(Source { place, values });
        }
    }
}

/// Returns the values of a ConfigMap or Secret. A plain value overrides an encoded one with the same key.
fn values(
    object: &Node,
    (field, encoded): (&str, Texts),
    plain: Texts,
    findings: &mut Findings,
) -> BTreeMap<String, Vec<u8>> {
    let mut values = BTreeMap::new();
    for (key, text) in encoded {
        if let Some(bytes) = scalar::base64(&text) {
            values.insert(key, bytes);
            continue;
        }
        let line = object.get(field).and_then(|map| map.get(&key)).unwrap_or(object).line;
        let other = if field == "data" { "stringData" } else { "data" };
        let message = format!("is not base64; encode it, or move it to {other}");
        findings.errors.push(Note::new(line, format!("{field}.{key}"), message));
    }
    values.extend(plain.into_iter().map(|(key, text)| (key, text.into_bytes())));
    values
}

fn metadata_issues(metadata: &ObjectMeta) -> Vec<Issue> {
    let name = metadata.name.as_deref().ok_or_else(|| "is missing; name the config".to_owned());
    let mut results = vec![("metadata.name", name.and_then(validate::object_name))];
    for (key, value) in metadata.labels.iter().flatten() {
        results.push(("metadata.labels", label_key(key).and(label_value(value))));
    }
    for key in metadata.annotations.iter().flat_map(BTreeMap::keys) {
        results.push(("metadata.annotations", label_key(&key.to_ascii_lowercase())));
    }
    let issue = |(field, result): (_, Result<(), String>)| Some(Issue::new(field, result.err()?));
    results.into_iter().filter_map(issue).collect()
}

fn report(object: &Node, issues: Vec<Issue>, findings: &mut Findings) {
    let located =
        |issue: Issue| Note::new(object.line_of(&issue.field), issue.field, issue.message);
    findings.errors.extend(issues.into_iter().map(located));
}
