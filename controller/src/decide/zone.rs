//! A value of `rollout.topologyKey`.

use std::fmt;

use hostconfig_crds::host_config::Rollout;

use crate::fleet::Node;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Zone<'a> {
    Named(&'a str),
    Unlabelled,
}

impl<'a> Zone<'a> {
    pub fn of(rollout: &Rollout, node: &'a Node) -> Option<Self> {
        let value = node.labels.get(rollout.topology_key.as_ref()?);
        Some(value.map_or(Self::Unlabelled, |name| Self::Named(name)))
    }
}

impl fmt::Display for Zone<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Named(name) => write!(f, "the nodes of {name:?}"),
            Self::Unlabelled => f.write_str("the nodes without the label"),
        }
    }
}
