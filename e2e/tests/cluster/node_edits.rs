//! Edits of what a node itself runs on.

use std::fs;

use hostconfig_e2e::{Cluster, Host, eventually, eventually_eq, repo_path, unique};
use serde_json::{Value, json};

use crate::{
    config::*,
    node_files::{CONTAINERD, KUBELET, Kept},
};

fn assert_a_pod_starts(cluster: &Cluster, node: &Host) {
    let name = unique("pod");
    let spec = json!({"spec": {"nodeName": node.name(), "terminationGracePeriodSeconds": 0}});
    let overrides = format!("--overrides={spec}");
    cluster.kubectl(&["run", &name, "--image=lab.invalid/busybox:1", &overrides]);
    cluster.kubectl(&["wait", "--for=condition=Ready", "--timeout=90s", "pod", &name]);
}

#[test]
fn two_configs_merge_into_containerds_file_and_reverting_one_removes_only_its_keys() {
    let cluster = Cluster::get();
    let node = cluster.node(2);
    let original = Kept::new(&cluster, CONTAINERD, "containerd");
    let merging = |keys: &str| {
        let content = format!("[plugins.\"io.containerd.grpc.v1.cri\"]\n{keys}");
        format!(
            "
            removalPolicy: Revert
            fileEdits: [{{name: cri, path: {CONTAINERD}, merge: {{format: TOML, content: {content:?}}}}}]"
        )
    };
    // The CRI plugin logs its settings as it starts, so this is what the running daemon has.
    let assert_running_with = |settings: &[&str]| {
        let log =
            "journalctl --all --output=cat _PID=$(systemctl show --value -p MainPID containerd)";
        let started = format!("{log} | grep 'Start cri plugin with config'");
        assert_mentions(eventually("CRI starts", || node.try_sh(&started).result()), settings);
    };
    let [logs, mirror] = ["logs", "mirror"].map(|prefix| Config::on(&cluster, prefix, &node));
    logs.apply(&merging("max_container_log_line_size = 4321"));
    mirror
        .converge(&merging("max_concurrent_downloads = 7\nregistry.config_path = '/etc/hosts.d'"));
    logs.wait_ready();
    let (ours, theirs) = ("MaxContainerLogLineSize:4321", "ConfigPath:/etc/hosts.d");
    assert_running_with(&[ours, "MaxConcurrentDownloads:7", theirs]);
    assert_a_pod_starts(&cluster, &node);

    mirror.delete();
    let line = "max_container_log_line_size = 4321\n";
    assert_eq!(node.read(CONTAINERD).split(line).collect::<Vec<_>>().len(), 2);
    assert_eq!(node.read(CONTAINERD).replace(line, ""), original.content);
    assert_running_with(&[ours, "MaxConcurrentDownloads:3", "ConfigPath: "]);
    let pid = node.unit_property("containerd", "MainPID");
    assert_a_pod_starts(&cluster, &node);
    logs.wait_ready();
    assert_eq!(node.unit_property("containerd", "MainPID"), pid);

    logs.delete();
    assert_eq!(node.read(CONTAINERD), original.content);
}

#[test]
fn the_kubelet_example_shows_in_configz() {
    let cluster = Cluster::get();
    let node = cluster.node(2);
    let original = Kept::new(&cluster, KUBELET, "kubelet");
    let pulls = || {
        let configz = cluster.try_kubectl(&["get", "--raw=/api/v1/nodes/node-2/proxy/configz"]);
        let config: Value = serde_json::from_str(&configz.stdout).unwrap_or_default();
        let config = &config["kubeletconfig"];
        json!([config["serializeImagePulls"], config["maxParallelImagePulls"]])
    };
    let before = pulls();
    assert_eq!(before[0], true);
    let manifest = fs::read_to_string(repo_path("examples/kubelet.yaml"))
        .expect("the example exists")
        .replace("/var/lib/kubelet/config.yaml", KUBELET)
        .replace("allNodes: true", "nodeSelector: {matchLabels: {kubernetes.io/hostname: node-2}}");
    cluster.apply(&manifest);
    cluster.wait_ready("kubelet");
    eventually_eq("configz has the settings", json!([false, 5]), pulls);
    assert!(node.read(KUBELET).starts_with(&original.content), "comments and order are kept");
    let again = node.try_apply(&["--audit"], &manifest);
    assert_eq!(again.code, Some(0), "{again}");

    let (without_edit, _) = manifest.split_once("  fileEdits:").expect("the edit comes last");
    cluster.apply(without_edit);
    eventually_eq("configz is as before", before, pulls);
    assert_eq!(node.read(KUBELET), original.content);
    cluster.wait_ready("kubelet");
    cluster.kubectl(&["delete", "hc", "kubelet", "--timeout=90s"]);
}
