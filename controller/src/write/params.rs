//! The parameters and labels that all writes share.

use std::collections::BTreeMap;

use kube::api::{PatchParams, PostParams};

pub const MANAGED_BY: (&str, &str) = ("app.kubernetes.io/managed-by", MANAGER);
pub const MANAGER: &str = "hostconfig-controller";
/// The most requests of one kind that are in flight at once.
pub const CONCURRENCY: usize = 32;

pub fn our_labels() -> BTreeMap<String, String> {
    [(MANAGED_BY.0.to_owned(), MANAGED_BY.1.to_owned())].into()
}

pub fn post() -> PostParams {
    PostParams { field_manager: Some(MANAGER.to_owned()), ..PostParams::default() }
}

pub fn patching() -> PatchParams {
    PatchParams { field_manager: Some(MANAGER.to_owned()), ..PatchParams::default() }
}
