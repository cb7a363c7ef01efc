//! A revision: all of a config that decides what a host looks like, with its sources resolved.

use std::{collections::BTreeMap, sync::Arc};

use k8s_openapi::ByteString;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::{
    host_config::{HealthCheck, HostConfigSpec, Var},
    resources::{
        Common, File, FileEdit, KernelModule, KeyRef, Package, Script, Service, Source, Sysctl,
    },
    seal::{self, Key, Sealed, Secrets},
    validate::Issue,
};

/// The highest format that this build reads. A revision states the lowest that can express it.
pub const FORMAT: u32 = 1;
/// Leaves room under etcd's limit on one object.
pub const MAX_BYTES: usize = 1 << 20;

/// The `data` of a ControllerRevision. Defaults are left out, so that new fields rename nothing.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Revision {
    pub format: u32,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub vars: Vec<Var>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub packages: Vec<Package>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub kernel_modules: Vec<KernelModule>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub files: Vec<File>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub file_edits: Vec<FileEdit>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub sysctls: Vec<Sysctl>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub scripts: Vec<Script>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub services: Vec<Service>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub health_checks: Vec<HealthCheck>,
    /// ConfigMap values by `name/key`.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub config_maps: BTreeMap<String, Blob>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub secrets: Option<Sealed>,
}

/// Bytes that stay readable where they are text.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Blob {
    Text(Arc<str>),
    Binary { base64: ByteString },
}

impl Blob {
    pub fn bytes(&self) -> &[u8] {
        match self {
            Self::Text(text) => text.as_bytes(),
            Self::Binary { base64 } => &base64.0,
        }
    }
}

impl From<Vec<u8>> for Blob {
    fn from(bytes: Vec<u8>) -> Self {
        String::from_utf8(bytes).map_or_else(
            |error| Self::Binary { base64: ByteString(error.into_bytes()) },
            |text| Self::Text(text.into()),
        )
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum SourceKind {
    ConfigMap,
    Secret,
}

/// One use of a ConfigMap or Secret.
pub struct SourceUse<'a> {
    pub field: String,
    pub kind: SourceKind,
    pub key: &'a KeyRef,
    /// A var with a default does without it.
    pub optional: bool,
}

impl KeyRef {
    /// Its key in [`Revision::config_maps`] or [`Secrets`].
    pub fn slot(&self) -> String {
        format!("{}/{}", self.name, self.key)
    }
}

impl Revision {
    /// The spec in canonical form, with no source resolved yet.
    pub fn of(spec: &HostConfigSpec) -> Self {
        let mut revision = Self {
            format: 1,
            vars: spec.vars.clone(),
            packages: spec.packages.clone(),
            kernel_modules: spec.kernel_modules.clone(),
            files: spec.files.clone(),
            file_edits: spec.file_edits.clone(),
            sysctls: spec.sysctls.clone(),
            scripts: spec.scripts.clone(),
            services: spec.services.clone(),
            health_checks: spec.health_checks.clone(),
            config_maps: BTreeMap::new(),
            secrets: None,
        };
        for script in revision.scripts.iter_mut().filter(|script| !script.background) {
            script.timeout.take_if(|timeout| *timeout == Script::DEFAULT_TIMEOUT);
        }
        for check in &mut revision.health_checks {
            check.timeout.take_if(|timeout| *timeout == HealthCheck::DEFAULT_TIMEOUT);
        }
        revision
    }

    /// Every resource, in the order that applies where no edge decides.
    pub fn resources(&self) -> Vec<Common<'_>> {
        let mut all = Vec::new();
        all.extend(self.packages.iter().enumerate().map(|(index, package)| package.common(index)));
        all.extend(
            self.kernel_modules.iter().enumerate().map(|(index, module)| module.common(index)),
        );
        all.extend(self.files.iter().enumerate().map(|(index, file)| file.common(index)));
        all.extend(self.file_edits.iter().enumerate().map(|(index, edit)| edit.common(index)));
        all.extend(self.sysctls.iter().enumerate().map(|(index, sysctl)| sysctl.common(index)));
        all.extend(self.scripts.iter().enumerate().map(|(index, script)| script.common(index)));
        all.extend(self.services.iter().enumerate().map(|(index, service)| service.common(index)));
        all
    }

