//! A round of patching over simulated nodes, each of which lacks 300 updates.

use std::time::{Duration, Instant};

use hostconfig_crds::{
    host_config::HostConfig, host_state::HostState, updates::REQUEST_ANNOTATION,
};
use k8s_openapi::api::apps::v1::ControllerRevision;
use kube::{
    Api, Client, ResourceExt,
    api::{DeleteParams, ListParams, Patch, PatchParams},
};
use serde_json::json;
use tokio::time::sleep;

use crate::{
    api::{self, NAMESPACE},
    table::{row, size},
};

const NAME: &str = "patching";
const PENDING: usize = 300;
/// For the last writes to land.
const SETTLE: Duration = Duration::from_secs(5);

pub async fn run(client: &Client, nodes: usize) {
    let (configs, states) =
        (Api::<HostConfig>::all(client.clone()), Api::<HostState>::all(client.clone()));
    let mut versions = api::versions(client, NAME);
    let lacks = |config: &HostConfig, count: usize| {
        let updates = config.status.as_ref().and_then(|status| status.updates.as_ref());
        api::is_ready(config, 1, nodes)
            && updates
                .is_some_and(|it| it.nodes_unknown == 0 && it.pending as usize == count * nodes)
    };
    api::apply(client, NAME, json!({"allNodes": true, "updates": {}})).await;
    api::until(&mut versions, |config| lacks(config, PENDING)).await;
    sleep(SETTLE).await;
    let state = size(json!(states.list(&ListParams::default().limit(1)).await.unwrap().items[0]));

    let written = async || {
        let of_nodes = api::writes_to(client, &["hoststates", "nodes"]).await;
        (of_nodes, api::writes(client).await - of_nodes)
    };
    let (before, start) = (written().await, Instant::now());
    let uid = configs.get(NAME).await.unwrap().uid().unwrap();
    let request = Patch::Merge(json!({"metadata": {"annotations": {REQUEST_ANNOTATION: uid}}}));
    configs.patch(NAME, &PatchParams::default(), &request).await.unwrap();
    api::until(&mut versions, |config| lacks(config, 0)).await;
    let time = start.elapsed().as_secs();
    sleep(SETTLE).await;
    let after = written().await;
    let (writes, shared) = ((after.0 - before.0) as f64 / nodes as f64, after.1 - before.1);

    let config = configs.get(NAME).await.unwrap();
    let frozen = config.status.as_ref().and_then(|it| it.current_revision.as_ref()).unwrap();
    let revisions = Api::<ControllerRevision>::namespaced(client.clone(), NAMESPACE);
    let revision = json!(revisions.get(frozen).await.unwrap());
    assert_eq!(
        revision["data"]["updates"]["sets"]["debian 12 amd64"].as_object().unwrap().len(),
        PENDING
    );
    let sizes = format!(
        "HostState {state}, revision {}, HostConfig {}",
        size(revision),
        size(json!(config))
    );
    row(
        &format!("Patch {nodes} simulated nodes"),
        &format!("{time} s; {writes:.3} writes a node, and {shared} for the fleet; {sizes}"),
    );

    configs.delete(NAME, &DeleteParams::default()).await.unwrap();
    let mut last = 0;
    while std::mem::replace(&mut last, api::writes(client).await) != last {
        sleep(SETTLE).await;
    }
}
