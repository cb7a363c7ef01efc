//! What the files of this folder work on during one step.

use std::collections::VecDeque;

use hostconfig_crds::host_state::Repair;

use super::batches::Batches;
use crate::plan::{configs::Configs, context::Context, node::Node};

pub struct Pass<'a, 'b> {
    pub cx: &'a mut Context<'b>,
    pub configs: &'a mut Configs,
    pub node: &'a mut Node,
    pub batches: &'a mut Batches,
    pub repairs: &'a mut VecDeque<Repair>,
}

impl Pass<'_, '_> {
    /// Whether a foreground script or a package transaction is running.
    pub fn has_exclusive_job(&self) -> bool {
        self.node.jobs.has_exclusive(self.cx.records)
    }
}
