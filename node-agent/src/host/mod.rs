//! The host, behind two traits: [`Host`] to look, and [`HostMut`] to change.

pub mod archives;
pub mod command;
pub mod components;
pub mod critical;
pub mod discovery;
pub mod drop_ins;
#[cfg(test)]
pub mod fake;
pub mod files;
mod interface;
pub mod kernel_values;
pub mod local;
pub mod mount_table;
pub mod network_interfaces;
pub mod package_files;
pub mod packages;
pub mod repositories;
pub mod running_services;
mod static_pods;
pub mod units;

pub use self::{
    command::{Later, LaterResult},
    interface::{Container, Host, HostMut, RunningPod, RuntimeCondition, Staging, Transfer},
};
