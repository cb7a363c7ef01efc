//! systemd units. Their state comes from systemd alone, never from process names or folders.

mod change;
mod desired;
mod glance;
mod kind;
mod links;
mod observe;
mod plan;
mod unit_files;
mod watch;

pub use self::desired::Service;
