//! Reports the result of a pass: in each config's status, and in each Node's ready labels and startup taint.

mod condition;
mod config;
mod history;
mod node_marks;
mod notes;
mod reasons;
mod tally;

pub use self::{
    config::config_status,
    node_marks::mark_node,
    reasons::{Subject, node_reason},
    tally::{Drift, MAX_NAMED},
};
