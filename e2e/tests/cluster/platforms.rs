//! Clusters that differ from the lab's as people's do, and what `doctor` says of them.

use std::fs;

use hostconfig_e2e::{Cluster, eventually, eventually_eq, objects, render_chart, repo_path};
use serde_json::{Value, json};

use crate::{
    config::*,
    plugin::{plugin, plugin_json},
    rollouts::scenario::{apply_all, deployment, name, only, wait_pods},
};

/// The cluster autoscaler ignores a taint with this prefix (its FAQ, on startup taints).
const TAINT: &str = "startup-taint.cluster-autoscaler.kubernetes.io/hostconfig";

#[track_caller]
fn wait_doctor(arguments: &[&str], code: i32, check: &str, words: &[&str]) {
    eventually(&format!("doctor exits {code} for {check}"), || {
        let (exit, said) = plugin_json(&[&["doctor"], arguments].concat());
        let finding = find(&said["install"], "check", check);
        let is_named = words.iter().all(|word| text(&finding["message"]).contains(word));
        let agrees = (finding["level"] == "Ok") == (code == 0) && said["healthy"] == (code == 0);
        if exit == code && is_named && agrees { Ok(()) } else { Err(said) }
    });
}

/// GKE limits the critical priority classes as the lab's API server limits `lab-limited`
/// (Kubernetes docs, "Limit Priority Class consumption by default").
#[test]
fn a_node_like_kinds_joins_a_cluster_like_gkes_and_doctor_names_what_is_then_broken() {
    let cluster = Cluster::get();
    cluster.apply("---\n{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: lab-limited}, value: 1000}");
    cluster.deploy(&[
        "--set=agent.priorityClassName=lab-limited",
        &format!("--set=startupTaint={TAINT}"),
    ]);

    let example = fs::read_to_string(repo_path("examples/haproxy.yaml")).unwrap();
    cluster.apply(&example.replace("allNodes: true", "nodeSelector: {matchLabels: {like: kind}}"));
    let app = Config::labelled(&cluster, "script", "like", "kind");
    app.apply("\n  scripts: [{name: a, run: echo >>/srv/ran}]");
    let taints = format!("--register-with-taints={TAINT}:NoSchedule,other:PreferNoSchedule");
    let node = cluster.add_node("kind", &["--no-dbus", "--node-labels=like=kind", &taints]);
    eventually_eq(
        "only our taint is lifted",
        json!([{"key": "other", "effect": "PreferNoSchedule"}]),
        || cluster.object("node", "kind")["spec"]["taints"].take(),
    );
    let answer = || node.try_sh("curl --silent localhost:8080").stdout;
    assert_eq!((answer().as_str(), node.read("/srv/ran").as_str()), ("hello from kind\n", "\n"));
    node.sh("systemctl stop haproxy");
    eventually_eq("the service is repaired", "hello from kind\n", answer);

    wait_doctor(&[], 0, "Quota", &[]);
    let (_, said) = plugin_json(&["doctor"]);
    let platform =
        |node: &str, field: &str| find(&said["nodes"], "name", node)["platform"][field].clone();
    assert_eq!(
        [platform("kind", "systemd"), platform("node-1", "systemd")],
        ["PrivateSocket", "DBus"]
    );
    assert_eq!([platform("kind", "os"), platform("kind", "packageManager")], ["debian 12", "apt"]);
    assert_mentions(
        plugin(&["doctor"]),
        &["node-1, node-2, node-3", "PrivateSocket", "All is well"],
    );

    let namespace = |label: &str| cluster.kubectl(&["label", "namespace", "hostconfig", label]);
    namespace("pod-security.kubernetes.io/enforce=baseline");
    let refused = plugin(&["doctor"]);
    namespace("pod-security.kubernetes.io/enforce-");
    assert_eq!(refused.code, Some(1));
    assert_mentions(refused, &["✗ PodSecurity", "enforce=privileged"]);

    cluster.kubectl(&["delete", "quota", "hostconfig", IN_NAMESPACE]);
    cluster.kubectl(&["delete", "rolebinding", "hostconfig-agent", "--namespace=kube-node-lease"]);
    wait_doctor(&[], 1, "Quota", &["insufficient quota", "quota.enabled"]);
    wait_doctor(&[], 1, "RBAC", &["hostconfig-agent may not get leases"]);
    wait_doctor(&["--namespace=default"], 1, "Operator", &["--namespace"]);
    cluster.remove_node(&node);
}

