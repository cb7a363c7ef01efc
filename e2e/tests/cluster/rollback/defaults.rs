//! Bad commits with no `rollout`, `removalPolicy` or health check. Each stops at one node, which comes back by itself.

use std::time::Duration;

use hostconfig_e2e::{
    Cluster, GUARD_TRACES, Host, consistently, eventually, eventually_eq, eventually_within, lab,
};
use serde_json::{Value, json};

use crate::{
    config::{Config, assert_mentions, find, items},
    node_files::{CONTAINERD, KUBELET, Kept},
    plugin::plugin,
    rollouts::scenario::only,
};

const PATIENCE: Duration = Duration::from_secs(150);

fn marked(config: &Config<'_>, mark: &str, resources: &Value) -> Value {
    let mut spec = resources.clone();
    let file = json!({"path": config.file, "content": mark});
    spec["files"] = json!([&[file][..], items(&resources["files"])].concat());
    spec
}

fn start<'a>(cluster: &'a Cluster, prefix: &str, good: impl Fn(&str) -> Value) -> Config<'a> {
    let config = Config::everywhere(cluster, prefix);
    config.roll_out(marked(&config, "good", &good(&config.name)));
    config.wait_ready_on(3);
    config
}

/// Returns the node that has met the bad commit, and the cause of its rollback.
#[track_caller]
fn comes_back_from(cluster: &Cluster, config: &Config<'_>, bad: &Value) -> (Host, Value) {
    let stamps = || cluster.nodes().map(|it| it.stat(&config.file, "%i %z"));
    let before = stamps();
    config.roll_out(marked(config, "bad", bad));
    let (node, report) = eventually_within(PATIENCE, "a node is rolled back, and healthy", || {
        let latest = config.status()["updateRevision"].take();
        let reports = cluster.nodes().map(|node| (config.report(&node), node));
        let seen = json!(reports.each_ref().map(|it| &it.0));
        let found = reports.into_iter().find(|(report, _)| {
            report["revision"] == latest
                && find(&report["conditions"], "type", "Healthy")["status"] == "True"
        });
        found.map(|(report, node)| (node, report)).ok_or(seen)
    });
    config.wait_reason("Stalled", "RolloutHalted");
    let touched = stamps().iter().zip(&before).filter(|(now, before)| now != before).count();
    assert_eq!((config.contents(), touched), (["good"; 3].map(str::to_owned), 1));
    assert_eq!(node.sh(GUARD_TRACES), "");
    cluster.wait_node_ready(&node, "True");
    (node, report["resources"][0].clone())
}

fn merge(path: &str, format: &str, content: &str) -> Value {
    json!({"fileEdits": [{"name": "edit", "path": path, "merge": {"format": format, "content": content}}]})
}

#[test]
fn a_kubelet_config_that_will_not_parse_with_and_without_restart_on() {
    let cluster = Cluster::get();
    let kept = Kept::new(&cluster, KUBELET, "kubelet");
    let config = start(&cluster, "kubelet", |_| json!({}));
    let mut bad = merge(KUBELET, "YAML", "maxPods: lots");
    for services in [json!([]), json!([{"name": "kubelet", "restartOn": [{"fileEdit": "edit"}]}])] {
        bad["services"] = services;
        let (node, cause) = comes_back_from(&cluster, &config, &bad);
        assert_mentions(&cause["output"], &["maxPods"]);
        assert_eq!(kept.changed(), [false; 3]);
        assert_eq!(node.unit_property("kubelet", "ActiveState"), "active");
        config.roll_out(marked(&config, "good", &json!({})));
        config.wait_ready_on(3);
    }
}

