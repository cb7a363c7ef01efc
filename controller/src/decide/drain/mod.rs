//! Starts, grants and ends the drains that configs need, and cordons the nodes for those drains.

mod cordon;
mod lifecycle;
mod pacing;
mod queue;

pub use self::{cordon::mark_node, lifecycle::DrainLimits, queue::advance};
