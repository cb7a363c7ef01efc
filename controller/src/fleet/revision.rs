//! What decisions need to know of a ControllerRevision.

use std::{collections::BTreeMap, sync::Arc};

use hostconfig_crds::{
    host_config::VarSource, resources::RemovalPolicy, revision::Revision, seal::Sealed,
    updates::PackageSets,
};
use k8s_openapi::api::apps::v1::ControllerRevision;

use super::{
    elements::Elements,
    meta::Meta,
    node_lists::{ListVar, NodeLists},
    store::Cached,
};

/// This annotation on a ControllerRevision holds its config's name, which may be too long for a label.
pub const CONFIG_ANNOTATION: &str = "hostconfig.dev/config";

/// The ids of a revision's resources, each with the resource's own removal policy if it has one.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Resources(pub BTreeMap<String, Option<RemovalPolicy>>);

impl Resources {
    pub fn of(revision: &Revision) -> Self {
        let all = revision.resources().into_iter();
        Self(all.map(|resource| (resource.id.to_string(), resource.removal_policy)).collect())
    }

    pub fn any_reverts(&self) -> bool {
        self.0.values().any(|policy| *policy == Some(RemovalPolicy::Revert))
    }
}

#[derive(Clone, Debug, Default)]
pub struct StoredRevision {
    pub meta: Meta,
    pub format: u32,
    pub resources: Resources,
    pub elements: Elements,
    pub any_reverts: bool,
    pub sets: Arc<PackageSets>,
    /// Whether the revision has no resources, and only `updates` that have not had a round yet.
    pub is_blank: bool,
    /// The vars that come from the Node, by name.
    pub node_vars: Vec<(String, VarSource)>,
    /// The vars that list nodes, and their values.
    pub list_vars: Vec<ListVar>,
    pub node_lists: Arc<NodeLists>,
    /// The revision's secrets, if it has any and the controller's key can open them.
    pub secrets: Option<Sealed>,
    /// Whether the revision is damaged, or is sealed to a controller key that no longer exists.
    pub unusable: bool,
}

impl StoredRevision {
    pub fn summarize(stored: ControllerRevision, our_key_id: &str) -> Self {
        let meta = Meta::of(&stored.metadata);
        let data = stored.data.and_then(|data| serde_json::from_value::<Revision>(data.0).ok());
        let Some(revision) = data else { return Self { meta, unusable: true, ..Self::default() } };
        let resources = Resources::of(&revision);
        let elements = Elements::of(&revision);
        let foreign = |secrets: &Sealed| secrets.controller_key.recipient != our_key_id;
        let list_vars = ListVar::all(&revision.vars);
        let sourced = revision.vars.into_iter().filter_map(|var| Some((var.name, var.value_from?)));
        let is_from_node = |it: &VarSource| {
            it.node_label.is_some() || it.node_annotation.is_some() || it.node_address.is_some()
        };
        Self {
            meta,
            format: revision.format,
            any_reverts: resources.any_reverts(),
            is_blank: resources.0.is_empty()
                && revision.updates.as_ref().is_some_and(|it| it.sets.is_empty()),
            sets: revision.updates.map(|it| it.sets).unwrap_or_default(),
            resources,
            elements,
            node_vars: sourced.filter(|(_, from)| is_from_node(from)).collect(),
            list_vars,
            node_lists: revision.node_lists.into(),
            unusable: revision.secrets.as_ref().is_some_and(foreign),
            secrets: revision.secrets.filter(|secrets| !foreign(secrets)),
        }
    }
}

impl Cached for StoredRevision {
    fn meta(&self) -> &Meta {
        &self.meta
    }
}
