//! The annotation by which `kubectl hostconfig undo` sends the fleet to a stored revision.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::{Deserialize, Serialize};

pub const ANNOTATION: &str = "hostconfig.dev/undo";
/// The condition of a config during an undo, which is true once the nodes have the earlier revision.
pub const CONDITION: &str = "Undone";

/// An undo lasts until the spec and its sources make a revision other than `from`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Undo {
    /// The revision to roll out.
    pub to: String,
    /// The revision that the spec and its sources made when the undo was requested.
    pub from: String,
}

impl Undo {
    /// A malformed annotation results in an undo that names no revision, which the controller removes.
    pub fn read(metadata: &ObjectMeta) -> Option<Self> {
        let text = metadata.annotations.as_ref()?.get(ANNOTATION)?;
        Some(serde_json::from_str(text).unwrap_or_default())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_undo_that_an_earlier_release_wrote_still_holds() {
        let text = r#"{"to":"web-1","from":"web-2","spec":"be25097088aedde3"}"#;
        let annotations = Some([(ANNOTATION.to_owned(), text.to_owned())].into());
        let undo = Undo::read(&ObjectMeta { annotations, ..ObjectMeta::default() });
        assert_eq!(undo, Some(Undo { to: "web-1".into(), from: "web-2".into() }));
    }
}
