//! Mounts and swap, which share /etc/fstab.

mod device;
mod fstab;
mod holders;
mod kubelet;
mod mount;
mod mounting;
mod swap;
mod swapping;

pub use self::{mount::Mount, swap::Swap};
