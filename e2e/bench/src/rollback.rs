//! What `onFailure: RollBack` adds to an edit.

use std::time::{Duration, Instant};

use hostconfig_e2e::{Cluster, Host};
use k8s_openapi::api::coordination::v1::Lease;
use kube::{Api, Client};
use serde_json::json;
use tokio::time::sleep;

use crate::{
    api,
    table::{Target, compare},
};

const EDITS: u32 = 50;

pub async fn run() {
    let (cluster, client) = (Cluster::get(), Client::try_default().await.unwrap());
    let node = cluster.node(1);
    let lease = Api::<Lease>::namespaced(client.clone(), "kube-node-lease").get(node.name()).await;
    let lasts = lease.unwrap().spec.unwrap().lease_duration_seconds.unwrap();
    let period = Duration::from_secs(lasts.unsigned_abs().into()) / 4;
    let plain = edits(&client, &node, "Halt", Duration::ZERO).await;
    let guarded = edits(&client, &node, "RollBack", period).await;
    let slowest = *guarded.iter().max().unwrap();
    let work = "Edit a file until its config is Ready, with RollBack";
    compare(work, &guarded, "with Halt", &plain, Target::None);
    compare("The slowest of those", &[slowest], "kubelet's Lease period", &[period], Target::None);
}

/// Each ends just after a renewal of the Lease, so the pauses spread the next over the period.
async fn edits(client: &Client, node: &Host, on_failure: &str, period: Duration) -> Vec<Duration> {
    let name = on_failure.to_lowercase();
    let (path, mut versions, mut times) =
        (format!("/srv/{name}"), api::versions(client, &name), Vec::new());
    for edit in 0..EDITS {
        sleep(period * edit / EDITS).await;
        let spec = json!({
            "nodeSelector": {"matchLabels": {"kubernetes.io/hostname": node.name()}},
            "rollout": {"onFailure": on_failure},
            "files": [{"path": path, "content": edit.to_string()}],
        });
        let start = Instant::now();
        let generation = api::apply(client, &name, spec).await;
        api::until(&mut versions, |config| api::is_ready(config, generation, 1)).await;
        times.push(start.elapsed());
    }
    assert_eq!(node.read(&path), (EDITS - 1).to_string());
    let confirmed = node
        .sh(&format!("journalctl -q HOSTCONFIG_CONFIG={name} HOSTCONFIG_ACTION=confirmed | wc -l"));
    assert_eq!(confirmed, (if period.is_zero() { 0 } else { EDITS }).to_string());
    times
}
