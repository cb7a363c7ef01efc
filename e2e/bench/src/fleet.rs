//! A fleet of simulated nodes with twenty configs each, and a rollout over it.

use std::time::{Duration, Instant};

use futures::{StreamExt, stream};
use hostconfig_crds::host_state::HostState;
use kube::{
    Api, Client, Config, ResourceExt,
    api::{ListParams, Patch, PatchParams},
    core::Request,
};
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::{
    api, outage, patching,
    simulated::{CONCURRENCY, Simulation, with_token},
    table::{self, Target, compare, row},
};

const CONFIGS: usize = 20;

/// Gives its time, and that of its writes alone.
pub async fn roll_out(nodes: usize) -> [Duration; 2] {
    let client = Client::try_default().await.unwrap();
    let mut simulation = converged(&client, nodes).await;
    let mut versions = api::versions(&client, &config_name(0));
    let (before, start) = (api::writes(&client).await, Instant::now());
    let generation = api::apply(&client, &config_name(0), spec(0, "new")).await;
    api::until(&mut versions, |config| api::is_ready(config, generation, nodes)).await;
    let (time, writes) = (start.elapsed(), api::writes(&client).await - before);
    let peak = simulation.peak_memory();
    (simulation.controller, simulation.agents) = (None, None);
    let bare = same_writes(&client, &simulation).await;

    let work = format!("Roll a change over {nodes} simulated nodes");
    let target = if nodes == 5000 { Target::AsLong(1.25) } else { Target::None };
    compare(&work, &[time], "its writes alone", &[bare], target);
    row("Its writes", &format!("{:.2} a node", writes as f64 / nodes as f64));
    table::memory("The controller's peak RSS", peak, 100.0);
    [time, bare]
}

pub fn compare_growth([few, many]: [[Duration; 2]; 2]) {
    let [ours, bare] = [0, 1].map(|at| many[at].div_duration_f64(few[at]));
    let verdict = table::verdict("1.1×", ours / bare <= 1.1);
    let (work, ratio) = ("Ten times the simulated nodes", ours / bare);
    println!(
        "| {work} | {ours:.1}× | its writes alone: {bare:.1}× | {ratio:.2}× as much | {verdict} |"
    );
}

pub async fn patch_and_restart(nodes: usize) {
    let client = Client::try_default().await.unwrap();
    let mut simulation = converged(&client, nodes).await;
    patching::run(&client, nodes).await;
    row("The controller's peak RSS", &format!("{:.0} MiB", simulation.peak_memory()));
    outage::run(&mut simulation, nodes).await;
}

async fn converged(client: &Client, nodes: usize) -> Simulation {
    for config in 0..CONFIGS {
        api::apply(client, &config_name(config), spec(config, "old")).await;
    }
    let simulation = Simulation::start(client, nodes).await;
    for name in (0..CONFIGS).map(config_name) {
        api::until(&mut api::versions(client, &name), |it| api::is_ready(it, 1, nodes)).await;
    }
    sleep(Duration::from_secs(5)).await;
    simulation
}

/// For each node, a change to one assignment and then its status, each by its own writer's token,
/// with nothing watching.
async fn same_writes(admin: &Client, simulation: &Simulation) -> Duration {
    let states = Api::<HostState>::all(admin.clone());
    let listed = states.list(&ListParams::default()).await.unwrap();
    assert_eq!(listed.items.len(), simulation.agent_tokens.len());
    let client = Client::try_from(with_token(Config::infer().await.unwrap(), None)).unwrap();
    let add = async |object: &str, token: &str, path: &str, value: Value| {
        let operations = json!([{"op": "add", "path": path, "value": value}]);
        let patch = Patch::<()>::Json(serde_json::from_value(operations).unwrap());
        let (states, params) = (Request::new(states.resource_url()), PatchParams::default());
        let mut request = match path {
            "/status" => states.patch_subresource("status", object, &params, &patch).unwrap(),
            _ => states.patch(object, &params, &patch).unwrap(),
        };
        request.headers_mut().insert("authorization", format!("Bearer {token}").parse().unwrap());
        client.request::<HostState>(request).await.unwrap();
    };
    let write = async |(state, token): (HostState, &String)| {
        let (name, mut status) = (state.name_any(), state.status.unwrap());
        assert_eq!(status.configs.len(), CONFIGS);
        status.observed_generation += 1;
        let conditions = status.configs.iter_mut().flat_map(|config| &mut config.conditions);
        conditions.for_each(|it| it.observed_generation = Some(status.observed_generation));
        add(&name, &simulation.controller_token, "/spec/assignments/0/id", json!("0")).await;
        add(&name, token, "/status", json!(status)).await;
    };
    let (start, all) = (Instant::now(), listed.into_iter().zip(&simulation.agent_tokens));
    stream::iter(all).for_each_concurrent(CONCURRENCY, write).await;
    start.elapsed()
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
