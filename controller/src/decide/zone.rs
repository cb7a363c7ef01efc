//! A zone is the group of nodes that have the same value for the label in `rollout.topologyKey`.

use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Zone<'a> {
    Named(&'a str),
    Unlabelled,
}

impl fmt::Display for Zone<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Named(name) => write!(f, "the nodes of {name:?}"),
            Self::Unlabelled => f.write_str("the nodes without the label"),
        }
    }
}
