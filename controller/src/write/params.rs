//! The parameters, labels and limit on concurrency that all writes share.

use std::collections::BTreeMap;

use futures::{StreamExt, stream};
use kube::api::{PatchParams, PostParams};

pub const MANAGED_BY: (&str, &str) = ("app.kubernetes.io/managed-by", MANAGER);
pub const MANAGER: &str = "hostconfig-controller";
/// The most requests of one kind that are in flight at once.
pub const CONCURRENCY: usize = 32;

/// Sends the requests concurrently, and returns their results in the order in which they finish.
pub async fn concurrently<F: Future>(requests: impl Iterator<Item = F>) -> Vec<F::Output> {
    stream::iter(requests).buffer_unordered(CONCURRENCY).collect().await
}

pub fn our_labels() -> BTreeMap<String, String> {
    [(MANAGED_BY.0.to_owned(), MANAGED_BY.1.to_owned())].into()
}

pub fn post() -> PostParams {
    PostParams { field_manager: Some(MANAGER.to_owned()), ..PostParams::default() }
}

pub fn patching() -> PatchParams {
    PatchParams { field_manager: Some(MANAGER.to_owned()), ..PatchParams::default() }
}
