//! The marks on the temporary config behind `kubectl hostconfig run` and `reboot`, and how its
//! command and output are kept from the nodes that it is not for.

use std::collections::BTreeSet;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::{Deserialize, Serialize};

use crate::{
    blob::Blob,
    host_config::{HostConfigSpec, Selector},
    resources::{EnvVar, KeyRef, Script, Source},
    seal::{self, Key, Secrets},
};

/// Of an annotation, and of the label that the config selects.
const KEY: &str = "hostconfig.dev/one-off";
/// How much of the end of its output a node reports.
pub const OUTPUT_BYTES: usize = 8 << 10;
/// A revision has its commands among its secrets, under this name. No real Secret can have it.
const SOURCE: &str = "(one-off)";
/// The entry of a script's `env` that has the caller's public key. The command never sees it.
const CALLER: &str = "HOSTCONFIG_CALLER_KEY";
/// Begins an output that only the caller can read.
const SEALED: &str = "sealed to the caller: ";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct OneOff {
    /// Nothing stands for every node.
    pub nodes: Option<BTreeSet<String>>,
    #[serde(skip)]
    pub created: Timestamp,
}

impl OneOff {
    /// No Node has this label, so a controller that doesn't know these marks runs nothing anywhere.
    pub fn selector() -> Selector {
        Selector {
            match_labels: [(KEY.to_owned(), "true".to_owned())].into(),
            ..Selector::default()
        }
    }

    pub fn is_marked(spec: &HostConfigSpec) -> bool {
        spec.node_selector.as_ref().is_some_and(|it| it.match_labels.contains_key(KEY))
    }

    /// The controller deletes it when it is through, so only a config with both marks is one.
    pub fn read(metadata: &ObjectMeta, spec: &HostConfigSpec) -> Option<Self> {
        let text = metadata.annotations.as_ref()?.get(KEY).filter(|_| Self::is_marked(spec))?;
        let created = metadata.creation_timestamp.as_ref()?.0;
        Some(Self { created, ..serde_json::from_str(text).ok()? })
    }

    pub fn write(&self, metadata: &mut ObjectMeta) {
        let text = serde_json::json!(self).to_string();
        metadata.annotations.get_or_insert_default().insert(KEY.to_owned(), text);
    }

    /// A Node that has joined since was not meant.
    pub fn selects(&self, node: &str, joined: Timestamp) -> bool {
        joined <= self.created && self.nodes.as_ref().is_none_or(|nodes| nodes.contains(node))
    }
}

/// The `env` entry that has a script's output sealed to `caller`.
pub fn caller_entry(caller: &Key) -> EnvVar {
    EnvVar { name: CALLER.to_owned(), value: Some(caller.public()), value_from: None }
}

/// Whether the entry of a script's `env` is one that [`caller_entry`] has made.
pub fn is_caller_entry(var: &EnvVar) -> bool {
    var.name == CALLER
}

/// The public key that the output of these scripts is sealed to.
pub fn caller_key(scripts: &[Script]) -> Option<String> {
    scripts.iter().flat_map(|it| &it.env).find(|it| is_caller_entry(it))?.value.clone()
}

/// Moves the commands among the secrets, which only the assigned nodes can open.
pub(crate) fn hide_commands(scripts: &mut [Script], secrets: &mut Secrets) {
    for (index, script) in scripts.iter_mut().enumerate() {
        if let Some(command) = script.run.take() {
            let source = KeyRef { name: SOURCE.to_owned(), key: index.to_string() };
            secrets.insert(source.source_key(), Blob::Text(command.into()));
            script.run_from =
                Some(Source { config_map_key_ref: None, secret_key_ref: Some(source) });
        }
    }
}

/// Whether a key among a revision's secrets is that of a command, and not of a real Secret.
pub fn is_command(source_key: &str) -> bool {
    source_key.starts_with(SOURCE)
}

pub fn seal(caller: &str, output: &str) -> Result<String, seal::Error> {
    Ok(format!("{SEALED}{}", seal::encrypt(caller, output.as_bytes())?))
}

pub fn is_sealed(output: &str) -> bool {
    output.starts_with(SEALED)
}

/// An output that is not sealed is given as it is.
pub fn open(caller: &Key, output: &str) -> Result<String, seal::Error> {
    let Some(sealed) = output.strip_prefix(SEALED) else { return Ok(output.to_owned()) };
    String::from_utf8(caller.decrypt(sealed)?).map_err(|_| seal::Error::Decrypt)
}
