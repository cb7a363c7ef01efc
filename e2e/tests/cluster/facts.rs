//! The facts that templates read of a real node.

use hostconfig_e2e::Cluster;

use crate::config::*;

#[test]
fn the_facts_about_kubernetes_are_those_of_the_node() {
    let cluster = Cluster::get();
    let app = Config::labelled(&cluster, "facts", "role", "facts");
    cluster.kubectl(&["label", "node", "node-1", "role=facts"]);
    app.converge(
        "
        files:
          - path: /srv/@
            template: true
            content: 'v{{ kubernetes.version }} {{ runtime.name }}://{{ runtime.version }}'
            when: kubernetes.version >= '1.9' and not exists('/srv/@')",
    );
    let path =
        "jsonpath={.status.nodeInfo.kubeletVersion} {.status.nodeInfo.containerRuntimeVersion}";
    let (reported, ours) = (
        cluster.kubectl(&["get", "node", "node-1", "-o", path]),
        cluster.node(1).read(&format!("/srv/{app}")),
    );
    assert!(
        reported.split(' ').zip(ours.split(' ')).all(|(whole, start)| whole.starts_with(start)),
        "{reported}, {ours}"
    );
}