#[test]
fn a_drain_ends_though_pods_come_back_and_plan_foretells_what_would_block_it() {
    let cluster = Cluster::get();
    let node = cluster.node(1);
    let here = &only(&node)["matchLabels"];
    let apps = [
        ("tolerant", json!({"nodeSelector": here, "tolerations": [{"operator": "Exists"}]})),
        ("pinned", json!({"nodeName": node.name()})),
        ("cache", json!({"nodeSelector": here, "volumes": [{"name": "a", "emptyDir": {}}]})),
    ];
    apply_all(&cluster, &apps.clone().map(|(app, pod)| deployment(app, 1, pod)));
    let [tolerant, pinned, cache] = apps.map(|(app, _)| wait_pods(&cluster, app, 1).remove(0));
    let is_pinned = |pod: &Value| {
        let fields = ["get", "pod", name(pod), "--show-managed-fields", "--output=json"];
        cluster.kubectl(&fields).contains("f:nodeName")
    };
    assert_eq!([&tolerant, &pinned].map(is_pinned), [false, true], "the scheduler leaves no trace");

    let app = Config::on(&cluster, "drain", &node);
    let manifest = app.manifest("\n  files: [{path: /srv/@/a, content: a, disruption: Drain}]");
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, &manifest).unwrap();
    let blocker = [&format!("pod default/{}", name(&cache)), "drain.deleteEmptyDirData=true"];
    let plan = plugin(&["plan", "-f", file.path().to_str().unwrap()]);
    assert_eq!(plan.code, Some(2));
    assert_mentions(&plan, &["the drain of node-1 would stall", blocker[0], blocker[1]]);
    assert_mentions(cluster.helm(&["get", "notes", "hostconfig", IN_NAMESPACE]), &blocker[1..]);

    cluster.apply(&manifest);
    assert_mentions(app.wait_ready_reason("DrainBlocked"), &blocker);
    cluster.kubectl(&["delete", "deployment", "cache"]);
    app.wait_ready();
    assert_eq!(node.read(&app.path("a")), "a");
    for (app, old) in [("tolerant", &tolerant), ("pinned", &pinned)] {
        assert_ne!(name(&wait_pods(&cluster, app, 1)[0]), name(old), "it was evicted");
    }
}

#[test]
fn fargate_nodes_get_no_agent_and_hold_up_no_config() {
    let cluster = Cluster::get();
    let node =
        cluster.add_node("fargate", &["--node-labels=eks.amazonaws.com/compute-type=fargate"]);
    let app = Config::everywhere(&cluster, "fargate");
    app.apply("\n  files: [{path: /srv/@/a, content: a}]");
    app.wait_ready();
    assert_eq!(cluster.object("hc", &app.name)["status"]["nodes"]["selected"], 3);
    let agents = cluster.list(&["daemonsets", IN_NAMESPACE]).remove(0);
    assert_eq!(agents["status"]["desiredNumberScheduled"], 3);
    assert_mentions(plugin(&["doctor"]), &["Fargate runs no DaemonSet", "All is well"]);
    cluster.remove_node(&node);
}

/// Argo CD reports a difference for each default that the API server fills into such a policy.
#[test]
fn the_api_server_adds_nothing_to_the_admission_policy_and_gives_the_lease_its_own_lane() {
    let cluster = Cluster::get();
    let kind = "ValidatingAdmissionPolicy";
    let rendered = objects(&render_chart(&["--set=crds.install=false"]).expect_success());
    let policy = rendered.iter().find(|it| it["kind"] == kind).unwrap();
    assert_eq!(cluster.object(kind, "hostconfig-agent")["spec"], policy["spec"]);

    let lane = cluster.object("prioritylevelconfiguration", "leader-election");
    let as_controller = "--as=system:serviceaccount:hostconfig:hostconfig-controller";
    let lease = ["get", "lease/hostconfig-controller", IN_NAMESPACE, as_controller, "--v=8"];
    assert_mentions(cluster.try_kubectl(&lease).stderr, &[&text(&lane["metadata"]["uid"])]);
}
