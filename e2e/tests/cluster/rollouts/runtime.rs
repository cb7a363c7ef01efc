//! Changes that take the node itself down, and that are not rolled back.

use hostconfig_e2e::{Cluster, eventually_eq};
use serde_json::{Value, json};

use super::scenario::{not_the_leaders, only};
use crate::{
    config::{Config, assert_mentions, text},
    node_files::{CONTAINERD, KUBELET, Kept, ONLY_RUNSC},
    plugin::plugin,
};

#[track_caller]
fn assert_told_to_correct(config: &Config<'_>) {
    let status = config.status();
    let change = format!("config {config} (revision {})", text(&status["updateRevision"]));
    assert_mentions(text(&status["failures"][0]["message"]), &[&change, "correct that change"]);
    let page = plugin(&["status"]).expect_success();
    assert_mentions(
        &page,
        &[&format!("Next: correct the change that came just before, to {change}")],
    );
    assert!(!page.contains("delete the Node"), "{page}");
}

#[test]
fn an_edit_that_breaks_the_runtimes_cri_stops_at_one_node_and_deleting_it_heals_that() {
    let cluster = Cluster::get();
    let config = Config::everywhere(&cluster, "runsc");
    let kept = Kept::new(&cluster, CONTAINERD, "containerd");
    config.roll_out(json!({
        "removalPolicy": "Revert",
        "rollout": {"maxUnavailable": 1, "onFailure": "Halt"},
        "fileEdits": [{
            "name": "runsc",
            "path": CONTAINERD,
            "merge": {"format": "TOML", "content": ONLY_RUNSC},
            "validate": "containerd --config \"$1\" config dump >/dev/null",
        }],
    }));
    config.wait_ready_reason("RolloutHalted");
    // Any node may go first: one whose kubelet has just restarted is passed over.
    let changed = kept.changed();
    let edited = cluster.nodes().into_iter().zip(changed).filter(|(_, changed)| *changed);
    let [(node, _)] = &edited.collect::<Vec<_>>()[..] else { panic!("edited: {changed:?}") };
    config.wait_halted(node, "node", "NodeUnhealthy");
    assert_eq!(config.status()["currentRevision"], Value::Null);
    assert_told_to_correct(&config);

    config.delete();
    eventually_eq("the edit is reverted", [false; 3], || kept.changed());
    node.sh("ctr plugins ls | grep -E 'grpc.v1 +cri .* ok'");
    cluster.wait_node_ready(node, "True");
}

#[test]
fn a_bad_kubelet_setting_is_named_as_the_cause_and_correcting_it_heals_the_node() {
    let cluster = Cluster::get();
    let node = not_the_leaders(&cluster);
    let config = Config::everywhere(&cluster, "max-pods");
    let kept = Kept::new(&cluster, KUBELET, "kubelet");
    let spec = |value: &str| {
        let merge = json!({"format": "YAML", "content": format!("maxPods: {value}")});
        json!({
            "nodeSelector": only(&node),
            "removalPolicy": "Revert",
            "rollout": {"onFailure": "Halt"},
            "fileEdits": [{"name": "pods", "path": KUBELET, "merge": merge}],
        })
    };
    config.roll_out(spec("lots"));
    cluster.wait_node_ready(&node, "Unknown");
    config.wait_ready_reason("RolloutHalted");
    assert_told_to_correct(&config);

    config.roll_out(spec("99"));
    config.wait_ready_on(1);
    eventually_eq("kubelet has the setting", "99", || {
        cluster.object("node", node.name())["status"]["capacity"]["pods"].take()
    });
    config.delete();
    assert_eq!(kept.changed(), [false; 3]);
}

#[test]
fn a_node_that_goes_down_after_its_config_was_ready_is_failed_and_takes_the_revert_at_once() {
    let cluster = Cluster::get();
    let node = not_the_leaders(&cluster);
    let config = Config::everywhere(&cluster, "delayed");
    let kept = Kept::new(&cluster, KUBELET, "kubelet");
    // The harm shows only when something else restarts kubelet.
    let merge = json!({"format": "YAML", "content": "maxPods: lots"});
    config.roll_out(json!({
        "removalPolicy": "Revert",
        "rollout": {"maxUnavailable": 3, "onFailure": "Halt"},
        "fileEdits": [{"name": "pods", "path": KUBELET, "merge": merge}],
        "services": [{"name": "kubelet", "restartOn": []}],
    }));
    config.wait_ready_on(3);
    assert!(config.status()["currentRevision"].is_string());
    node.sh("systemctl restart kubelet");
    assert_mentions(config.wait_ready_reason("RolloutHalted"), &[node.name()]);
    let status = config.status();
    assert_eq!([&status["nodes"]["failed"], &status["nodes"]["unreachable"]], [1, 0], "{status:#}");
    assert_eq!(status["currentRevision"], Value::Null);
    assert_told_to_correct(&config);

    // systemd keeps restarting kubelet, which then reads the reverted file.
    config.delete();
    eventually_eq("the edit is reverted", [false; 3], || kept.changed());
    cluster.wait_node_ready(&node, "True");
}