#[test]
fn a_broken_containerd_config() {
    let cluster = Cluster::get();
    let kept = Kept::new(&cluster, CONTAINERD, "containerd");
    let config = start(&cluster, "containerd", |_| json!({}));
    let (node, cause) =
        comes_back_from(&cluster, &config, &merge(CONTAINERD, "TOML", r#"oom_score = "low""#));
    assert_mentions(&cause["message"], &["containerd.service"]);
    assert_eq!(kept.changed(), [false; 3]);
    node.sh("ctr plugins ls | grep -E 'grpc.v1 +cri .* ok'");

    let typo = r#"plugins."io.containerd.grpc.v1.cri".sandbox_image = "lab.invalid/typo:1""#;
    let (_, cause) = comes_back_from(&cluster, &config, &merge(CONTAINERD, "TOML", typo));
    assert_mentions(&cause["message"], &["can't start a pod", "typo"]);
    assert_eq!(kept.changed(), [false; 3]);
}

#[test]
fn a_firewall_that_drops_everything_and_one_that_blocks_only_kubelets_port() {
    let cluster = Cluster::get();
    let config = start(&cluster, "firewall", |_| json!({}));
    let rules = || cluster.nodes().map(|node| node.sh("iptables --list-rules INPUT"));
    let before = rules();
    // No script has a `revert`, and the open connections of the second firewall go on working.
    for (run, words) in [
        ("iptables --policy INPUT DROP", "a new connection to the API server failed"),
        (
            "iptables --append INPUT --protocol tcp --syn --dport 10250 --jump DROP",
            "kubelet's port",
        ),
    ] {
        let bad = json!({"scripts": [{"name": "firewall", "run": run}]});
        let (node, cause) = comes_back_from(&cluster, &config, &bad);
        assert_mentions(&cause["message"], &["not healthy again within 1m", words]);
        assert_eq!(rules(), before);
        assert_mentions(cluster.agent_logs(&node), &["starting"]);
        config.roll_out(marked(&config, "good", &json!({})));
        config.wait_ready_on(3);
    }
}

#[test]
fn a_firewall_that_tracks_connections_does_not_hide_the_next_revision() {
    let cluster = Cluster::get();
    // A new node has tracked no connection so far.
    let node = cluster.fresh_node(3);
    let config = Config::on(&cluster, "stateful", &node);
    let run = "iptables --append INPUT --match conntrack --ctstate ESTABLISHED --jump ACCEPT
        iptables --append INPUT --protocol tcp --source 10.96.0.1 --jump DROP";
    let script = json!({"name": "firewall", "run": run, "revert": "iptables --flush INPUT"});
    let spec = json!({"nodeSelector": only(&node), "scripts": [script]});
    config.roll_out(marked(&config, "first", &spec));
    config.wait_ready_on(1);
    config.roll_out(marked(&config, "second", &spec));
    // A dead watch is renewed after a minute at the earliest.
    eventually_within(Duration::from_secs(20), "the node has the next revision", || {
        node.read(&config.file) == "second"
    });
    config.roll_out(json!({"nodeSelector": only(&node)}));
    config.wait_ready_on(1);
}

#[test]
fn a_static_pod_that_crashes_and_a_manifest_that_kubelet_refuses() {
    let cluster = Cluster::get();
    let _kept = Kept::new(&cluster, KUBELET, "kubelet");
    let pod = |name: &str, container: &str| {
        let content = format!(
            "apiVersion: v1\nkind: Pod\nmetadata: {{name: {name}, namespace: kube-system}}\n\
             spec: {{hostNetwork: true, terminationGracePeriodSeconds: 1, containers: \
             [{{name: c, image: 'lab.invalid/busybox:1', {container}}}]}}\n"
        );
        let mut spec = merge(KUBELET, "YAML", &format!("staticPodPath: /etc/{name}"));
        spec["files"] = json!([{"path": format!("/etc/{name}/pod.yaml"), "content": content}]);
        spec
    };
    let good = "command: [sleep, '9999']";
    let config = start(&cluster, "pod", |name| pod(name, good));
    for (container, field, words) in [
        ("command: [sh, -c, 'echo unknown flag; exit 1']", "output", "unknown flag"),
        ("command: 7", "message", "kubelet doesn't run the static pod"),
    ] {
        let (node, cause) = comes_back_from(&cluster, &config, &pod(&config.name, container));
        assert_eq!(cause["reason"], "StaticPodFailed");
        assert_mentions(&cause[field], &[words]);
        assert_eq!(node.sh("pgrep --count --full '^sleep 9999'"), "1");
        config.roll_out(marked(&config, "good", &pod(&config.name, good)));
        config.wait_ready_on(3);
    }
    config.roll_out(json!({}));
    config.wait_ready_on(3);
}

#[test]
fn a_file_that_kills_another_configs_service() {
    let cluster = Cluster::get();
    let app = start(&cluster, "app", |name| {
        let run = format!(
            "while test ! -e /etc/{name}.poison; do sleep 0.05; done; echo poisoned; exit 1"
        );
        let unit = format!("[Service]\nExecStart=/bin/sh -c '{run}'\n");
        json!({"removalPolicy": "Revert", "services": [{"name": name, "state": "Running", "unit": unit}]})
    });
    let config = start(&cluster, "killer", |_| json!({}));
    let poison = json!({"files": [{"path": format!("/etc/{app}.poison"), "content": ""}]});
    let (node, cause) = comes_back_from(&cluster, &config, &poison);
    assert_mentions(&cause, &[&format!("belongs to the config {app}"), "poisoned"]);
    assert_eq!(node.unit_property(&app.name, "ActiveState"), "active");
    app.wait_ready_on(3);
    app.delete();
}

#[test]
fn a_service_that_crashes_every_five_seconds() {
    let cluster = Cluster::get();
    let service = |name: &str, run: &str| {
        let unit = format!("[Service]\nExecStart=/bin/sh -c '{run}'\nRestart=always\n");
        json!({"services": [{"name": name, "state": "Running", "unit": unit}]})
    };
    let (crash, idle) = ("sleep 5; echo no backend >&2; exit 1", "exec sleep infinity");
    let config = start(&cluster, "crash", |_| json!({}));
    let name = &config.name;
    for state_after in ["inactive", "active"] {
        let (node, cause) = comes_back_from(&cluster, &config, &service(name, crash));
        assert_eq!(cause["reason"], "UnitFailed");
        assert_mentions(&cause["output"], &["no backend"]);
        assert_eq!(node.unit_property(name, "ActiveState"), state_after);
        config.roll_out(marked(&config, "good", &service(name, idle)));
        config.wait_ready_on(3);
    }
    config.roll_out(json!({}));
    config.wait_ready_on(3);
}

#[test]
fn a_service_that_a_repair_is_restarting_when_the_bad_commit_comes() {
    let cluster = Cluster::get();
    let node = cluster.node(1);
    let config = Config::on(&cluster, "restarting", &node);
    let (name, file) = (&config.name, &config.file);
    let unit = format!(
        "[Service]\nExecStart=/bin/sh -c 'grep -x good {file} && exec sleep infinity'\nTimeoutStopSec=60\n\
         ExecStop=/bin/sh -c 'while grep -x good {file} && test -e {file}.hold; do sleep 0.1; done'\n"
    );
    let service =
        json!({"name": name, "state": "Running", "unit": unit, "restartOn": [{"file": file}]});
    let spec = json!({"nodeSelector": only(&node), "services": [service]});
    config.roll_out(marked(&config, "good", &spec));
    config.wait_ready_on(1);
    node.sh(&format!("touch {file}.hold; rm {file}"));
    eventually_eq("the restart hangs", "deactivating", || node.unit_property(name, "ActiveState"));
    config.roll_out(marked(&config, "bad", &spec));
    eventually("the node is rolled back", || {
        find(&config.report(&node)["conditions"], "type", "Ready")["reason"] == "RolledBack"
    });
    node.sh(&format!("rm {file}.hold; systemctl is-active {name}"));
    config.roll_out(json!({"nodeSelector": only(&node)}));
    config.wait_ready_on(1);
}

#[test]
fn a_missing_package_is_retried_and_a_node_with_no_kubelet_takes_its_fix() {
    let cluster = Cluster::get();
    let node = cluster.node(3);
    let config = Config::on(&cluster, "missing", &node);
    let selector = only(&node);
    let spec = json!({"nodeSelector": selector, "packages": [{"name": config.name}]});
    config.roll_out(marked(&config, "new", &spec));
    config.wait_halted(&node, &format!("package:{config}"), "PackageNotFound");
    eventually_eq("the guard is off between tries", "", || node.sh(GUARD_TRACES));
    consistently(Duration::from_secs(65), "the file stays", || node.exists(&config.file));
    node.package(&[&config.name, "1.0-1"]);
    plugin(&["retry", &config.name]).expect_success();
    config.wait_ready_on(1);

    let kept = Kept::new(&cluster, KUBELET, "kubelet");
    node.sh(&format!("echo 'maxPods: lots' >>{KUBELET}; systemctl restart kubelet"));
    let mut fix = merge(KUBELET, "YAML", "maxPods: 110");
    fix["nodeSelector"] = selector;
    config.roll_out(fix);
    config.wait_ready_on(1);
    assert_eq!(node.unit_property("kubelet", "ActiveState"), "active");
    drop(kept);
}

#[test]
fn a_good_change_that_meets_an_outage_of_the_api_server_ends_up_applied() {
    let cluster = Cluster::get();
    let config = start(&cluster, "outage", |_| json!({}));
    let gate = format!("/run/{config}.open");
    let run = format!("until test -e {gate}; do sleep 0.1; done");
    let scripts = json!({"scripts": [{"name": "gate", "run": run, "revert": "true"}]});
    config.roll_out(marked(&config, "new", &scripts));
    let node = eventually("a node has begun", || {
        cluster.nodes().into_iter().find(|node| node.read(&config.file) == "new")
    });
    lab(&["stop", "api"]);
    cluster.nodes().iter().for_each(|node| node.write(&gate, ""));
    let back = std::panic::catch_unwind(|| {
        eventually_within(PATIENCE, "the node goes back", || node.read(&config.file) == "good")
    });
    lab(&["start", "api"]);
    back.unwrap();
    eventually_within(PATIENCE, "every node has the change", || config.contents() == ["new"; 3]);
    config.wait_ready_on(3);
}