    pub fn sources<'a>(&'a self) -> Vec<SourceUse<'a>> {
        let mut uses = Vec::new();
        let mut add = |field: String,
                       config_map: &'a Option<KeyRef>,
                       secret: &'a Option<KeyRef>,
                       optional: bool| {
            for (kind, name, key) in [
                (SourceKind::ConfigMap, "configMapKeyRef", config_map),
                (SourceKind::Secret, "secretKeyRef", secret),
            ] {
                uses.extend(key.iter().map(|key| SourceUse {
                    field: format!("{field}.{name}"),
                    kind,
                    key,
                    optional,
                }));
            }
        };
        for (index, var) in self.vars.iter().enumerate() {
            if let Some(from) = &var.value_from {
                let field = format!("spec.vars[{index}].valueFrom");
                add(field, &from.config_map_key_ref, &from.secret_key_ref, from.default.is_some());
            }
        }
        for (index, file) in self.files.iter().enumerate() {
            if let Some(from) = &file.content_from {
                add(
                    format!("spec.files[{index}].contentFrom"),
                    &from.config_map_key_ref,
                    &from.secret_key_ref,
                    false,
                );
            }
        }
        let mut required = |source: &'a Option<Source>, field: std::fmt::Arguments<'_>| {
            if let Some(source) = source {
                add(field.to_string(), &source.config_map_key_ref, &source.secret_key_ref, false);
            }
        };
        for (index, script) in self.scripts.iter().enumerate() {
            required(&script.run_from, format_args!("spec.scripts[{index}].runFrom"));
            for (position, var) in script.env.iter().enumerate() {
                required(
                    &var.value_from,
                    format_args!("spec.scripts[{index}].env[{position}].valueFrom"),
                );
            }
        }
        uses
    }

    /// Looks up every source. `lookup` gives the value, or says what is missing.
    pub fn resolve(
        mut self,
        lookup: impl Fn(SourceKind, &KeyRef) -> Result<Vec<u8>, String>,
    ) -> Result<Resolved, Vec<Issue>> {
        let (mut config_maps, mut secrets, mut missing) =
            (BTreeMap::new(), Secrets::new(), Vec::new());
        for source in self.sources() {
            match (lookup(source.kind, source.key), source.kind) {
                (Ok(value), SourceKind::ConfigMap) => {
                    drop(config_maps.insert(source.key.slot(), value.into()))
                }
                (Ok(value), SourceKind::Secret) => {
                    drop(secrets.insert(source.key.slot(), value.into()))
                }
                (Err(_), _) if source.optional => {}
                (Err(message), _) => missing.push(Issue::new(source.field, message)),
            }
        }
        self.config_maps = config_maps;
        if missing.is_empty() { Ok(Resolved { revision: self, secrets }) } else { Err(missing) }
    }
}

/// A revision whose secrets are still in the clear. It is neither `Debug` nor `Serialize`.
#[derive(Clone)]
pub struct Resolved {
    pub revision: Revision,
    pub secrets: Secrets,
}

impl Resolved {
    /// The ControllerRevision's name. Secrets enter it only through a digest keyed by `controller`.
    pub fn name(&self, config: &str, controller: &Key) -> String {
        let mut digest = Sha256::new_with_prefix(config);
        digest.update(canonical(&self.revision));
        if !self.secrets.is_empty() {
            digest.update(controller.fingerprint(&canonical(&(config, &self.secrets))));
        }
        let prefix = config[..config.floor_char_boundary(200)].trim_end_matches(['.', '-']);
        format!("{prefix}-{}", hex::encode(&digest.finalize()[..6]))
    }

    /// About how large the stored revision is, secrets included.
    pub(crate) fn stored_bytes(&self) -> usize {
        json(&self.revision).len() + json(&self.secrets).len() * 4 / 3
    }

    pub fn seal(self, controller: &Key) -> Result<Revision, seal::Error> {
        let secrets = (!self.secrets.is_empty())
            .then(|| Sealed::new(&self.secrets, controller))
            .transpose()?;
        Ok(Revision { secrets, ..self.revision })
    }
}

/// JSON with sorted keys, so that reordering a struct's fields renames nothing.
fn canonical(value: &impl Serialize) -> Vec<u8> {
    let mut value = serde_json::to_value(value).expect("a revision has only string keys");
    value.sort_all_objects();
    json(&value)
}

fn json(value: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(value).expect("a revision has only string keys")
}
