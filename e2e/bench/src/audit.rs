//! An audit of simulated nodes, each of which fails all ten rules with 1 KiB of output.

use std::{process::Command, time::Duration};

use hostconfig_crds::{host_config::HostConfig, host_state::HostState};
use hostconfig_e2e::repo_path;
use kube::{Api, Client, api::ListParams};
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::{
    api,
    simulated::{QUIET, Simulation},
    table::{row, size},
};

const NAME: &str = "audit";
const RULES: usize = 10;
/// For the last writes to land.
const SETTLE: Duration = Duration::from_secs(15);

pub async fn run(nodes: usize) {
    let client = Client::try_default().await.unwrap();
    let rules =
        Vec::from_iter((0..RULES).map(|it| json!({"name": format!("rule-{it}"), "run": "false"})));
    api::apply(&client, NAME, json!({"allNodes": true, "mode": "Audit", "assertions": rules}))
        .await;
    let simulation = Simulation::start(&client, nodes).await;
    api::until(&mut api::versions(&client, NAME), |it| api::is_ready(it, 1, nodes)).await;
    sleep(SETTLE).await;
    let before = api::writes(&client).await;
    sleep(QUIET).await;
    let writes = api::writes(&client).await - before;

    let config = Api::<HostConfig>::all(client.clone()).get(NAME).await.unwrap();
    assert_eq!(config.status.as_ref().unwrap().nodes.as_ref().unwrap().drifted as usize, nodes);
    let states = Api::<HostState>::all(client).list(&ListParams::default().limit(1)).await.unwrap();
    let plugin = Command::new(repo_path("target/debug/kubectl-hostconfig"))
        .args(["audit", "--output=json"])
        .output()
        .unwrap();
    let answer: Value = serde_json::from_slice(&plugin.stdout).unwrap();
    let counts =
        json!({"rules": RULES, "failingRules": RULES, "nodes": nodes, "failingNodes": nodes});
    assert_eq!((plugin.status.code(), &answer["configs"][0]["counts"]), (Some(2), &counts));
    let figures = format!(
        "HostState {}, HostConfig {}; {writes} writes in {} s of rechecks; controller {:.0} MiB",
        size(json!(states.items[0])),
        size(json!(config)),
        QUIET.as_secs(),
        simulation.peak_memory(),
    );
    row(&format!("Audit {nodes} simulated nodes"), &figures);
}
