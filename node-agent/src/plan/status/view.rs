//! What the status is made from. Nothing here can be changed.

use crate::plan::{configs::Configs, context::Context, node::Node, rollback::Rollbacks};

pub struct View<'a> {
    pub cx: &'a Context<'a>,
    pub configs: &'a Configs,
    pub node: &'a Node,
    pub rollbacks: &'a Rollbacks,
    /// Describes the work that queued resources are waiting for at the moment.
    pub queue_head: Option<String>,
}
