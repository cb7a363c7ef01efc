//! Asking the lab's API server.

use std::time::Duration;

use futures::{Stream, StreamExt};
use hostconfig_crds::{
    conditions::{READY, is_true},
    host_config::HostConfig,
};
use kube::{
    Api, Client,
    api::{GetParams, Patch, PatchParams},
    core::Request,
    runtime::{WatchStreamExt, watcher},
};
use serde_json::{Value, json};

pub const NAMESPACE: &str = "hostconfig";
const OUR_WRITES: [&str; 5] =
    ["hostconfigs", "hoststates", "controllerrevisions", "nodes", "events"];

pub fn block_on<T>(work: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(work)
}

/// Creates or changes a config, and gives its generation.
pub async fn apply(client: &Client, name: &str, spec: Value) -> i64 {
    let config = json!({
        "apiVersion": "hostconfig.dev/v1alpha1",
        "kind": "HostConfig",
        "metadata": {"name": name},
        "spec": spec,
    });
    let (configs, params) = (Api::<HostConfig>::all(client.clone()), PatchParams::apply("bench"));
    configs.patch(name, &params, &Patch::Apply(config)).await.unwrap().metadata.generation.unwrap()
}

/// Each version of a config, from the present one on.
pub fn versions(client: &Client, name: &str) -> impl Stream<Item = HostConfig> + Unpin + use<> {
    let named = watcher::Config::default().fields(&format!("metadata.name={name}"));
    let events = watcher(Api::all(client.clone()), named).applied_objects();
    Box::pin(events.map(|config| config.unwrap()))
}

pub async fn until(
    versions: &mut (impl Stream<Item = HostConfig> + Unpin),
    holds: impl Fn(&HostConfig) -> bool,
) {
    let wait = async { while !holds(&versions.next().await.unwrap()) {} };
    tokio::time::timeout(Duration::from_secs(1800), wait).await.expect("the work was not done");
}

pub fn is_ready(config: &HostConfig, generation: i64, nodes: usize) -> bool {
    config.status.as_ref().is_some_and(|status| {
        status.observed_generation == generation
            && status.summary == Some(format!("{nodes}/{nodes}"))
            && is_true(&status.conditions, READY)
    })
}

/// Requests to write that the API server has had since it started. Leases and kubelets' don't count.
pub async fn writes(client: &Client) -> usize {
    writes_to(client, &OUR_WRITES).await
}

pub async fn writes_to(client: &Client, resources: &[&str]) -> usize {
    let has = |series: &str, label: &str, values: &[&str]| {
        values.iter().any(|value| series.contains(&format!(",{label}=\"{value}\"")))
    };
    metric(client, "apiserver_request_total", |series| {
        // Only kubelets write a Node's status, or count an Event up.
        let of = |resource: &str| has(series, "resource", &[resource]);
        let kubelets = (of("nodes") && has(series, "subresource", &["status"]))
            || (of("events") && has(series, "verb", &["PATCH"]));
        has(series, "resource", resources)
            && has(series, "verb", &["POST", "PUT", "PATCH", "APPLY", "DELETE"])
            && !kubelets
    })
    .await
}

/// The sum of the chosen series of one of the API server's metrics.
pub async fn metric(client: &Client, name: &str, chosen: impl Fn(&str) -> bool) -> usize {
    let request = Request::new("").get("metrics", &GetParams::default()).unwrap();
    let text = client.request_text(request).await.unwrap();
    let samples = text.lines().filter_map(|line| line.strip_prefix(name)?.rsplit_once(' '));
    let values =
        samples.filter(|(series, _)| chosen(series)).map(|(_, value)| value.parse::<f64>());
    values.sum::<Result<f64, _>>().unwrap() as usize
}
