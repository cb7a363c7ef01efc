//! The data that `status` shows. `--output json` prints these types.

use std::collections::BTreeSet;

use hostconfig_crds::{
    conditions::{READY, STALLED},
    config_status::{FleetReason as Reason, NodeCounts},
    host_config::Mode,
    host_state::{Drain, Repair, Retained},
    undo,
};
use jiff::Timestamp;
use k8s_openapi::api::core::v1 as core;
use serde::Serialize;

use super::{arguments::Arguments, node_status::NodeStatus, sources};
use crate::{
    cluster::{Cluster, Error},
    selectors,
    snapshot::{Config, Snapshot},
};

#[derive(Default, Serialize)]
pub struct View {
    #[serde(skip)]
    pub now: Timestamp,
    /// Whether the user named one config.
    #[serde(skip)]
    pub focused: bool,
    /// Whether the user may not read some source, so that a change to that source can't be detected.
    #[serde(skip)]
    pub has_hidden_sources: bool,
    pub warnings: Vec<String>,
    pub configs: Vec<ConfigView>,
    /// The dependencies and dependents of the named config, without their nodes.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub related: Vec<ConfigView>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node: Option<NodeView>,
}

/// The variants are ordered from the best state to the worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum ConfigState {
    Ready,
    Reconciling,
    Stalled,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ConfigView {
    pub name: String,
    pub state: ConfigState,
    /// The state of the rollout. It differs from `state` during an undo, when `state` is always Stalled.
    #[serde(skip)]
    pub rollout: ConfigState,
    pub reason: String,
    pub message: String,
    /// The short form of `message`. It is set only if the node that `message` quotes is among `nodes`.
    #[serde(skip)]
    pub headline: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next_step: Option<String>,
    pub mode: Mode,
    pub deleting: bool,
    pub current_revision: Option<String>,
    pub update_revision: Option<String>,
    pub depends_on: Vec<String>,
    pub counts: NodeCounts,
    pub nodes: Vec<NodeStatus>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct NodeView {
    pub name: String,
    pub ready: bool,
    pub cordoned: bool,
    pub agent_version: Option<String>,
    pub agent_pod: Option<String>,
    pub agent_fault: Option<String>,
    pub paused: Vec<String>,
    pub drain: Option<Drain>,
    pub repairs: Vec<Repair>,
    pub retained: Vec<Retained>,
    pub omitted: u32,
}

impl View {
    pub fn of(snapshot: &Snapshot, asked: &Arguments) -> Result<Self, Error> {
        let mut view = Self {
            now: snapshot.now,
            focused: asked.config.is_some(),
            warnings: snapshot.pods.warning().into_iter().collect(),
            node: asked.node.as_ref().and_then(|name| NodeView::of(snapshot, name)),
            ..Self::default()
        };
        let related = asked.config.as_ref().map(|name| related_configs(snapshot, name));
        for (name, config) in snapshot.live_configs() {
            let mut shown = ConfigView::of(name, config);
            if asked.config.as_ref().is_some_and(|asked| asked != name) {
                if related.as_ref().is_some_and(|it| it.contains(name)) {
                    view.related.push(shown);
                }
                continue;
            }
            let nodes = snapshot.nodes.values();
            shown.nodes =
                nodes.filter_map(|it| NodeStatus::of(snapshot, name, config, it)).collect();
            let quoted = config.status.failures.first().or(config.status.waits.first());
            let is_shown =
                quoted.is_some_and(|note| shown.nodes.iter().any(|it| it.node == note.node));
            if is_shown && config.main_condition().is_some() {
                shown.headline.clone_from(&config.status.headline);
            }
            let has_all_nodes = asked.node.is_none() && !snapshot.nodes.is_empty();
            if has_all_nodes && !config.deleting && config.one_off.is_none() && !config.unreadable {
                let warning = selectors::unmatched(&config.spec, snapshot);
                view.warnings.extend(warning.map(|it| format!("{name}: {it}")));
            }
            if config.unreadable {
                view.warnings.push(format!(
                    "can't read the spec of {name}; is the plugin older than the operator?"
                ));
            }
            if view.focused || view.node.is_none() || !shown.nodes.is_empty() {
                view.configs.push(shown);
            }
        }
        match &asked.config {
            Some(name) if view.configs.is_empty() => Err(snapshot.no_such_config(name)),
            _ => Ok(view),
        }
    }
}

/// The config with all its direct and indirect dependencies and dependents.
fn related_configs<'a>(snapshot: &'a Snapshot, name: &'a String) -> BTreeSet<&'a String> {
    let needs = snapshot.configs.iter().flat_map(|(name, config)| {
        config.spec.depends_on.iter().map(move |dependency| (name, &dependency.name))
    });
    let needs: Vec<(&String, &String)> = needs.collect();
    let needed_by = needs.iter().map(|&(from, to)| (to, from)).collect();
    let reach = |edges: Vec<(&'a String, &'a String)>| {
        let (mut found, mut queue) = (BTreeSet::new(), vec![name]);
        while let Some(next) = queue.pop() {
            if found.insert(next) {
                queue.extend(edges.iter().filter(|edge| edge.0 == next).map(|edge| edge.1));
            }
        }
        found
    };
    [needs, needed_by].into_iter().flat_map(reach).collect()
}

impl ConfigView {
    fn of(name: &str, config: &Config) -> Self {
        let (state, reason, message) = match config.main_condition() {
            Some(found) => {
                let state = match found.type_.as_str() {
                    READY => ConfigState::Ready,
                    STALLED => ConfigState::Stalled,
                    _ => ConfigState::Reconciling,
                };
                (state, found.reason.as_str(), found.message.clone())
            }
            None => {
                let change = config.unseen_change().unwrap_or_default();
                let message = format!("the controller has not seen {change} yet");
                (ConfigState::Reconciling, "Pending", message)
            }
        };
        let next_step = match Reason::named(reason) {
            Some(Reason::MissingSource) => Some(
                "create the missing source; the nodes keep what they have until then".to_owned(),
            ),
            Some(Reason::InvalidSpec | Reason::DependencyCycle) => {
                Some("fix the spec and apply it; the nodes keep what they have until then".to_owned())
            }
            Some(Reason::Undone) => Some(format!(
                "correct the spec or its source. To roll the spec out unchanged, run: kubectl hostconfig undo {name} --cancel"
            )),
            Some(Reason::NoNodesSelected) => {
                Some("if the config should select nodes, compare its selector with: kubectl get nodes --show-labels".to_owned())
            }
            _ => None,
        };
        Self {
            name: name.to_owned(),
            state,
            rollout: progress_of_undo(config).unwrap_or(state),
            reason: reason.to_owned(),
            message,
            headline: None,
            next_step,
            mode: config.spec.mode,
            deleting: config.deleting,
            current_revision: config.status.current_revision.clone(),
            update_revision: config.status.update_revision.clone(),
            depends_on: config.spec.depends_on.iter().map(|it| it.name.clone()).collect(),
            counts: config.status.nodes.clone().unwrap_or_default(),
            nodes: Vec::new(),
        }
    }
}

fn progress_of_undo(config: &Config) -> Option<ConfigState> {
    config.main_condition()?;
    let undone = config.status.conditions.iter().find(|it| it.type_ == undo::CONDITION)?;
    Some(match Reason::named(&undone.reason) {
        _ if undone.status == "True" => ConfigState::Ready,
        Some(Reason::RolloutHalted | Reason::Conflict) => ConfigState::Stalled,
        _ => ConfigState::Reconciling,
    })
}

impl NodeView {
    fn of(snapshot: &Snapshot, name: &str) -> Option<Self> {
        let (node, pod) = (snapshot.nodes.get(name)?, snapshot.pods.agents.get(name));
        Some(Self {
            name: name.to_owned(),
            ready: node.ready,
            cordoned: node.cordoned,
            agent_version: node.status.agent.as_ref().map(|agent| agent.version.clone()),
            agent_pod: pod.map(|pod| pod.name.clone()),
            agent_fault: snapshot.pods.outage(node).map(|outage| outage.message),
            paused: node.spec.paused.clone(),
            drain: node.spec.drain.clone(),
            repairs: node.status.repairs.clone(),
            retained: node.status.retained.clone(),
            omitted: node.status.omitted,
        })
    }
}

/// Reads the cluster and builds the view.
pub async fn fetch(cluster: &Cluster, asked: &Arguments) -> Result<View, Error> {
    let mut snapshot = Snapshot::of(cluster, asked.node.as_deref()).await?;
    if snapshot.nodes.is_empty()
        && let Some(name) = &asked.node
    {
        return Err(cluster.no_such::<core::Node>(name).await);
    }
    let mut hidden = None;
    if asked.watch {
        hidden = sources::mark_changes(cluster, &mut snapshot, asked).await?;
    }
    let mut view = View::of(&snapshot, asked)?;
    view.has_hidden_sources = hidden.is_some();
    view.warnings.extend(hidden.map(|source| {
        format!("you may not get {source}, so a change to it that the controller has yet to see would go unnoticed")
    }));
    Ok(view)
}
