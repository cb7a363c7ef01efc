//! The chart's own pods on the three-node lab: at rest, and through many edits.

use std::time::{Duration, Instant};

use futures::Stream;
use hostconfig_crds::host_config::HostConfig;
use hostconfig_e2e::{Cluster, Host};
use kube::{
    Api, Client, ResourceExt,
    api::{Patch, PatchParams},
};
use serde_json::json;
use tokio::time::sleep;

use crate::{
    api,
    measure::mebibytes,
    standard::{SET_UP, Workload},
    table::{self, Target, compare, row},
    tools,
};

const IDLE: Duration = Duration::from_secs(300);
/// The first tenth of them are timed.
const EDITS: usize = 1000;
/// Lets the work that follows a write end.
const BETWEEN: Duration = Duration::from_millis(100);
/// The brackets keep a pattern from matching the shell that holds it.
const AGENT: &str = "$(pgrep -f 'hostconfig-agen[t] ')";
const CONTROLLER: &str = "$(pgrep -f 'hostconfig-controlle[r]' || true)";
const TICKS_A_SECOND: f64 = 100.0;

pub async fn run() {
    let (cluster, client) = (Cluster::get(), Client::try_default().await.unwrap());
    edit(&cluster, &client).await;
    idle(&cluster, &client).await;
}

pub fn set_up_standard_host(cluster: &Cluster, node: &Host) {
    node.sh(SET_UP);
    let manifest = tools::hostconfig(Workload::STANDARD);
    let apply = ["apply", "--server-side", "--filename=-"];
    cluster.try_kubectl_with_input(&apply, &manifest).expect_success();
    cluster.kubectl(&["wait", "--for=condition=Ready", "--all", "--timeout=5m", "hc"]);
    let (path, content) = Workload::STANDARD.contents().last().unwrap();
    assert_eq!(node.read(&path), content);
}

async fn idle(cluster: &Cluster, client: &Client) {
    let node = cluster.node(1);
    set_up_standard_host(cluster, &node);
    sleep(Duration::from_secs(10)).await;

    let stat = |fields: &str| {
        let script = format!("for pid in {AGENT}; do cat /proc/$pid/stat; done");
        node.sh(&format!("{script} | awk '{{sum += {fields}}} END {{print sum}}'"))
    };
    let ticks = || stat("$14 + $15").parse::<f64>().unwrap();
    // A child of its own leaves page faults behind, and a job leaves lines in the journal.
    let started = || (stat("$11"), node.sh("journalctl -q -u 'hostconfig-*' | wc -l"));
    let before = (ticks(), started(), api::writes(client).await);
    sleep(IDLE).await;
    let share = (ticks() - before.0) / TICKS_A_SECOND / IDLE.as_secs_f64() * 100.0;
    let processes = if started() == before.1 { "no process" } else { "processes" };
    let writes = api::writes(client).await - before.2;
    let cost = format!("{share:.3}% of a core, {writes} API writes, {processes} started");
    row("Idle for five minutes on the standard host", &cost);
    table::memory("The agent's memory after that", memory(&node, AGENT), 14.0);
}

async fn edit(cluster: &Cluster, client: &Client) {
    let (node, mut versions) = (cluster.node(1), api::versions(client, "edited"));
    let (mut times, mut round_trips) = (Vec::new(), Vec::new());
    for edit in 1..=EDITS {
        let spec = json!({
            "nodeSelector": {"matchLabels": {"kubernetes.io/hostname": node.name()}},
            "rollout": {"onFailure": "Halt"},
            "files": [{"path": "/srv/edited", "content": edit.to_string()}],
        });
        let start = Instant::now();
        let generation = api::apply(client, "edited", spec).await;
        api::until(&mut versions, |config| api::is_ready(config, generation, 1)).await;
        if edit <= EDITS / 10 {
            times.push(start.elapsed());
            sleep(BETWEEN).await;
            round_trips.push(round_trip(client, &mut versions, edit.to_string()).await);
            sleep(BETWEEN).await;
        }
        if edit % (EDITS / 10) == 0 {
            assert_eq!(node.read("/srv/edited"), edit.to_string());
        }
        if [EDITS / 10, EDITS].contains(&edit) {
            sleep(Duration::from_secs(2)).await;
            row(&format!("After {edit} edits"), &footprint(cluster));
        }
    }
    let work = "Edit a file until its config is Ready, with Halt";
    compare(work, &times, "a patch until its watch event", &round_trips, Target::AsLong(7.0));
}

async fn round_trip(
    client: &Client,
    versions: &mut (impl Stream<Item = HostConfig> + Unpin),
    mark: String,
) -> Duration {
    let patch = Patch::Merge(json!({"metadata": {"annotations": {"trip": mark}}}));
    let (configs, start) = (Api::<HostConfig>::all(client.clone()), Instant::now());
    configs.patch("edited", &PatchParams::default(), &patch).await.unwrap();
    api::until(versions, |config| config.annotations().get("trip") == Some(&mark)).await;
    start.elapsed()
}

fn footprint(cluster: &Cluster) -> String {
    let descriptors = |node: &Host, pids: &str| {
        let count = node.sh(&format!("for pid in {pids}; do ls /proc/$pid/fd; done | wc -l"));
        count.parse::<usize>().unwrap()
    };
    let (node, nodes) = (cluster.node(1), cluster.nodes());
    let ours = "--selector=app.kubernetes.io/managed-by=hostconfig-controller";
    format!(
        "agent {:.1} MiB, {} descriptors, {} bytes of state; both controllers {:.1} MiB, {} descriptors; {} revisions",
        memory(&node, AGENT),
        descriptors(&node, AGENT),
        node.sh("find /var/lib/hostconfig -type f -exec cat {} + | wc -c"),
        nodes.iter().map(|node| memory(node, CONTROLLER)).sum::<f64>(),
        nodes.iter().map(|node| descriptors(node, CONTROLLER)).sum::<usize>(),
        cluster.list(&["controllerrevisions", "--all-namespaces", ours]).len(),
    )
}

fn memory(node: &Host, pids: &str) -> f64 {
    let rollups = node.sh(&format!("for pid in {pids}; do cat /proc/$pid/smaps_rollup; done"));
    mebibytes(&rollups, "Pss").unwrap_or_default()
}
