//! Budgets, health checks, drains and reboots.

mod assorted;
mod budget;
mod chaos;
mod drain;
mod drain_order;
mod faults;
mod guarded;
mod hooks;
mod node_lists;
mod nodes;
mod order;
mod outage;
mod pacing;
mod patched;
mod reboot;
mod runtime;
pub mod scenario;
pub mod timeline;
