//! The objects that rollout tests are made of, and ways to read them.

use hostconfig_e2e::{Cluster, Host, eventually, eventually_eq, is_ready};
use serde_json::{Value, json};

use crate::config::{Config, find};

pub const AUTOSCALER: &str = "cluster-autoscaler.kubernetes.io/scale-down-disabled";
pub const KARPENTER: &str = "karpenter.sh/do-not-disrupt";

pub fn only(node: &Host) -> Value {
    json!({"matchLabels": {"kubernetes.io/hostname": node.name()}})
}

/// A Deployment whose pods are labelled `app=NAME`. `pod` has further fields of their spec.
pub fn deployment(name: &str, replicas: u32, mut pod: Value) -> Value {
    pod["containers"] = json!([{"name": "idle", "image": "lab.invalid/busybox:1"}]);
    pod["terminationGracePeriodSeconds"] = json!(1);
    json!({
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": name},
        "spec": {
            "replicas": replicas,
            "selector": {"matchLabels": {"app": name}},
            "template": {"metadata": {"labels": {"app": name}}, "spec": pod},
        },
    })
}

pub fn disruption_budget(name: &str, app: &str, min_available: u32) -> Value {
    json!({
        "apiVersion": "policy/v1",
        "kind": "PodDisruptionBudget",
        "metadata": {"name": name},
        "spec": {"minAvailable": min_available, "selector": {"matchLabels": {"app": app}}},
    })
}

#[track_caller]
pub fn apply_all(cluster: &Cluster, items: &[Value]) {
    cluster.apply(&json!({"apiVersion": "v1", "kind": "List", "items": items}).to_string());
}

/// Waits until the app has exactly this many pods, all Ready, and returns them.
#[track_caller]
pub fn wait_pods(cluster: &Cluster, app: &str, count: usize) -> Vec<Value> {
    eventually(&format!("{app} has {count} pods that serve"), || {
        let pods = cluster.list(&["pods", &format!("--selector=app={app}")]);
        (pods.len() == count && pods.iter().all(is_ready)).then_some(pods)
    })
}

/// A node whose loss leaves the leader where it is.
pub fn not_the_leaders(cluster: &Cluster) -> Host {
    let leaders = eventually("a replica leads", || cluster.try_node_of(&cluster.try_leader()?));
    cluster.nodes().into_iter().find(|node| node.name() != leaders).unwrap()
}

pub fn is_cordoned(node: &Value) -> bool {
    node["spec"]["unschedulable"] == true
}

/// The cordon and the annotations that a drain may leave on a Node.
pub fn drain_marks(node: &Value) -> Vec<&'static str> {
    let annotations = [AUTOSCALER, KARPENTER, "hostconfig.dev/drain"].into_iter();
    let present = annotations.filter(|key| !node["metadata"]["annotations"][key].is_null());
    is_cordoned(node).then_some("cordon").into_iter().chain(present).collect()
}

#[track_caller]
pub fn wait_drain_marks(cluster: &Cluster, node: &Host, expected: &[&str]) {
    eventually_eq(&format!("the marks on {}", node.name()), expected, || {
        drain_marks(&cluster.object("node", node.name()))
    });
}

/// What a HostState says of one config, or null.
pub fn report<'a>(state: &'a Value, config: &Config<'_>) -> &'a Value {
    find(&state["status"]["configs"], "name", &config.name)
}

pub fn name(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap_or_default()
}
