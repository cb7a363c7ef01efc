//! The part of an object's metadata that the snapshot keeps.

use jiff::Timestamp;
use kube::api::ObjectMeta;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Meta {
    pub uid: String,
    pub version: u64,
    pub created: Timestamp,
}

impl Meta {
    pub fn of(meta: &ObjectMeta) -> Self {
        Self {
            uid: meta.uid.clone().unwrap_or_default(),
            version: meta.resource_version.as_ref().and_then(|text| text.parse().ok()).unwrap_or(0),
            created: meta.creation_timestamp.as_ref().map(|time| time.0).unwrap_or_default(),
        }
    }
}
