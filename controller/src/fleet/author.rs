//! Who last changed a config's spec or a source, and why.

use hostconfig_text as text;
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ManagedFieldsEntry;
use kube::api::ObjectMeta;

const CHANGE_CAUSE: &str = "kubernetes.io/change-cause";
const CONTENT_FIELDS: [&str; 4] = ["f:spec", "f:data", "f:binaryData", "f:stringData"];

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Author {
    pub time: Timestamp,
    pub manager: Option<String>,
    pub change_cause: Option<String>,
}

impl Author {
    pub fn of(meta: &ObjectMeta) -> Self {
        let owns_content = |entry: &&ManagedFieldsEntry| {
            let owned = entry.fields_v1.as_ref().map(|fields| &fields.0);
            owned.is_some_and(|owned| CONTENT_FIELDS.iter().any(|it| owned.get(it).is_some()))
        };
        let time = |entry: &ManagedFieldsEntry| entry.time.as_ref().map(|time| time.0);
        let entries = meta.managed_fields.iter().flatten().filter(owns_content);
        let latest = entries.max_by_key(|entry| time(entry));
        let shown = |words: &String| text::head(&text::printable(words), 256);
        let change_cause = meta.annotations.as_ref().and_then(|all| all.get(CHANGE_CAUSE));
        Self {
            time: latest.and_then(time).unwrap_or_default(),
            manager: latest.and_then(|entry| entry.manager.as_ref()).map(shown),
            change_cause: change_cause.map(shown),
        }
    }
}
