use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::check::{Checker, ValueCheck, names};

/// A key of a ConfigMap or Secret in the operator's namespace. Set exactly one field.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schemars(extend("minProperties" = 1, "maxProperties" = 1))]
pub struct Source {
    /// A key in a ConfigMap's `data` or `binaryData`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub config_map_key_ref: Option<KeyRef>,
    /// A key in a Secret. The value is encrypted for the nodes that need it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub secret_key_ref: Option<KeyRef>,
}

impl Checker {
    pub(super) fn source(&mut self, field: &str, source: &Option<Source>) {
        let Some(source) = source else { return };
        let set = [source.config_map_key_ref.is_some(), source.secret_key_ref.is_some()];
        self.within(field, |it| it.exactly_one(&set, "configMapKeyRef and secretKeyRef"));
    }
}

impl Source {
    /// Describes this source as the value of `field`, which takes text.
    pub(super) fn as_text_field(&self, field: String, rules: TextRules) -> SourcedField<'_> {
        SourcedField { text: Some(rules), ..self.as_field(field) }
    }

    /// Describes this source as the value of `field`, whose bytes must pass the check `form`.
    pub(super) fn as_bytes_field(&self, field: &str, form: BytesCheck) -> SourcedField<'_> {
        SourcedField { bytes: Some(form), ..self.as_field(field.to_owned()) }
    }

    fn as_field(&self, field: String) -> SourcedField<'_> {
        let (config_map, secret) = (self.config_map_key_ref.as_ref(), self.secret_key_ref.as_ref());
        SourcedField { field, config_map, secret, is_whole: false, text: None, bytes: None }
    }
}

/// A key of a ConfigMap or Secret.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct KeyRef {
    /// The object's name.
    #[schemars(length(min = 1, max = 253))]
    pub name: String,
    /// The key in the object.
    #[schemars(length(min = 1, max = 253))]
    pub key: String,
}

impl KeyRef {
    /// Returns the key under which a revision stores the value.
    pub fn source_key(&self) -> String {
        format!("{}/{}", self.name, self.key)
    }
}

/// A whole ConfigMap or Secret, held as a reference with an empty key.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(from = "ObjectName", into = "ObjectName")]
#[schemars(with = "ObjectName")]
pub struct ObjectRef(pub KeyRef);

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct ObjectName {
    /// The object's name.
    #[schemars(length(min = 1, max = 253))]
    name: String,
}

impl From<ObjectName> for ObjectRef {
    fn from(ObjectName { name }: ObjectName) -> Self {
        Self(KeyRef { name, key: String::new() })
    }
}

impl From<ObjectRef> for ObjectName {
    fn from(ObjectRef(KeyRef { name, .. }): ObjectRef) -> Self {
        Self { name }
    }
}

/// The most archives and images that one directory can take its entries from.
const MAX_SOURCES: usize = 16;

/// Where a file's content comes from: a ConfigMap, a Secret, a URL or an image.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "[has(self.configMapKeyRef), has(self.secretKeyRef), has(self.url), has(self.configMapRef), has(self.secretRef), has(self.image), has(self.sources)].exists_one(set, set)",
    "message": "set exactly one of configMapKeyRef, secretKeyRef, url and image, or for a Directory configMapRef, secretRef or sources",
}, {
    "rule": "has(self.url) == has(self.sha256) && (has(self.url) || !has(self.archiveMember))",
    "message": "url needs sha256, and sha256 and archiveMember need url",
}, {
    "rule": "has(self.url) || !has(self.stripComponents)",
    "message": "stripComponents needs url",
}, {
    "rule": "has(self.image) == has(self.imagePath)",
    "message": "set image and imagePath together",
}]))]
pub struct ContentSource {
    /// A key in the `data` or `binaryData` of a ConfigMap in the operator's namespace.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub config_map_key_ref: Option<KeyRef>,
    /// A key in a Secret in the operator's namespace. The value is encrypted for the nodes that need it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub secret_key_ref: Option<KeyRef>,
    /// An http or https URL. A node downloads it only if its file differs. Rendered as a template.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 4095))]
    pub url: Option<String>,
    /// The SHA-256 of what the URL serves, in hex. Rendered as a template.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 4095))]
    pub sha256: Option<String>,
    /// The one regular file to take from the archive at the URL. Rendered as a template.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 4095))]
    pub archive_member: Option<String>,
    /// For a `Directory`, a ConfigMap in the operator's namespace. Each key becomes a file.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub config_map_ref: Option<ObjectRef>,
    /// For a `Directory`, a Secret in the operator's namespace. Each key becomes a file with mode 0600.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub secret_ref: Option<ObjectRef>,
    /// For a `Directory`, how many leading components to remove from each path in the archive.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0, max = 100))]
    pub strip_components: Option<u32>,
    /// An OCI image with its digest, as in `registry.example.com/tool@sha256:...`. The node's containerd pulls
    /// it, and nothing in it is run. Rendered as a template.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 4095))]
    pub image: Option<String>,
    /// The absolute path of the file or directory to take from the image. Rendered as a template.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 4095))]
    pub image_path: Option<String>,
    /// For a `Directory`, several archives or images that fill it together. An entry that two of them have
    /// must be the same in both.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = MAX_SOURCES))]
    pub sources: Option<Vec<RemoteSource>>,
}

