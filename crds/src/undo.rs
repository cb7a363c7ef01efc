//! The annotation by which `kubectl hostconfig undo` sends the fleet to a stored revision.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use sha2::{Digest, Sha256};

pub const ANNOTATION: &str = "hostconfig.dev/undo";

/// It holds only for the spec and sources that it was asked of.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Undo {
    /// The revision to roll out.
    pub to: String,
    /// The revision that the spec and its sources make.
    pub from: String,
    /// The [`spec_digest`].
    pub spec: String,
}

impl Undo {
    /// One that can't be read is there all the same, and holds for nothing.
    pub fn read(metadata: &ObjectMeta) -> Option<Self> {
        let text = metadata.annotations.as_ref()?.get(ANNOTATION)?;
        Some(serde_json::from_str(text).unwrap_or_default())
    }
}

/// Of the spec as the API server has it, so that every release agrees. Pausing is no change to it,
/// or `resume` would bring back what was undone.
pub fn spec_digest(spec: &Value) -> String {
    let mut spec = spec.clone();
    spec.as_object_mut().map(|fields| fields.remove("suspend"));
    spec.sort_all_objects();
    hex::encode(&Sha256::digest(spec.to_string())[..8])
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::spec_digest;

    #[test]
    fn every_change_to_the_spec_but_a_pause_changes_its_digest() {
        let digest = spec_digest(&json!({"allNodes": true, "mode": "Enforce"}));
        assert_eq!(digest, "be25097088aedde3", "an undo must outlast an upgrade");
        assert_eq!(
            digest,
            spec_digest(&json!({"suspend": true, "mode": "Enforce", "allNodes": true}))
        );
        assert_ne!(digest, spec_digest(&json!({"allNodes": true, "mode": "Audit"})));
    }
}
