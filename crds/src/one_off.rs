//! Marks the temporary config of `kubectl hostconfig run` and `reboot`, and encrypts its command and output.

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

/// The key of the annotation, and of the label in the config's selector.
const KEY: &str = "hostconfig.dev/one-off";
/// How many bytes from the end of the command's output a node reports.
pub const OUTPUT_BYTES: usize = 8 << 10;
/// The name under which the commands are stored among a revision's secrets. No real Secret can have it.
const SOURCE: &str = "(one-off)";
/// The name of the `env` entry that holds the caller's public key. The command never sees this entry.
const CALLER: &str = "HOSTCONFIG_CALLER_KEY";
/// The prefix of an output that is encrypted for the caller.
const SEALED: &str = "sealed to the caller: ";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct OneOff {
    /// The names of the target nodes, or `None` for every node.
    pub nodes: Option<BTreeSet<String>>,
    #[serde(skip)]
    pub created: Timestamp,
}

impl OneOff {
    /// Returns a selector that matches no Node, so that a config without its annotation runs nowhere.
    pub fn selector() -> Selector {
        Selector {
            match_labels: [(KEY.to_owned(), "true".to_owned())].into(),
            ..Selector::default()
        }
    }

    pub fn is_marked(spec: &HostConfigSpec) -> bool {
        spec.node_selector.as_ref().is_some_and(|it| it.match_labels.contains_key(KEY))
    }

    /// Returns `None` unless the config has both the annotation and the selector. Both are required because the
    /// controller deletes a one-off config when it has finished.
    pub fn read(metadata: &ObjectMeta, spec: &HostConfigSpec) -> Option<Self> {
        if !Self::is_marked(spec) {
            return None;
        }
        let text = metadata.annotations.as_ref()?.get(KEY)?;
        let created = metadata.creation_timestamp.as_ref()?.0;
        Some(Self { created, ..serde_json::from_str(text).ok()? })
    }

    pub fn write(&self, metadata: &mut ObjectMeta) {
        let text = serde_json::json!(self).to_string();
        metadata.annotations.get_or_insert_default().insert(KEY.to_owned(), text);
    }

    /// Returns true for a target node. A Node that joined after the command was given is never a target.
    pub fn selects(&self, node: &str, joined: Timestamp) -> bool {
        joined <= self.created && self.nodes.as_ref().is_none_or(|nodes| nodes.contains(node))
    }
}

/// Returns the `env` entry that makes the agent encrypt a script's output for `caller`.
pub fn caller_entry(caller: &Key) -> EnvVar {
    EnvVar { name: CALLER.to_owned(), value: Some(caller.public()), value_from: None }
}

pub fn is_caller_entry(var: &EnvVar) -> bool {
    var.name == CALLER
}

/// Returns the public key that the output of these scripts is encrypted to.
pub fn caller_key(scripts: &[Script]) -> Option<String> {
    scripts.iter().flat_map(|it| &it.env).find(|it| is_caller_entry(it))?.value.clone()
}

/// Moves the commands into the secrets, which only the assigned nodes can decrypt.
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

/// Returns true if a key in a revision's secrets holds a command, and not a value of a real Secret.
pub fn is_command(source_key: &str) -> bool {
    source_key.starts_with(SOURCE)
}

pub fn seal(caller: &str, output: &str) -> Result<String, seal::Error> {
    Ok(format!("{SEALED}{}", seal::encrypt(caller, output.as_bytes())?))
}

pub fn is_sealed(output: &str) -> bool {
    output.starts_with(SEALED)
}

/// Decrypts an output. An output that is not encrypted is returned unchanged.
pub fn open(caller: &Key, output: &str) -> Result<String, seal::Error> {
    let Some(sealed) = output.strip_prefix(SEALED) else { return Ok(output.to_owned()) };
    String::from_utf8(caller.decrypt(sealed)?).map_err(|_| seal::Error::Decrypt)
}
