//! Mounts and swap, which share /etc/fstab.

mod bare_point;
mod boot_order;
mod boot_units;
mod device;
mod fstab;
mod holders;
mod kubelet;
mod listing;
mod mount;
mod mounting;
mod options;
mod recognition;
mod swap;
mod swapping;
mod unapplied;

pub use self::{mount::Mount, swap::Swap};
