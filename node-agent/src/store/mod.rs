//! The state directory. Each record is synced before the change that it covers.

mod directory;
mod disk;
mod document;
mod envelope;
mod format_1;
mod garbage;
mod identity;
mod layout;
mod migrate;
mod open;
mod saving;
mod secrets;
#[cfg(test)]
mod tests;

#[cfg(test)]
pub use self::disk::Disk;
pub use self::{directory::lock_holder, identity::Machine, saving::Store};
