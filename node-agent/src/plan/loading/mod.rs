//! From the node's spec to resources in force. An assignment is rendered, joined with what it has to
//! revert, and put in force once nothing stands in its way.

mod activate;
mod assemble;
mod deleted_script;
mod empty_loops;
pub mod preconditions;
mod render;
mod spec;

pub use self::{activate::activate_all, render::rendered};
use super::{configs::Configs, context::Context, node::Node};
use crate::model::Moment;

#[derive(Default)]
pub struct Loader {
    /// The [`Node::version`] that the configs were last brought in line with.
    followed: u64,
    script_stopped_at: Option<Moment>,
}

impl Loader {
    pub fn has_followed(&self, configs: &Configs, node: &Node) -> bool {
        self.followed == node.version() && !configs.iter().any(|config| config.needs_load)
    }

    /// Brings the configs in line with the spec. Returns false while the rest of the planner should wait for that.
    pub fn advance(&mut self, cx: &mut Context, configs: &mut Configs, node: &mut Node) -> bool {
        let is_behind = render::is_retry_due(cx, configs) || !self.has_followed(configs, node);
        if !is_behind && render::is_awaited(cx, configs) {
            return false;
        }
        node.host.read_if_stale(cx, configs);
        if node.host.is_being_read() {
            return false;
        }
        if is_behind {
            self.followed = node.version();
            spec::follow(cx, configs, node);
        }
        if !render::is_awaited(cx, configs) {
            render::take_results(cx, configs, node);
        }
        !render::is_awaited(cx, configs)
    }

    pub fn stop_deleted_script(&mut self, cx: &mut Context, configs: &Configs, node: &Node) {
        deleted_script::stop(cx, configs, node, &mut self.script_stopped_at);
    }
}
