//! The paths that resources write, and the rules that hold for them whatever the kind.
//!
//! Paths are compared by what they resolve to on this host, never by their spelling.

mod declared;
mod mounts;
mod packaged;
mod real;
mod rivals;
mod start_files;
mod system;

pub use self::{
    declared::{Declaration, Declarations, Declared, writes},
    mounts::MissingMounts,
    packaged::{is_packaged, packaged},
    real::{place, resolve, resolve_entry, unbound},
    rivals::Rivals,
    start_files::StartFiles,
    system::Guard,
};
