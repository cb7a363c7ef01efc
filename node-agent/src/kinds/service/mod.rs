//! systemd units. Their state comes from systemd alone, never from process names or folders.

mod action;
mod change;
mod crashes;
mod dependents;
mod desired;
mod guard;
mod ignored;
mod in_effect;
mod install;
mod kind;
mod links;
mod listening;
mod memo;
mod observe;
mod plan;
mod relink;
mod reload;
mod removal;
mod socket;
mod unit_files;
mod watch;

pub use self::{
    desired::Service,
    removal::{check_file, check_package, running_units},
};
