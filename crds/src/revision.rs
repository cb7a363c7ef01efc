//! A revision holds every part of a config that changes a host, with the values of its sources.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

pub use crate::blob::Blob;
use crate::{
    check::Issue,
    host_config::{
        Assertion, HealthCheck, HostConfigSpec, ListedNode, Precondition, Var, VarsSource,
    },
    kinds::{Kind, with_kinds},
    one_off::{self, OneOff},
    resources::{
        self, Common, Entry, File, FileEdit, KeyRef, LineEdit, Merge, Rules, SourcedField,
    },
    seal::{self, Key, Sealed, Secrets},
    updates::Frozen,
};

/// The highest format that this build reads. Each revision states the lowest format that can express it.
pub const FORMAT: u32 = 3;
/// The format that brought `harmOnly`, `goesFirst` and the policy `RevertDropped` into a HostState's spec.
pub const SAFE_DEFAULTS_FORMAT: u32 = 3;
/// The size limit of a revision, which is safely below etcd's limit for one object.
pub const MAX_BYTES: usize = 1 << 20;

macro_rules! revision {
    ($(
        $(#[$doc:meta])*
        $kind:ident($type:ident) in $list:ident $list_json:tt by $key:ident $key_json:tt;
    )*) => {
        /// The `data` of a ControllerRevision. Defaults are left out, so that new fields rename nothing.
        #[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
        #[serde(rename_all = "camelCase", deny_unknown_fields, default)]
        pub struct Revision {
            pub format: u32,
            #[serde(skip_serializing_if = "Vec::is_empty")]
            pub vars_from: Vec<VarsSource>,
            #[serde(skip_serializing_if = "Vec::is_empty")]
            pub vars: Vec<Var>,
            /// The values of the vars that have `valueFrom.nodes`, by var name. A var that matches no Node is left out.
            #[serde(skip_serializing_if = "BTreeMap::is_empty")]
            pub node_lists: BTreeMap<String, Vec<ListedNode>>,
            #[serde(skip_serializing_if = "Vec::is_empty")]
            pub preconditions: Vec<Precondition>,
            $(
                #[serde(rename = $list_json, skip_serializing_if = "Vec::is_empty")]
                pub $list: Vec<resources::$type>,
            )*
            #[serde(skip_serializing_if = "Vec::is_empty")]
            pub health_checks: Vec<HealthCheck>,
            #[serde(skip_serializing_if = "Vec::is_empty")]
            pub assertions: Vec<Assertion>,
            #[serde(skip_serializing_if = "Option::is_none")]
            pub updates: Option<Frozen>,
            /// True for a one-off command, whose scripts never run twice and always report their output.
            #[serde(skip_serializing_if = "crate::is_default")]
            pub one_off: bool,
            /// The values of ConfigMaps, by `name/key`.
            #[serde(skip_serializing_if = "BTreeMap::is_empty")]
            pub config_maps: BTreeMap<String, Blob>,
            #[serde(skip_serializing_if = "Option::is_none")]
            pub secrets: Option<Sealed>,
        }

        impl Revision {
            /// Returns the spec in canonical form, with no source resolved yet.
            pub fn of(spec: &HostConfigSpec) -> Self {
                let mut revision = Self {
                    format: 1,
                    vars_from: spec.vars_from.clone(),
                    vars: spec.vars.clone(),
                    node_lists: BTreeMap::new(),
                    preconditions: spec.preconditions.clone(),
                    $($list: spec.$list.clone(),)*
                    health_checks: spec.health_checks.clone(),
                    assertions: spec.assertions.clone(),
                    updates: spec.updates.as_ref().map(Frozen::from),
                    one_off: OneOff::is_marked(spec),
                    config_maps: BTreeMap::new(),
                    secrets: None,
                };
                $(revision.$list.iter_mut().for_each(Rules::drop_defaults);)*
                let has_secret_var = spec.vars.iter().flat_map(|it| &it.value_from).any(|it| it.secret_key_ref.is_some())
                    || spec.vars_from.iter().any(|it| it.secret_key_ref.is_some());
                revision.scripts.iter_mut().for_each(|it| it.drop_ineffective_rerun(has_secret_var));
                for check in &mut revision.health_checks {
                    check.timeout.take_if(|timeout| *timeout == HealthCheck::DEFAULT_TIMEOUT);
                }
                revision.format = revision.lowest_format();
                revision
            }

            pub(crate) fn list(&self, kind: Kind) -> Vec<&dyn Entry> {
                match kind {
                    $(Kind::$kind => self.$list.iter().map(|entry| entry as _).collect(),)*
                    _ => Vec::new(),
                }
            }
        }
    };
}
with_kinds!(revision);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum SourceKind {
    ConfigMap,
    Secret,
}

impl SourceKind {
    /// Returns the name of the field that refers to one key, or to the whole object if `is_whole`.
    pub fn field(self, is_whole: bool) -> &'static str {
        match (self, is_whole) {
            (Self::ConfigMap, false) => "configMapKeyRef",
            (Self::ConfigMap, true) => "configMapRef",
            (Self::Secret, false) => "secretKeyRef",
            (Self::Secret, true) => "secretRef",
        }
    }
}

