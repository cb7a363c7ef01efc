//! The summary of a HostConfig, and the result of resolving its spec and sources.

use std::sync::Arc;

use hostconfig_crds::{
    RETRY_ANNOTATION,
    config_status::{HostConfigStatus, ObservedSource},
    host_config::HostConfigSpec,
    one_off::OneOff,
    plan_copy::PlanCopy,
    undo::Undo,
    updates::REQUEST_ANNOTATION,
};
use jiff::Timestamp;
use kube::api::DynamicObject;

use super::{author::Author, meta::Meta, problem::Problem, revision::Resources, store::Cached};

pub const FINALIZER: &str = "hostconfig.dev/revert";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Config {
    pub meta: Meta,
    pub generation: i64,
    pub deleting: bool,
    pub finalizers: Vec<String>,
    pub retry: Option<String>,
    pub plan_copy: Option<PlanCopy>,
    pub one_off: Option<OneOff>,
    pub patch_request: Option<String>,
    pub author: Author,
    pub undo: Option<Undo>,
    /// The spec, which is empty if `unreadable` is set.
    pub spec: Arc<HostConfigSpec>,
    pub unreadable: Option<String>,
    pub status: HostConfigStatus,
}

/// The spec and the status are parsed separately, so that a config with a bad spec still has its status.
impl From<DynamicObject> for Config {
    fn from(DynamicObject { metadata, data, .. }: DynamicObject) -> Self {
        let spec = serde_path_to_error::deserialize::<_, HostConfigSpec>(&data["spec"]);
        let one_off = spec.as_ref().ok().and_then(|spec| OneOff::read(&metadata, spec));
        let annotation = |key: &str| metadata.annotations.as_ref()?.get(key).cloned();
        let meta = Meta::of(&metadata);
        Self {
            retry: if one_off.is_none() { annotation(RETRY_ANNOTATION) } else { None },
            patch_request: annotation(REQUEST_ANNOTATION).filter(|it| it.starts_with(&meta.uid)),
            one_off,
            meta,
            author: Author::of(&metadata),
            undo: Undo::read(&metadata),
            plan_copy: spec.as_ref().ok().and_then(|spec| PlanCopy::read(&metadata, spec)),
            generation: metadata.generation.unwrap_or_default(),
            deleting: metadata.deletion_timestamp.is_some(),
            finalizers: metadata.finalizers.unwrap_or_default(),
            unreadable: spec.as_ref().err().map(|error| match error.path().iter().next() {
                Some(_) => format!("spec.{error}"),
                None => format!("spec: {error}"),
            }),
            spec: Arc::new(spec.unwrap_or_default()),
            status: serde::Deserialize::deserialize(&data["status"]).unwrap_or_default(),
        }
    }
}

impl Cached for Config {
    fn meta(&self) -> &Meta {
        &self.meta
    }
}

/// The outcome of checking a spec and looking up its sources.
#[derive(Clone, Debug, PartialEq)]
pub struct Resolution {
    /// The name of the revision that the spec and its sources make, without any lists of nodes.
    pub revision: Result<String, Problem>,
    /// When the controller last saw the spec or a source change.
    pub since: Timestamp,
    /// The ConfigMaps and Secrets that the spec uses, in the versions that were looked up.
    pub sources: Vec<ObservedSource>,
    pub valid_selector: bool,
    pub valid_ready_label: bool,
    /// The resources that the spec declares, even if the spec is invalid.
    pub resources: Resources,
    /// The author of the source that was changed last.
    pub source_author: Option<Author>,
}
