//! Simulated nodes: Node objects with the agent's real cluster code over a stand-in host, against
//! the real API server and controller.

use std::{
    env, fs,
    path::Path,
    process::{Command, Stdio},
    thread,
    time::{Duration, Instant},
};

use futures::{StreamExt, stream};
use hostconfig_crds::host_state::HostState;
use hostconfig_e2e::{lab, repo_path};
use k8s_openapi::api::core::v1::Node;
use kube::{
    Api, Client, ResourceExt,
    api::{ListParams, Patch, PatchParams, PostParams},
};
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::{
    api::{self, NAMESPACE},
    measure::{Running, compare, row},
    patching,
};

const CONFIGS: usize = 20;
/// As many requests at once as the controller makes.
const CONCURRENCY: usize = 32;
/// Longer than any agent's watch, so that each is renewed.
pub const QUIET: Duration = Duration::from_secs(125);

/// Without the controller manager, which would take nodes with no kubelet for dead.
pub fn start_control_plane() {
    lab(&["down", "cluster"]);
    lab(&["up", "0"]);
    lab(&["stop", "manager"]);
    lab(&["stop", "scheduler"]);
    lab(&["kubectl", "create", "--filename=crds/yaml"]);
    lab(&["kubectl", "wait", "--for=condition=Established", "--all", "crd"]);
    lab(&["kubectl", "create", "namespace", NAMESPACE]);
}

/// Each has connections of its own.
pub async fn agents(nodes: usize) {
    let config = kube::Config::infer().await.unwrap();
    for number in 0..nodes {
        tokio::spawn(hostconfig_agent::simulate_node(config.clone(), node_name(number), NAMESPACE));
        sleep(Duration::from_millis(20)).await;
    }
    std::future::pending().await
}

pub async fn run(nodes: usize) {
    let client = Client::try_default().await.unwrap();
    for config in 0..CONFIGS {
        api::apply(&client, &config_name(config), spec(config, "old")).await;
    }
    let (controller, agents) = populate(&client, nodes).await;
    for name in (0..CONFIGS).map(config_name) {
        api::until(&mut api::versions(&client, &name), |it| api::is_ready(it, 1, nodes)).await;
    }
    sleep(Duration::from_secs(5)).await;

    let mut versions = api::versions(&client, &config_name(0));
    let (before, start) = (api::writes(&client).await, Instant::now());
    let generation = api::apply(&client, &config_name(0), spec(0, "new")).await;
    api::until(&mut versions, |config| api::is_ready(config, generation, nodes)).await;
    let (time, writes) = (start.elapsed(), api::writes(&client).await - before);
    let peak = controller.memory("status", "VmHWM").unwrap();
    let cost =
        format!("{:.2} writes a node; controller {peak:.0} MiB", writes as f64 / nodes as f64);
    row(&format!("The cost of a rollout over {nodes} simulated nodes"), &cost, "", "");

    patching::run(&client, nodes).await;
    let peak = controller.memory("status", "VmHWM").unwrap();
    row("The controller after that", &format!("{peak:.0} MiB"), "", "");

    drop(controller);
    restart_api(nodes).await;
    drop(agents);
    let work = format!("Roll a change over {nodes} simulated nodes");
    compare(&work, time, "its writes alone", same_writes(nodes).await);
}

/// Gives the controller and the agents.
pub async fn populate(client: &Client, nodes: usize) -> (Running, Running) {
    let controller = start_controller();
    // A config that is older than a Node reaches it without a rollout.
    sleep(Duration::from_secs(2)).await;
    create_nodes(client, nodes).await;
    (controller, start(&env::current_exe().unwrap(), &["in-lab", "agents", &nodes.to_string()]))
}

fn start_controller() -> Running {
    start(&repo_path("dist/bin/hostconfig-controller"), &["--namespace", NAMESPACE])
}

/// It ends with this process, even after a panic.
fn start(program: &Path, arguments: &[&str]) -> Running {
    let mut command = Command::new("setpriv");
    Running::start(
        command.arg("--pdeathsig=KILL").arg(program).args(arguments).stderr(Stdio::null()),
    )
}

