//! The marks on the temporary config behind `kubectl hostconfig run` and `reboot`.

use std::collections::BTreeSet;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::{Deserialize, Serialize};

use crate::host_config::{HostConfigSpec, Selector};

/// Of an annotation, and of the label that the config selects.
const KEY: &str = "hostconfig.dev/one-off";
/// How much of the end of its output a node reports.
pub const OUTPUT_BYTES: usize = 8 << 10;
/// A node's remark on a command that has ended is this, and then the exit status.
pub const EXITED: &str = "exited ";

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
