//! Rounds of patching: asks the nodes for their pending updates, and freezes the versions to install.

mod freeze;
mod rounds;

pub use self::rounds::{NodeUpdates, Round, advance};
