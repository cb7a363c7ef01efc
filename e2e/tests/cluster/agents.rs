//! A dead agent leaves no config Ready.

use hostconfig_e2e::{Cluster, consistently, eventually, eventually_eq, unique};
use serde_json::json;

use crate::{
    config::*,
    plugin::{plugin, plugin_json},
    traces::*,
};

#[test]
fn nodes_whose_agents_are_gone_are_unknown_also_to_a_new_leader_until_the_agents_are_back() {
    let cluster = Cluster::get();
    let config = Config::everywhere(&cluster, "unwatched");
    config.converge("\n  files: [{path: /srv/@/a, content: a}]");

    // One crashes in a loop, for its image has no agent in it. The other loses its pod.
    let crashing = cluster.agent_pod(&cluster.node(1));
    let image = "agent=lab.invalid/busybox:1";
    cluster.kubectl(&["set", "image", IN_NAMESPACE, "pod", &crashing, image]);
    cluster.kubectl(&["label", "node", "node-1", "node-3", "agent=yes"]);
    let selector = json!({"spec": {
        "updateStrategy": {"type": "OnDelete", "rollingUpdate": null},
        "template": {"spec": {"nodeSelector": {"agent": "yes"}}},
    }});
    let patch = |merge: &str| {
        cluster.kubectl(&[
            "patch",
            IN_NAMESPACE,
            "ds/hostconfig-agent",
            "--type=merge",
            "-p",
            merge,
        ])
    };
    patch(&selector.to_string());

    let status = config.wait_status("two are unknown", |status| status["nodes"]["unknown"] == 2);
    assert_eq!(status["summary"], "1/3");
    assert_mentions(config.wait_reason("Reconciling", "AgentDown"), &["node-1", &crashing]);
    assert_mentions(&status["waits"][1], &["node-2", "AgentDown", "no pod"]);
    let page = plugin(&["status"]).expect_success();
    assert_mentions(page, &["1/3, 2 unknown", "node-1  AgentDown", "node-2  AgentDown"]);
    assert_eq!(plugin_json(&["status"]).1["configs"][0]["counts"]["unknown"], 2);

    let (old, written) = (cluster.try_leader().unwrap(), writes(&cluster));
    cluster.kubectl(&["delete", "pod", IN_NAMESPACE, &old]);
    let series = format!("hostconfig_config_nodes{{config=\"{config}\",phase=\"Unknown\"}} 2");
    eventually("a new leader has decided", || {
        let new = Some(cluster.try_leader()?).filter(|new| *new != old).ok_or("the old one")?;
        let address = "--output=jsonpath={.status.podIP}:9731/metrics";
        let url = cluster.try_kubectl(&["get", IN_NAMESPACE, &format!("pod/{new}"), address]);
        let metrics = crate::delivery::curl(&[&url.result()?]).result()?;
        if metrics.contains(&series) { Ok(()) } else { Err(metrics) }
    });
    assert_no_writes_since(&cluster, &written);

    patch(r#"{"spec": {"template": {"spec": {"nodeSelector": {"agent": null}}}}}"#);
    cluster.kubectl(&["delete", "pod", IN_NAMESPACE, &crashing]);
    config.wait_ready_on(3);
}

#[test]
fn a_failed_agent_pod_is_removed_once_its_node_has_come_back() {
    let (cluster, name) = (Cluster::get(), unique("rejected"));
    let daemon_set = &cluster.list(&["daemonsets", IN_NAMESPACE])[0];
    // The DaemonSet leaves a pod with another owner alone, as it does its own during a backoff.
    let uid = cluster.object("node", "node-3")["metadata"]["uid"].take();
    let owner = json!({"apiVersion": "v1", "kind": "Node", "name": "node-3", "uid": uid, "controller": true});
    let pod = json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {
            "name": name,
            "namespace": daemon_set["metadata"]["namespace"],
            "labels": daemon_set["spec"]["selector"]["matchLabels"],
            "ownerReferences": [owner],
        },
        "spec": {
            "nodeName": "node-3",
            "restartPolicy": "Never",
            "containers": [{"name": "agent", "image": "lab.invalid/busybox:1", "command": ["false"]}],
        },
    });
    cluster.apply(&pod.to_string());
    let output = "--output=jsonpath={.status.phase}";
    let phase =
        || cluster.kubectl(&["get", "pod", IN_NAMESPACE, &name, "--ignore-not-found", output]);
    eventually_eq("the pod has failed", "Failed", phase);
    consistently(QUIET, "a pod that fails on a running node keeps its backoff", || {
        phase() == "Failed"
    });

    let down = json!({"status": {"conditions": [{"type": "Ready", "status": "False"}]}});
    cluster.kubectl(&["patch", "node", "node-3", "--subresource=status", "-p", &down.to_string()]);
    cluster.node(3).sh("systemctl restart kubelet");
    eventually_eq("the pod is gone", "", phase);
}
