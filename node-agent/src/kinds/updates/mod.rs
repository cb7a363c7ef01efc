//! Patching: finding what is pending, upgrading to a frozen set, and the reboot that a host asks for.

mod half_done;
mod kernels;
mod left_down;
mod memo;
mod next_job;
mod prepare;
mod reboot;
mod reboot_cause;
mod restarts;
mod rules;
mod scan;
mod solve;
mod supply;
mod upgrade;

pub use self::{
    reboot::Reboot,
    reboot_cause::REBOOT_FILE,
    scan::{Scanned, scan},
    upgrade::Upgrade,
};
