//! Patching: what users ask for, what nodes find, and the sets that a revision freezes.

mod frozen;
mod pending;
mod schedule;
mod spec;

pub use self::{
    frozen::{Frozen, PackageSet, PackageSets, check_exact},
    pending::{PassedOver, Scan, ScanPurpose, Update, UpdateReport},
    schedule::Schedule,
    spec::{RebootPolicy, Scope, UpdateDisruption, Updates},
};

/// The annotation on a HostConfig that asks for a round of patching whenever its value changes. The value
/// starts with the config's UID, so that restoring a config from a backup starts no round.
pub const REQUEST_ANNOTATION: &str = "hostconfig.dev/patch";
