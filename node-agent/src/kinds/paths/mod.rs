//! The paths that resources write, and the rules that hold for them whatever the kind.
//!
//! Paths are compared by what they resolve to on this host, never by their spelling.

mod declared;
mod mounts;
mod real;
mod rivals;
mod system;

pub use self::{
    declared::{Declarations, Declared},
    mounts::MissingMounts,
    real::resolve,
    rivals::Rivals,
    system::Guard,
};