/// An archive at a URL, or a directory in an image.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct RemoteSource {
    /// The http or https URL of an archive. Rendered as a template.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 4095))]
    pub url: Option<String>,
    /// The SHA-256 of what the URL serves, in hex. Rendered as a template.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 4095))]
    pub sha256: Option<String>,
    /// How many leading components to remove from each path in the archive.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0, max = 100))]
    pub strip_components: Option<u32>,
    /// An OCI image with its digest, as an alternative to `url`. Rendered as a template.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 4095))]
    pub image: Option<String>,
    /// The absolute path of the directory to take from the image. Rendered as a template.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 4095))]
    pub image_path: Option<String>,
}

impl RemoteSource {
    fn check(&self, checker: &mut Checker) {
        if let Some(count) = self.strip_components {
            checker.rule(self.url.is_some(), "stripComponents needs url");
            checker.require(count <= 100, "stripComponents", "is over 100");
        }
        let is_complete = self.image.is_some() == self.image_path.is_some();
        checker.rule(is_complete, "set image and imagePath together");
        checker.rendered("url", self.url.as_deref(), names::url);
        checker.rendered("sha256", self.sha256.as_deref(), names::sha256);
        checker.rendered("image", self.image.as_deref(), names::image);
        checker.rendered("imagePath", self.image_path.as_deref(), names::image_path);
    }
}

impl ContentSource {
    /// Returns the ConfigMap or Secret, or `None` if the nodes fetch the content.
    pub fn in_cluster(&self) -> Option<Source> {
        let source = Source {
            config_map_key_ref: self.config_map().cloned(),
            secret_key_ref: self.secret().cloned(),
        };
        (!self.is_fetched()).then_some(source)
    }

    /// Whether each node fetches the content for itself.
    pub(super) fn is_fetched(&self) -> bool {
        self.url.is_some() || self.image.is_some() || self.sources.is_some()
    }

    /// Returns the fields that name one URL or image. All are unset if the content comes from elsewhere.
    pub fn remote(&self) -> RemoteSource {
        let Self { url, sha256, strip_components, image, image_path, .. } = self.clone();
        RemoteSource { url, sha256, strip_components, image, image_path }
    }

    /// The lowest revision format that can express this source.
    pub(super) fn format(&self) -> u32 {
        if self.image.is_some() || self.sources.is_some() { 3 } else { 1 }
    }

    pub(super) fn config_map(&self) -> Option<&KeyRef> {
        self.config_map_key_ref.as_ref().or(self.config_map_ref.as_ref().map(|it| &it.0))
    }

    pub(super) fn secret(&self) -> Option<&KeyRef> {
        self.secret_key_ref.as_ref().or(self.secret_ref.as_ref().map(|it| &it.0))
    }

    pub(super) fn check(&self, checker: &mut Checker) {
        let set = [
            self.config_map_key_ref.is_some(),
            self.secret_key_ref.is_some(),
            self.url.is_some(),
            self.config_map_ref.is_some(),
            self.secret_ref.is_some(),
            self.image.is_some(),
            self.sources.is_some(),
        ];
        let fields = "configMapKeyRef, secretKeyRef, url and image, or for a Directory configMapRef, secretRef or sources";
        checker.exactly_one(&set, fields);
        let complete = self.url.is_some() == self.sha256.is_some()
            && (self.url.is_some() || self.archive_member.is_none());
        checker.rule(complete, "url needs sha256, and sha256 and archiveMember need url");
        self.remote().check(checker);
        checker.rendered("archiveMember", self.archive_member.as_deref(), names::link_target);
        let Some(sources) = &self.sources else { return };
        checker.require(!sources.is_empty(), "sources", "is empty; list an archive or an image");
        checker.at_most("sources", sources.len(), MAX_SOURCES);
        checker.each("sources", sources, |checker, source| {
            checker.exactly_one(&[source.url.is_some(), source.image.is_some()], "url and image");
            let is_complete = source.url.is_some() == source.sha256.is_some();
            checker.rule(is_complete, "set url and sha256 together");
            source.check(checker);
        });
    }
}

/// A field of a resource that takes its value from a ConfigMap or Secret.
pub struct SourcedField<'a> {
    /// The field's path within the resource, such as `env[0].valueFrom`.
    pub field: String,
    pub config_map: Option<&'a KeyRef>,
    pub secret: Option<&'a KeyRef>,
    pub is_whole: bool,
    /// The rules for a value that must be text, or `None` if the value need not be text.
    pub text: Option<TextRules>,
    pub bytes: Option<BytesCheck>,
}

/// A check of a value's bytes. The error never quotes the value, which may be secret.
pub type BytesCheck = fn(&[u8]) -> Result<(), String>;

/// The rules for a value from a ConfigMap or Secret that must be UTF-8 text.
#[derive(Clone, Copy)]
pub struct TextRules {
    pub form: ValueCheck,
    pub template: bool,
}