/// A reference from a config to a ConfigMap or Secret.
pub struct SourceUse<'a> {
    pub field: String,
    pub kind: SourceKind,
    pub key: &'a KeyRef,
    /// True if every key of the object is used.
    pub is_whole: bool,
    /// True if the source may be missing, because its var has a default.
    pub optional: bool,
}

impl Revision {
    /// Returns every resource, in the order that applies unless a dependency changes it.
    pub fn resources(&self) -> Vec<Common<'_>> {
        self.entries().map(|(index, entry)| entry.common(index)).collect()
    }

    /// Returns the lowest format that has all the kinds, fields and values that the revision uses.
    /// The result is hashed into revision names, so it must never change for an existing config.
    fn lowest_format(&self) -> u32 {
        use Kind::{KernelModule, Package, Script, Service, Sysctl};
        let kinds = [Package, KernelModule, Kind::File, Kind::FileEdit, Sysctl, Script, Service];
        let is_new_file = |it: &File| it.is_tree() || it.if_exists || it.max_mode.is_some();
        let is_new_merge = |it: &Merge| it.is_by_lines() || !it.list_keys.is_empty();
        let is_new_line = |it: &LineEdit| it.before.is_some() || it.after.is_some();
        let is_new_edit = |it: &FileEdit| {
            it.merge.as_ref().is_some_and(is_new_merge) || it.line.as_ref().is_some_and(is_new_line)
        };
        let needs_format_2 = self.updates.is_some()
            || self.one_off
            || !self.assertions.is_empty()
            || self.entries().any(|(_, entry)| !kinds.contains(&entry.id().kind))
            || self.packages.iter().any(|it| it.source.is_some())
            || self.files.iter().any(is_new_file)
            || self.file_edits.iter().any(is_new_edit)
            || self.scripts.iter().any(|it| it.rerun_on_change.is_some())
            || self.services.iter().any(|it| it.unit.is_some() || !it.drop_ins.is_empty())
            || self.services.iter().any(|it| it.template);
        let policy = Some(resources::RemovalPolicy::RevertDropped);
        let needs_format_3 = !self.vars_from.is_empty()
            || !self.preconditions.is_empty()
            || self.vars.iter().any(Var::is_typed)
            || self.health_checks.iter().any(|it| it.format() >= 3)
            || self.assertions.iter().any(|it| it.for_each.is_some() || it.template)
            || self.entries().any(|(_, entry)| entry.format() >= 3)
            || self
                .resources()
                .iter()
                .any(|it| it.removal_policy == policy || it.for_each.is_some());
        if needs_format_3 {
            3
        } else if needs_format_2 {
            2
        } else {
            1
        }
    }

    /// Returns every resource with its position in the list of its kind.
    fn entries(&self) -> impl Iterator<Item = (usize, &dyn Entry)> {
        Kind::ALL.iter().flat_map(|&kind| self.list(kind).into_iter().enumerate())
    }

    /// Returns each field that names a source, with its path, such as `spec.files[2].contentFrom`.
    pub fn sourced_fields(&self) -> impl Iterator<Item = (String, SourcedField<'_>)> {
        let of_checks = self.health_checks.iter().enumerate().flat_map(|(index, check)| {
            let sources = resources::EnvVar::sources(&check.env);
            sources.map(move |it| (format!("spec.healthChecks[{index}].{}", it.field), it))
        });
        let of_resources = self.entries().flat_map(|(index, entry)| {
            let place = move |field: &str| format!("{}.{field}", entry.common(index).field());
            entry.sources().into_iter().map(move |source| (place(&source.field), source))
        });
        of_resources.chain(of_checks)
    }

    pub fn sources(&self) -> Vec<SourceUse<'_>> {
        let of_vars = self.vars.iter().enumerate().filter_map(|(index, var)| {
            let from = var.value_from.as_ref()?;
            let keys = [from.config_map_key_ref.as_ref(), from.secret_key_ref.as_ref()];
            Some((format!("spec.vars[{index}].valueFrom"), keys, false, from.default.is_some()))
        });
        let of_maps = self.vars_from.iter().enumerate().map(|(index, from)| {
            let keys = [from.config_map_key_ref.as_ref(), from.secret_key_ref.as_ref()];
            (format!("spec.varsFrom[{index}]"), keys, false, false)
        });
        let of_resources = self
            .sourced_fields()
            .map(|(field, it)| (field, [it.config_map, it.secret], it.is_whole, false));
        let mut uses = Vec::new();
        for (field, keys, is_whole, optional) in of_maps.chain(of_vars).chain(of_resources) {
            for (kind, key) in [SourceKind::ConfigMap, SourceKind::Secret].into_iter().zip(keys) {
                let Some(key) = key else { continue };
                let field = format!("{field}.{}", kind.field(is_whole));
                uses.push(SourceUse { field, kind, key, is_whole, optional });
            }
        }
        uses
    }

    /// Calls [`Self::resolve_listing`] for a revision that uses no whole ConfigMap or Secret.
    pub fn resolve(
        self,
        lookup: impl Fn(SourceKind, &KeyRef) -> Result<Vec<u8>, String>,
    ) -> Result<Resolved, Vec<Issue>> {
        self.resolve_listing(lookup, |_, _| Err("its keys can't be listed here".to_owned()))
    }

    /// Looks up every source. `lookup` returns one value, and `keys` returns the keys of one object. The error
    /// of each says what is missing.
    pub fn resolve_listing(
        mut self,
        lookup: impl Fn(SourceKind, &KeyRef) -> Result<Vec<u8>, String>,
        keys: impl Fn(SourceKind, &str) -> Result<Vec<String>, String>,
    ) -> Result<Resolved, Vec<Issue>> {
        let (mut config_maps, mut secrets, mut missing) =
            (BTreeMap::new(), Secrets::new(), Vec::new());
        for SourceUse { field, kind, key: KeyRef { name, key }, is_whole, optional } in
            self.sources()
        {
            let take = |key: String| {
                let key = KeyRef { name: name.clone(), key };
                let value = Blob::from(lookup(kind, &key)?);
                match kind {
                    SourceKind::ConfigMap => config_maps.insert(key.source_key(), value),
                    SourceKind::Secret => secrets.insert(key.source_key(), value),
                };
                Ok(())
            };
            let used = if is_whole { keys(kind, name) } else { Ok(vec![key.clone()]) };
            let result = used.and_then(|used| used.into_iter().try_for_each(take));
            if !optional && let Err(message) = result {
                missing.push(Issue::new(field, message));
            }
        }
        self.config_maps = config_maps;
        if self.one_off {
            one_off::hide_commands(&mut self.scripts, &mut secrets);
        }
        if missing.is_empty() { Ok(Resolved { revision: self, secrets }) } else { Err(missing) }
    }
}

