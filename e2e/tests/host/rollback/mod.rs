//! Rolling back on a real host: the engine, systemd and the guard, with a stand-in for the cluster.

mod crash;
mod guard;
mod kinds;
mod network;
pub mod node;