async fn restart_api(nodes: usize) {
    let busiest = thread::spawn(most_connections_in_a_second);
    lab(&["stop", "api"]);
    lab(&["start", "api"]);
    let (client, start) = (Client::try_default().await.unwrap(), Instant::now());
    // A controller that has lost its Lease exits, and kubelet starts another.
    let controller = start_controller();
    let is_agent = |series: &str| {
        ["\"hoststates\"", "scope=\"resource\"", "\"WATCH\""].iter().all(|it| series.contains(it))
    };
    while api::metric(&client, "apiserver_longrunning_requests", is_agent).await < nodes {
        assert!(start.elapsed() < Duration::from_secs(600), "the agents did not come back");
        sleep(Duration::from_secs(1)).await;
    }
    let back = start.elapsed().as_secs();
    sleep(QUIET).await;
    let lists =
        |series: &str| series.contains("\"hoststates\"") && series.contains("scope=\"cluster\"");
    assert!(api::metric(&client, "apiserver_request_total", lists).await > 0, "no controller led");
    assert!(controller.memory("status", "VmHWM").is_some(), "the controller has ended");
    let outcome = format!(
        "at most {} connections in a second; all back {back} s after it is ready; {} writes",
        busiest.join().unwrap(),
        api::writes(&client).await
    );
    row(&format!("Restart the API server under {nodes} simulated nodes"), &outcome, "", "");
}

/// Over the next minute, refused ones too, by the kernel's count for the lab's network.
fn most_connections_in_a_second() -> u64 {
    let opened = || {
        let counters = fs::read_to_string("/proc/self/net/snmp").unwrap();
        let mut tcp = counters.lines().filter(|line| line.starts_with("Tcp:"));
        let mut fields = tcp.next().unwrap().split(' ').zip(tcp.next().unwrap().split(' '));
        fields.find(|(name, _)| *name == "ActiveOpens").unwrap().1.parse::<u64>().unwrap()
    };
    let next_second = |_| {
        let before = opened();
        thread::sleep(Duration::from_secs(1));
        opened() - before
    };
    (0..60).map(next_second).max().unwrap()
}

/// For each node, a change to one assignment and then its status, with nothing watching.
async fn same_writes(nodes: usize) -> Duration {
    let states = Api::<HostState>::all(Client::try_default().await.unwrap());
    let listed = states.list(&ListParams::default()).await.unwrap();
    assert_eq!(listed.items.len(), nodes);
    let patch = |path: &str, value: Value| {
        let operations = json!([{"op": "add", "path": path, "value": value}]);
        Patch::<()>::Json(serde_json::from_value(operations).unwrap())
    };
    let write = async |state: HostState| {
        let (name, params) = (state.name_any(), PatchParams::default());
        let mut status = state.status.unwrap();
        assert_eq!(status.configs.len(), CONFIGS);
        status.observed_generation += 1;
        let conditions = status.configs.iter_mut().flat_map(|config| &mut config.conditions);
        conditions.for_each(|it| it.observed_generation = Some(status.observed_generation));
        states.patch(&name, &params, &patch("/spec/assignments/0/id", json!("0"))).await.unwrap();
        states.patch_status(&name, &params, &patch("/status", json!(status))).await.unwrap();
    };
    let start = Instant::now();
    stream::iter(listed).for_each_concurrent(CONCURRENCY, write).await;
    start.elapsed()
}

async fn create_nodes(client: &Client, nodes: usize) {
    let api = Api::<Node>::all(client.clone());
    let create = async |name: String| {
        let labels = json!({"kubernetes.io/hostname": name, "kubernetes.io/os": "linux"});
        let node = json!({
            "metadata": {"name": name, "labels": labels},
            "status": {"conditions": [{"type": "Ready", "status": "True"}]},
        });
        api.create(&PostParams::default(), &serde_json::from_value(node).unwrap()).await.unwrap();
    };
    stream::iter((0..nodes).map(node_name)).for_each_concurrent(CONCURRENCY, create).await;
}

fn spec(config: usize, content: &str) -> Value {
    json!({
        "allNodes": true,
        "rollout": {"maxUnavailable": "10%"},
        "files": [{"path": format!("/etc/bench-{config}"), "content": content}],
    })
}

fn config_name(number: usize) -> String {
    format!("config-{number:02}")
}

fn node_name(number: usize) -> String {
    format!("simulated-{number:04}")
}
