//! What happens to the operator itself changes no host.

use hostconfig_e2e::{Cluster, eventually, eventually_eq};

use crate::{config::*, traces::*};

#[test]
fn rolling_the_agents_or_deleting_a_host_state_the_crds_or_the_chart_changes_no_host() {
    const SPEC: &str = "
        removalPolicy: Revert
        files: [{path: /srv/@/a, content: a}]
        scripts: [{name: once, run: echo >>/srv/@/runs, revert: rm /srv/@/runs}]
        services: [{name: @, state: Running, restartOn: [{file: /srv/@/a}]}]";
    let cluster = Cluster::get();
    let nodes = cluster.nodes();
    let app = Config::everywhere(&cluster, "steady");
    nodes.iter().for_each(|node| node.run_service(&app));
    app.converge(SPEC);
    let hosts = || nodes.each_ref().map(|node| node.fingerprint(&app));
    let (before, written) = (hosts(), writes(&cluster));

    let pods = nodes.each_ref().map(|node| cluster.agent_pod(node));
    cluster.deploy(&["--set=agent.podAnnotations.rolled=once"]);
    for (node, old) in nodes.iter().zip(pods) {
        eventually("the agent is replaced", || cluster.agent_pod(node) != old);
    }
    assert_no_writes_since(&cluster, &written);
    assert_eq!(hosts(), before, "after the agents were rolled");

    cluster.kubectl(&["delete", "hs", "node-1"]);
    app.wait_report(&nodes[0], "Ready in a new HostState", |report| report["phase"] == "Ready");
    assert_eq!(hosts(), before, "after a HostState was deleted");

    let crds = ["hostconfigs.hostconfig.dev", "hoststates.hostconfig.dev"];
    cluster.kubectl(&[&["delete", "crd", "--timeout=60s"], &crds[..]].concat());
    cluster.deploy(&["--set=agent.podAnnotations.rolled=once"]);
    app.converge(SPEC);
    assert_eq!(hosts(), before, "after the CRDs were deleted");

    cluster.helm(&["uninstall", "hostconfig", IN_NAMESPACE, "--wait"]);
    let left = ["get", "pods", IN_NAMESPACE, "--field-selector=status.phase=Running"];
    eventually_eq("the operator is gone", "", || cluster.kubectl(&left));
    assert!(cluster.object("hc", &app.name)["metadata"]["deletionTimestamp"].is_null());
    app.delete();
    assert_eq!(hosts(), before, "after the chart was uninstalled");
}

#[test]
fn a_standby_takes_over_from_a_lost_leader_and_a_dead_node_does_not_hang_a_deletion() {
    let cluster = Cluster::get();
    let nodes = cluster.nodes();
    let leader = || cluster.try_leader().unwrap();
    let successor = |old: &str| {
        eventually("another replica leads", || {
            Some(leader()).filter(|new| !new.is_empty() && new != old)
        })
    };
    let app = Config::everywhere(&cluster, "failover");
    let spec = |word: &str| {
        format!("\n  removalPolicy: Revert\n  files: [{{path: /srv/@/a, content: {word}}}]")
    };
    app.converge(&spec("one"));

    let (first, written) = (leader(), writes(&cluster));
    cluster.kubectl(&["delete", "pod", IN_NAMESPACE, &first]);
    let second = successor(&first);
    assert_no_writes_since(&cluster, &written);
    app.converge(&spec("two"));
    eventually_eq("there is a standby again", 2, || cluster.controller_pods().len());

    let home = cluster.try_node_of(&second).unwrap();
    let (dead, alive): (Vec<_>, Vec<_>) = nodes.iter().partition(|node| node.name() == home);
    dead[0].cut();
    successor(&second);
    cluster.wait_node_ready(dead[0], "Unknown");
    app.delete();
    assert!(alive.iter().all(|node| !node.exists(&app.path("a"))));
    assert_eq!(dead[0].read(&app.path("a")), "two");

    dead[0].heal();
    eventually("it reverts once it is back", || !dead[0].exists(&app.path("a")));
}
