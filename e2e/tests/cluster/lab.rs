//! The lab's own cluster.

use hostconfig_e2e::{Cluster, eventually, eventually_eq, lab};

const POD: &str = "
apiVersion: v1
kind: Pod
metadata: {name: probe}
spec:
  nodeName: node-2
  containers:
    - name: probe
      image: lab.invalid/busybox:1
      command: [sh, -c, 'trap exit TERM; echo started; sleep 1000 & wait']
";

#[test]
fn pods_run_reach_the_api_and_come_back_after_a_reboot() {
    let cluster = Cluster::kubernetes_only();
    let node = cluster.node(2);
    let reach_api = "nc $KUBERNETES_SERVICE_HOST $KUBERNETES_SERVICE_PORT -e true";
    let probe = || cluster.try_kubectl(&["exec", "probe", "--", "sh", "-c", reach_api]).result();
    cluster.apply(POD);
    eventually("the pod reaches the API server", probe);
    let logs =
        eventually("its logs are served", || cluster.try_kubectl(&["logs", "probe"]).result());
    assert_eq!(logs, "started");

    let old_boot_id = node.boot_id();
    node.reboot();
    assert_ne!(node.boot_id(), old_boot_id);
    eventually_eq("the Node has the new boot ID", node.boot_id(), || {
        cluster.object("node", node.name())["status"]["nodeInfo"]["bootID"].clone()
    });
    eventually("the pod is back", probe);
}

#[test]
fn the_next_test_gets_a_clean_slate() {
    let cluster = Cluster::kubernetes_only();
    cluster.node(1).cut();
    cluster.node(2).power_off();
    cluster.add_node("extra", &["--node-labels=role=edge"]);
    assert_eq!(cluster.object("node", "extra")["metadata"]["labels"]["role"], "edge");
    cluster.kubectl(&["label", "node", "node-3", "role=edge"]);
    cluster.kubectl(&["cordon", "node-3"]);
    cluster.wait_node_ready(&cluster.node(1), "Unknown");
    cluster.wait_node_ready(&cluster.node(2), "Unknown");
    lab(&["stop", "api"]);
    cluster.try_kubectl(&["get", "nodes"]).expect_failure();
    drop(cluster);

    let cluster = Cluster::kubernetes_only();
    let nodes = cluster.list(&["nodes"]);
    assert_eq!(nodes.len(), 3);
    assert!(nodes[2]["metadata"]["labels"]["role"].is_null());
    assert!(nodes[2]["spec"]["unschedulable"].is_null());
    for node in cluster.nodes() {
        cluster.wait_node_ready(&node, "True");
    }
}
