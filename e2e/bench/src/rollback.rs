//! What the trial of a harmless edit costs, on an empty node and on the standard host.

use std::time::{Duration, Instant};

use hostconfig_e2e::{Cluster, Host};
use kube::Client;
use serde_json::json;
use tokio::time::sleep;

use crate::{
    api,
    measure::median,
    node::set_up_standard_host,
    table::{Target, compare, row, verdict},
};

const EDITS: usize = 30;
const LIMIT: Duration = Duration::from_millis(500);
/// Lets the work that follows a write end.
const BETWEEN: Duration = Duration::from_millis(300);

pub async fn run() {
    let (cluster, client) = (Cluster::get(), Client::try_default().await.unwrap());
    let node = cluster.node(1);
    compare_policies(&client, &node, "an empty node").await;
    set_up_standard_host(&cluster, &node);
    compare_policies(&client, &node, "the standard host").await;

    let before = api::writes(&client).await;
    sleep(Duration::from_secs(60)).await;
    row("Idle for a minute after that", &format!("{} writes", api::writes(&client).await - before));
}

async fn compare_policies(client: &Client, node: &Host, place: &str) {
    let (plain, _) = edits(client, node, "Halt").await;
    let (guarded, writes) = edits(client, node, "Auto").await;
    let work = format!("Edit a file until its config is Ready, on {place}");
    compare(&work, &guarded, "with Halt", &plain, Target::None);
    let (typical, slowest) = (median(guarded.iter().copied()), guarded.iter().max().unwrap());
    let figures = format!(
        "{}; the slowest {slowest:.2?}; {writes:.2} writes to its HostState, {}",
        verdict("0.5 s", typical <= LIMIT),
        verdict("3", writes <= 3.0)
    );
    row("The same edits", &figures);
}

/// Returns the time of each edit, and the mean number of writes to the node's HostState.
async fn edits(client: &Client, node: &Host, on_failure: &str) -> (Vec<Duration>, f64) {
    let name = on_failure.to_lowercase();
    let (path, mut versions, mut times) =
        (format!("/srv/{name}"), api::versions(client, &name), Vec::new());
    let before = api::writes_to(client, &["hoststates"]).await;
    for edit in 0..EDITS {
        let spec = json!({
            "nodeSelector": {"matchLabels": {"kubernetes.io/hostname": node.name()}},
            "rollout": {"onFailure": on_failure},
            "files": [{"path": path, "content": edit.to_string()}],
        });
        let start = Instant::now();
        let generation = api::apply(client, &name, spec).await;
        api::until(&mut versions, |config| api::is_ready(config, generation, 1)).await;
        times.push(start.elapsed());
        sleep(BETWEEN).await;
    }
    assert_eq!(node.read(&path), (EDITS - 1).to_string());
    let has_had_guard = node.exists("/var/lib/hostconfig/spare-program");
    assert!(has_had_guard || on_failure == "Halt", "the edits were not guarded");
    (times, (api::writes_to(client, &["hoststates"]).await - before) as f64 / EDITS as f64)
}
