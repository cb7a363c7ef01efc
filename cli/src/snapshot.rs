//! The configs, nodes and pods of the cluster at one moment.

use std::collections::BTreeMap;

use hostconfig_crds::{
    RETRY_ANNOTATION,
    config_status::{FleetReason, HostConfigStatus},
    host_config::HostConfigSpec,
    host_state::{Assignment, HostState, HostStateSpec, HostStateStatus},
    one_off::OneOff,
    plan_copy::PlanCopy,
    undo::Undo,
    updates::UpdateReport,
};
use jiff::Timestamp;
use k8s_openapi::{api::core::v1 as core, apimachinery::pkg::apis::meta::v1::Condition};
use kube::{
    Api, ResourceExt,
    api::{DynamicObject, ListParams},
};
use serde::Deserialize;

use crate::{
    cluster::{Cluster, Error},
    node::Node,
    pods::{self, Pods},
};

#[derive(Default)]
pub struct Snapshot {
    pub now: Timestamp,
    pub configs: BTreeMap<String, Config>,
    pub nodes: BTreeMap<String, Node>,
    pub pods: Pods,
}

#[derive(Default)]
pub struct Config {
    pub generation: i64,
    pub deleting: bool,
    pub is_plan: bool,
    pub one_off: Option<OneOff>,
    /// The spec, which is empty if `unreadable` is set.
    pub spec: HostConfigSpec,
    pub unreadable: bool,
    pub status: HostConfigStatus,
    pub undo: Option<Undo>,
    /// The latest request to retry.
    pub retry: Option<String>,
    /// A ConfigMap or Secret that has changed since the status was written. Only a watch looks for one.
    pub changed_source: Option<String>,
}

impl Snapshot {
    /// Reads only the configs, which is cheap in a fleet of any size.
    pub async fn of_configs(cluster: &Cluster) -> Result<Self, Error> {
        let read = |object: DynamicObject| (object.name_any(), Config::from(object));
        let configs = cluster.list("HostConfigs", cluster.configs(), ListParams::default(), read);
        let configs = configs.await?.into_iter().collect();
        Ok(Self { now: Timestamp::now(), configs, ..Self::default() })
    }

    pub async fn of(cluster: &Cluster, only_node: Option<&str>) -> Result<Self, Error> {
        let params = || ListParams {
            field_selector: only_node.map(|name| format!("metadata.name={name}")),
            ..ListParams::default()
        };
        // Read the configs first, so that a config's status is never newer than the nodes that it describes.
        let snapshot = Self::of_configs(cluster).await?;
        let read_state = |mut state: DynamicObject| {
            // Keep only the number of updates. The lists are large, and only the `updates` command shows them.
            let updates =
                state.data.get_mut("status").and_then(|it| it.as_object_mut()?.remove("updates"));
            let updates =
                Vec::<UpdateReport>::deserialize(updates.unwrap_or_default()).unwrap_or_default();
            let due = |it: UpdateReport| (it.config.clone(), it.pending().count());
            let (spec, status) = (&state.data["spec"], &state.data["status"]);
            let status = Option::<HostStateStatus>::deserialize(status);
            let (spec, pending) =
                (HostStateSpec::deserialize(spec), updates.into_iter().map(due).collect());
            (state.name_any(), state.metadata.generation.unwrap_or_default(), spec, status, pending)
        };
        let (mut nodes, states, pods) = tokio::try_join!(
            list_nodes(cluster, params()),
            cluster.list("HostStates", cluster.all::<HostState>(), params(), read_state),
            pods::list(cluster),
        )?;
        for (name, generation, spec, status, pending_updates) in states {
            let Some(node) = nodes.get_mut(&name) else { continue };
            node.unreadable = spec.is_err() || status.is_err();
            node.pending_updates = pending_updates;
            node.generation = generation;
            node.spec = spec.unwrap_or_default();
            node.status = status.ok().flatten().unwrap_or_default();
        }
        Ok(Self { nodes, pods, ..snapshot })
    }

    pub fn no_such_config(&self, name: &str) -> Error {
        Error::no_such("HostConfig", name, self.live_configs().map(|it| it.0))
    }

    /// The configs without the temporary copies that `plan` makes.
    pub fn live_configs(&self) -> impl Iterator<Item = (&String, &Config)> {
        self.configs.iter().filter(|(_, config)| !config.is_plan)
    }
}

/// Reads the Nodes without their HostStates.
pub async fn list_nodes(
    cluster: &Cluster,
    params: ListParams,
) -> Result<BTreeMap<String, Node>, Error> {
    let read = |node: core::Node| (node.name_any(), Node::from(node));
    let nodes = cluster.list("Nodes", Api::all(cluster.client.clone()), params, read).await?;
    Ok(nodes.into_iter().collect())
}

impl From<DynamicObject> for Config {
    fn from(DynamicObject { metadata, data, .. }: DynamicObject) -> Self {
        let spec = HostConfigSpec::deserialize(&data["spec"]).ok();
        Self {
            generation: metadata.generation.unwrap_or_default(),
            deleting: metadata.deletion_timestamp.is_some(),
            is_plan: spec.as_ref().is_some_and(|spec| PlanCopy::read(&metadata, spec).is_some()),
            one_off: spec.as_ref().and_then(|spec| OneOff::read(&metadata, spec)),
            unreadable: spec.is_none(),
            spec: spec.unwrap_or_default(),
            status: Deserialize::deserialize(&data["status"]).unwrap_or_default(),
            undo: Undo::read(&metadata),
            retry: metadata.annotations.and_then(|mut all| all.remove(RETRY_ANNOTATION)),
            changed_source: None,
        }
    }
}

impl Config {
    /// The status's main condition, or `None` if the controller has yet to see a change.
    pub fn main_condition(&self) -> Option<&Condition> {
        if self.unseen_change().is_none() { self.condition_for_spec() } else { None }
    }

    /// Names the change that the status does not describe yet.
    pub fn unseen_change(&self) -> Option<&str> {
        let Some(condition) = self.condition_for_spec() else { return Some("this spec") };
        let says_undone = condition.reason == FleetReason::Undone.as_str();
        match &self.undo {
            None if says_undone => Some("the end of the undo"),
            // A deletion or an invalid spec is reported in place of an undo.
            Some(undo)
                if !self.deleting
                    && !self.is_invalid()
                    && (!says_undone || self.status.update_revision.as_ref() != Some(&undo.to)) =>
            {
                Some("the undo")
            }
            _ => self.changed_source.as_deref(),
        }
    }

    /// Whether the controller has refused the latest spec.
    pub fn is_invalid(&self) -> bool {
        let reason = self.condition_for_spec().and_then(|it| FleetReason::named(&it.reason));
        matches!(reason, Some(FleetReason::InvalidSpec | FleetReason::DependencyCycle))
    }

    /// The status's main condition, or `None` if the status is about an earlier spec.
    pub fn condition_for_spec(&self) -> Option<&Condition> {
        let is_current = self.status.observed_generation == self.generation;
        if is_current { self.status.main_condition() } else { None }
    }

    pub fn selects(&self, node: &Node) -> bool {
        let by_name = self.one_off.as_ref().map(|it| it.selects(&node.name, node.created));
        !self.deleting && by_name.unwrap_or_else(|| self.spec.selects(&node.labels))
    }

    pub fn is_met_by(&self, assignment: &Assignment) -> bool {
        self.status.update_revision.as_ref() == Some(&assignment.revision)
            && (assignment.mode == self.spec.mode || self.unreadable)
    }
}
