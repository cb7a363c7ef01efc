//! Installing, GitOps and monitoring, judged by the real tools.

mod health;
pub mod metrics;
mod package;

use hostconfig_e2e::{Output, try_lab};

/// From the lab's network, outside every node.
pub fn curl(args: &[&str]) -> Output {
    let curl = ["run", "--", "curl", "--silent", "--show-error", "--fail", "--noproxy", "*"];
    try_lab(&[&curl[..], &["--max-time", "10"], args].concat())
}
