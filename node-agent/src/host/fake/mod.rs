//! A host in memory, with a clock that a test moves, and an agent that can be killed at any effect.

mod accounts;
mod files;
mod grub;
mod host;
mod kernel;
mod machine;
mod packages;
mod processes;
mod programs;
mod staging;
mod storage;
mod trust_store;

pub use self::{
    machine::{Action, Event, FILLER, FIREWALL, Fake, Killed, Machine},
    processes::{FakeProcess, KUBELET_CONFIG, RUNTIME_CONFIG},
};
