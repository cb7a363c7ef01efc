//! Gates, zones, and pods that are waited for.

use std::time::Duration;

use hostconfig_e2e::{Cluster, consistently};
use serde_json::json;

use super::{
    scenario::{apply_all, deployment, is_cordoned, name, wait_pods},
    timeline::Timeline,
};
use crate::config::{Config, QUIET, assert_mentions, text};

#[test]
fn a_rollout_waits_for_its_gate_and_a_training_job_and_goes_zone_by_zone() {
    let cluster = Cluster::get();
    let rules = r#"--set-json=gates.rules=[{"apiGroups": [""], "resources": ["configmaps"]}]"#;
    cluster.deploy(&[
        rules,
        "--set=drain.maxConcurrent=3,drain.timeout=6s,drain.waitForPods={app=train}",
    ]);
    let config = Config::everywhere(&cluster, "paced");
    cluster.kubectl(&["label", "node", "node-2", "zone=b"]);
    cluster.kubectl(&["label", "node", "node-3", "zone=a"]);
    let on_first = || json!({"nodeSelector": {"zone": "a"}});
    apply_all(&cluster, &[deployment("train", 1, on_first()), deployment("beside", 1, on_first())]);
    let pods = || ["train", "beside"].map(|app| name(&wait_pods(&cluster, app, 1)[0]).to_owned());
    let before = pods();
    let timeline = Timeline::record(&cluster);

    let gate = |api_version: &str, kind: &str| {
        let expr = "object.data.health == 'OK'";
        json!([{"name": "ceph", "apiVersion": api_version, "kind": kind, "namespace": "hostconfig", "objectName": config.name, "expr": expr}])
    };
    let is_closed = |words: &str| {
        let status = config
            .wait_status(words, |status| text(&status["waits"][0]["message"]).contains(words));
        assert_eq!(status["waits"][0]["reason"], "WaitingForGate");
        assert_mentions(text(&status["conditions"][0]["message"]), &["gate ceph is closed", words]);
    };
    config.roll_out(json!({
        "rollout": {"maxUnavailable": 3, "topologyKey": "zone", "gates": gate("apps/v1", "StatefulSet")},
        "files": [{"path": config.file, "content": "on", "disruption": "Drain"}],
    }));
    is_closed("allow that in the chart's gates.rules");
    config.patch(json!({"rollout": {"gates": gate("v1", "Configmap")}}));
    is_closed("correct its apiVersion and kind");
    config.patch(json!({"rollout": {"gates": gate("v1", "ConfigMap")}}));
    is_closed("no ConfigMap matches");
    config.source("ConfigMap", json!({"data": {"health": "WARN"}}));
    is_closed("is false of ConfigMap hostconfig/");
    assert_eq!(config.status()["nodes"]["updated"], 0);

    config.source("ConfigMap", json!({"data": {"health": "OK"}}));
    assert_mentions(config.wait_ready_reason("WaitingForPods"), &["node-3", &before[0]]);
    consistently(Duration::from_secs(7), "it stays cordoned past the timeout", || {
        is_cordoned(&cluster.object("node", "node-3"))
    });
    assert_eq!(pods(), before);

    config.source("ConfigMap", json!({"data": {}}));
    cluster.kubectl(&["delete", "deployment", "train"]);
    is_closed("No such key");
    consistently(QUIET, "the next node waits", || config.contents() == ["", "", "on"]);
    config.source("ConfigMap", json!({"data": {"health": "OK"}}));
    config.wait_ready();
    assert_eq!(timeline.cordons(), ["node-3", "node-2", "node-1"]);
}
