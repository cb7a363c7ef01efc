//! Looks up the values of the vars that have `valueFrom.nodes`, and names the revision that holds them.

use std::{collections::BTreeMap, net::IpAddr};

use hostconfig_crds::{
    config_status::FleetReason,
    host_config::{ListedNode, Selector, Var},
};
use serde_json::json;
use sha2::{Digest, Sha256};

use super::{node::Node, problem::Problem, store::Store};

const MAX_NODES: usize = 500;
/// With the 1 MiB that the rest of a revision may have, this is still below etcd's limit for one object.
const MAX_BYTES: usize = 256 << 10;

/// The lists by var name. A var that matches no Node is left out.
pub type NodeLists = BTreeMap<String, Vec<ListedNode>>;

/// A var that has `valueFrom.nodes`.
#[derive(Clone, Debug)]
pub struct ListVar {
    index: usize,
    name: String,
    selector: Selector,
    has_default: bool,
}

impl ListVar {
    pub fn all(vars: &[Var]) -> Vec<Self> {
        let of = |(index, var): (usize, &Var)| {
            let from = var.value_from.as_ref()?;
            let (selector, has_default) = (from.nodes.clone()?, from.default.is_some());
            Some(Self { index, name: var.name.clone(), selector, has_default })
        };
        vars.iter().enumerate().filter_map(of).collect()
    }

    fn look_up(
        &self,
        nodes: &Store<Node>,
        last_addresses: &BTreeMap<&String, &String>,
    ) -> Result<Vec<ListedNode>, Problem> {
        let refuse = |reason, why: &str| {
            let message = format!("spec.vars[{}].valueFrom.nodes: {why}", self.index);
            Err(Problem { reason, message })
        };
        let matches = |node: &Node| self.selector.is_empty() || self.selector.matches(&node.labels);
        let matching = Vec::from_iter(nodes.items().iter().filter(|(_, node)| matches(node)));
        if matching.len() > MAX_NODES {
            let why = format!(
                "matches more than {MAX_NODES} nodes, so the nodes keep what they have; narrow the selector"
            );
            return refuse(FleetReason::InvalidSpec, &why);
        }
        let listed = |&(name, node): &(&String, &Node)| {
            let address = internal_ip(node).or(last_addresses.get(name).copied())?;
            Some(ListedNode { name: name.clone(), internal_ip: address.clone() })
        };
        let list = Vec::from_iter(matching.iter().filter_map(listed));
        if matching.is_empty() && !self.has_default {
            let why = "matches no node, so the nodes keep what they have; compare it with `kubectl get nodes --show-labels`, or give the var a `default`";
            refuse(FleetReason::MissingSource, why)
        } else if list.is_empty() && !matching.is_empty() {
            let why = "matches only nodes that have no InternalIP, so the nodes keep what they have; see: kubectl get nodes --output wide";
            refuse(FleetReason::MissingSource, why)
        } else {
            Ok(list)
        }
    }
}

/// A kubelet may write any text as its address, and other nodes put that text into commands that root runs.
fn internal_ip(node: &Node) -> Option<&String> {
    let mut addresses = node.addresses.iter();
    addresses.find(|it| it.0 == "InternalIP" && it.1.parse::<IpAddr>().is_ok()).map(|it| &it.1)
}

/// A Node that has lost its InternalIP keeps the address that it has in the last of the `earlier` lists.
pub fn look_up<'a>(
    vars: &[ListVar],
    nodes: &Store<Node>,
    earlier: impl Iterator<Item = &'a NodeLists>,
) -> Result<NodeLists, Problem> {
    let listed = earlier.flat_map(|lists| lists.values().flatten());
    let last_addresses = listed.map(|it| (&it.name, &it.internal_ip)).collect();
    let mut lists = NodeLists::new();
    for var in vars {
        lists.insert(var.name.clone(), var.look_up(nodes, &last_addresses)?);
    }
    lists.retain(|_, list| !list.is_empty());
    if json!(lists).to_string().len() > MAX_BYTES {
        let message = "spec.vars: the lists of nodes are over the limit of 256 KiB together; narrow their selectors, or split the config";
        return Err(Problem { reason: FleetReason::InvalidSpec, message: message.to_owned() });
    }
    Ok(lists)
}

/// The name of the revision that has these lists. `base` is the name that its spec and sources make.
pub fn listed_name(base: &str, lists: &NodeLists) -> String {
    if lists.is_empty() {
        return base.to_owned();
    }
    let digest = Sha256::digest(json!(lists).to_string());
    format!("{base}.{}", hex::encode(&digest[..6]))
}

/// The reverse of [`listed_name`]. A base name has a `-` after its last dot, and the digest of the lists has none.
pub fn base_name(revision: &str) -> &str {
    revision.rsplit_once('.').filter(|it| !it.1.contains('-')).map_or(revision, |it| it.0)
}

/// Whether two revisions differ in nothing but their lists of nodes.
pub fn have_same_base(one: &str, other: &str) -> bool {
    base_name(one) == base_name(other)
}
