//! A node joins a simulated fleet, all of whose nodes have a list of some nodes.

use kube::Client;
use serde_json::{Value, json};

use crate::{
    api,
    simulated::{self, LISTED_LABEL, Simulation},
    table::row,
};

const CONFIG: &str = "peers";

pub async fn run(nodes: usize) {
    let client = Client::try_default().await.unwrap();
    let _simulation = Simulation::start(&client, nodes).await;
    let mut versions = api::versions(&client, CONFIG);
    let generation = api::apply(&client, CONFIG, spec("old")).await;
    api::until(&mut versions, |config| api::is_ready(config, generation, nodes)).await;

    let at_start = api::writes(&client).await;
    let generation = api::apply(&client, CONFIG, spec("new")).await;
    api::until(&mut versions, |config| api::is_ready(config, generation, nodes)).await;
    let after_edit = api::writes(&client).await;
    simulated::join(&client, nodes).await;
    api::until(&mut versions, |config| api::is_ready(config, generation, nodes + 1)).await;
    let after_join = api::writes(&client).await;

    let edit = (after_edit - at_start) as f64 / nodes as f64;
    let join = (after_join - after_edit) as f64 / (nodes + 1) as f64;
    row(&format!("Writes for an edit over {nodes} simulated nodes"), &format!("{edit:.2} a node"));
    row("Writes when a listed node joins them", &format!("{join:.2} a node"));
    // The margin is for the config's status, whose number of writes depends on the time taken.
    assert!(join <= edit + 0.01, "a join costs more writes than an edit");
}

fn spec(comment: &str) -> Value {
    let peers = "{% for peer in vars.peers %}{{ peer.internalIP }} {{ peer.name }}\n{% endfor %}";
    json!({
        "allNodes": true,
        "vars": [{"name": "peers", "valueFrom": {"nodes": {"matchLabels": {LISTED_LABEL: "true"}}}}],
        "files": [{"path": "/etc/peers", "template": true, "content": format!("# {comment}\n{peers}")}],
    })
}
