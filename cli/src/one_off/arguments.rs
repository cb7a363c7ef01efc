//! The arguments of `run` and `reboot`.

use std::collections::BTreeSet;

use clap::Args;
use hostconfig_crds::{host_config::Rollout, values::Duration};
use k8s_openapi::{api::core::v1::Node, apimachinery::pkg::util::intstr::IntOrString};
use kube::{ResourceExt, api::ListParams};

use crate::{
    cluster::{self, Cluster, Error},
    snapshot::Snapshot,
};

#[derive(Args)]
pub struct Run {
    #[command(flatten)]
    pub(super) nodes: Nodes,
    /// How long the command may take on one node
    #[arg(long, default_value = "10m", value_name = "DURATION")]
    pub(super) timeout: Duration,
    /// The program and its arguments. No shell reads them; for one, give: sh -c '...'
    #[arg(last = true, required = true, value_name = "COMMAND")]
    pub(super) command: Vec<String>,
}

#[derive(Args)]
#[command(group = clap::ArgGroup::new("which").required(true).args(["selector", "node", "all"]))]
pub struct Nodes {
    /// The nodes with these labels, as kubectl takes them
    #[arg(short = 'l', long, value_parser = selector)]
    selector: Option<String>,
    /// This node. May be repeated
    #[arg(long, value_parser = cluster::node_name)]
    node: Vec<String>,
    /// Every node, control plane included
    #[arg(long)]
    all: bool,
    /// How many nodes at once, or a percentage. It starts with one, and doubles up to this [default: 10%]
    #[arg(long, value_name = "NODES", value_parser = budget)]
    pub max_unavailable: Option<IntOrString>,
}

/// Refuses an empty selector, so that an unset shell variable does not select every node.
fn selector(text: &str) -> Result<String, &'static str> {
    let is_given = !text.trim().is_empty();
    is_given.then(|| text.to_owned()).ok_or("is empty; for every node, give --all")
}

fn budget(text: &str) -> Result<IntOrString, &'static str> {
    let budget =
        text.parse().map_or_else(|_| IntOrString::String(text.to_owned()), IntOrString::Int);
    let rollout = Rollout { max_unavailable: Some(budget.clone()), ..Rollout::default() };
    let valid = rollout.budget(1).and(Some(budget));
    valid.ok_or("must be a number from 1, or a percentage from 1% to 100%")
}

impl Nodes {
    /// The names of the nodes that match now, so that a later change of labels adds none. `None` means all
    /// nodes.
    pub async fn names(
        &self,
        cluster: &Cluster,
        snapshot: &Snapshot,
    ) -> Result<Option<BTreeSet<String>>, Error> {
        if let Some(name) = self.node.iter().find(|name| !snapshot.nodes.contains_key(*name)) {
            return Err(Error::no_such("Node", name, snapshot.nodes.keys()));
        }
        let Some(selector) = &self.selector else {
            return Ok((!self.all).then(|| self.node.iter().cloned().collect()));
        };
        let params = ListParams::default().labels(selector);
        let names =
            cluster.list("Nodes", cluster.all::<Node>(), params, |node| node.name_any()).await?;
        if names.is_empty() {
            return Err(Error::Other(format!(
                "no node matches {selector}; see: kubectl get nodes --show-labels"
            )));
        }
        Ok(Some(names.into_iter().collect()))
    }
}