/// A revision whose secrets are not encrypted yet. To prevent leaks, it has no `Debug` or `Serialize`.
#[derive(Clone)]
pub struct Resolved {
    pub revision: Revision,
    pub secrets: Secrets,
}

impl Resolved {
    /// Returns the ControllerRevision's name. Secrets affect it only through a digest keyed by `controller`.
    pub fn name(&self, config: &str, controller: &Key) -> String {
        let mut digest = Sha256::new_with_prefix(config);
        digest.update(canonical(&self.revision));
        if !self.secrets.is_empty() {
            digest.update(controller.fingerprint(&canonical(&(config, &self.secrets))));
        }
        let prefix = config[..config.floor_char_boundary(200)].trim_end_matches(['.', '-']);
        format!("{prefix}-{}", hex::encode(&digest.finalize()[..6]))
    }

    /// Returns this revision without `rerunOnChange: false`, or `None` if no script has that. A cluster may
    /// have stored the revision in that form, and an unchanged config must keep its revision name.
    pub fn without_declined_reruns(&self) -> Option<Self> {
        self.revision.scripts.iter().find(|it| it.rerun_on_change == Some(false))?;
        let mut other = self.clone();
        for script in &mut other.revision.scripts {
            script.rerun_on_change.take_if(|reruns| !*reruns);
        }
        other.revision.format = other.revision.lowest_format();
        Some(other)
    }

    /// Estimates the size of the stored revision, including its secrets.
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

/// Serializes with sorted keys, so that reordering a struct's fields renames no revision.
fn canonical(value: &impl Serialize) -> Vec<u8> {
    let mut value = serde_json::to_value(value).expect("a revision has only string keys");
    value.sort_all_objects();
    json(&value)
}

fn json(value: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(value).expect("a revision has only string keys")
}
