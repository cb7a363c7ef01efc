//! Patching: what users ask for, what nodes find, and the sets that a revision freezes.

mod frozen;
mod pending;
mod schedule;
mod spec;

pub use self::{
    frozen::{Frozen, PackageSet, PackageSets},
    pending::{PassedOver, Scan, Update, UpdateReport},
    schedule::Schedule,
    spec::{RebootPolicy, Scope, UpdateDisruption, Updates},
};

/// On a HostConfig: its UID, then any text. A new value asks for a round. A config that is restored
/// from a backup has another UID, and so is not patched by surprise.
pub const REQUEST_ANNOTATION: &str = "hostconfig.dev/patch";
