//! Nodes that join, go down or are deleted during a rollout.

use hostconfig_e2e::{Cluster, eventually, eventually_eq};
use serde_json::json;

use super::{
    scenario::{apply_all, deployment, is_cordoned, only, report, wait_pods},
    timeline::Timeline,
};
use crate::config::{Config, assert_mentions, condition, items, text};

const TAINT: &str = "hostconfig.dev/not-ready";

#[test]
fn a_tainted_new_node_takes_no_workload_until_its_configs_are_ready() {
    let cluster = Cluster::get();
    let (base, gated) =
        (Config::everywhere(&cluster, "base"), Config::everywhere(&cluster, "gated"));
    let (pool, gate) = (json!({"pool": "new"}), format!("/run/{}", gated.name));
    base.roll_out(json!({
        "nodeSelector": {"matchLabels": pool},
        "files": [{"path": base.file, "content": "on", "disruption": "Drain"}],
    }));
    gated.roll_out(json!({
        "nodeSelector": {"matchLabels": pool},
        "dependsOn": [{"name": base.name}],
        "files": [{"path": gated.file, "content": "on"}],
        "healthChecks": [{"name": "gate", "run": format!("test -e {gate}")}],
    }));
    apply_all(&cluster, &[deployment("early", 1, json!({"nodeSelector": pool}))]);
    let timeline = Timeline::record(&cluster);
    let taint = format!("--register-with-taints={TAINT}:NoSchedule");
    let node = cluster.add_node("joiner", &["--node-labels=pool=new", &taint]);

    eventually("the last config is applied", || node.try_read(&gated.file));
    eventually("only the taint keeps the pod away", || {
        let object = cluster.object("node", node.name());
        let taints: Vec<_> = items(&object["spec"]["taints"]).iter().map(|it| &it["key"]).collect();
        if taints == [TAINT] { Ok(()) } else { Err(object["spec"].to_string()) }
    });
    node.write(&gate, "");
    assert_eq!(wait_pods(&cluster, "early", 1)[0]["spec"]["nodeName"], node.name());

    for moment in timeline.moments() {
        let Some(object) = moment.nodes.get(node.name()) else { continue };
        let tainted = items(&object["spec"]["taints"]).iter().any(|it| it["key"] == TAINT);
        let ready = moment.states.get(node.name()).is_some_and(|state| {
            [&base, &gated].iter().all(|config| report(state, config)["phase"] == "Ready")
        });
        assert!(ready || (tainted && moment.pods_on(node.name()).next().is_none()), "{object}");
    }
}

#[test]
fn deleting_a_node_frees_its_slot_its_drain_and_a_finalizer() {
    let cluster = Cluster::get();
    let node = cluster.add_node("doomed", &[]);
    let (stuck, leaving) =
        (Config::everywhere(&cluster, "stuck"), Config::everywhere(&cluster, "leaving"));
    leaving.roll_out(json!({
        "nodeSelector": only(&node),
        "removalPolicy": "Revert",
        "scripts": [{"name": "setup", "run": "true", "revert": "false"}],
    }));
    leaving.wait_ready();
    leaving.start_deleting();
    node.write("/run/unhealthy", "");
    stuck.roll_out(json!({
        "rollout": {"canary": only(&node)},
        "files": [{"path": stuck.file, "content": "on", "disruption": "Drain"}],
        "healthChecks": [{"name": "sound", "run": "test ! -e /run/unhealthy"}],
    }));
    eventually("the node is drained and changed", || node.try_read(&stuck.file));
    eventually_eq("the revert fails", "ScriptFailed", || {
        leaving.status()["failures"][0]["reason"].clone()
    });
    assert!(is_cordoned(&cluster.object("node", node.name())));
    assert_eq!(stuck.contents(), [""; 3]);

    cluster.remove_node(&node);
    stuck.wait_ready();
    assert_eq!(stuck.contents(), ["on"; 3]);
    for (kind, name) in [("hostconfig", leaving.name.as_str()), ("hoststate", node.name())] {
        eventually_eq(&format!("the {kind} is gone"), "", || {
            cluster.kubectl(&["get", kind, name, "--ignore-not-found"])
        });
    }
}

#[test]
fn a_node_that_dies_in_mid_rollout_keeps_its_slot_and_one_that_was_cut_off_is_skipped() {
    let cluster = Cluster::get();
    let config = Config::everywhere(&cluster, "outage");
    // The leader's node stays up, to spare the wait for its Lease.
    let leaders_node = cluster.try_node_of(&cluster.try_leader().unwrap()).unwrap();
    let mut nodes = cluster.nodes();
    nodes.sort_by_key(|node| node.name() == leaders_node);
    let [dying, cut, healthy] = nodes;

    // A boot empties /run.
    let busy = format!("/run/{}", config.name);
    dying.write(&busy, "");
    let spec = |deadline: &str| {
        json!({
            "rollout": {"canary": only(&dying), "progressDeadline": deadline},
            "files": [{"path": config.file, "content": "on"}],
            "healthChecks": [{"name": "idle", "run": format!("test ! -e {busy}")}],
        })
    };
    config.roll_out(spec("30m"));
    eventually("the first node is at work", || dying.try_read(&config.file));
    dying.power_off();
    cut.cut();
    assert_mentions(
        config.wait_ready_reason("NodeDown"),
        &[dying.name(), "rollout.maxUnavailable"],
    );
    cluster.wait_node_ready(&cut, "Unknown");

    config.roll_out(spec("5s"));
    assert_mentions(config.wait_ready_reason("RolloutHalted"), &[dying.name(), "progressDeadline"]);
    assert!(!healthy.exists(&config.file));

    dying.power_on();
    config.wait_ready();
    let object = cluster.object("hostconfig", &config.name);
    assert_mentions(text(&condition(&object, "Ready")["message"]), &["skipped 1 node"]);
    assert_eq!(object["status"]["nodes"]["unreachable"], 1);
    assert!(healthy.exists(&config.file) && !cut.exists(&config.file));

    cut.heal();
    eventually_eq("the last node catches up", "3/3", || config.status()["summary"].take());
    assert_eq!(config.contents(), ["on"; 3]);
}
