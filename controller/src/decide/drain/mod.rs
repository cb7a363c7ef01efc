//! Starts, grants and ends the drains that configs need, runs their hooks, and cordons the nodes.

mod cordon;
mod hooks;
mod lifecycle;
mod pacing;
mod queue;

pub use self::{cordon::mark_node, lifecycle::DrainLimits, queue::advance};
