//! One bad commit costs one node, and the next commit heals it.

use hostconfig_e2e::{Cluster, Host, eventually_eq};
use serde_json::json;

use super::{
    scenario::{is_cordoned, only, report},
    timeline::{Timeline, changes},
};
use crate::{
    config::{Config, assert_mentions, text},
    plugin::plugin,
};

#[test]
fn a_broken_service_costs_one_node_and_the_old_spec_heals_it() {
    const GOOD: &str = "exec sleep infinity";
    const BAD: &str = "exit 3";
    let cluster = Cluster::get();
    let config = Config::everywhere(&cluster, "service");
    let (unit, label) = (config.name.as_str(), "example.com/serving");
    let spec = |program: &str| {
        json!({
            "readyLabel": label,
            "rollout": {"maxUnavailable": "100%", "onFailure": "Halt"},
            "files": [
                {"path": config.file, "content": program},
                {
                    "path": format!("/run/systemd/system/{unit}.service"),
                    "content": format!("[Service]\nExecStart=/bin/sh {}\n", config.file),
                },
            ],
            "services": [{"name": unit, "state": "Running", "restartOn": [{"file": config.file}]}],
        })
    };
    let labelled = || {
        let selector = format!("--selector={label}=true");
        cluster.kubectl(&["get", "nodes", &selector, "--output=jsonpath={.items[*].metadata.name}"])
    };
    let pids = || cluster.nodes().map(|node| node.unit_property(unit, "MainPID"));
    config.roll_out(spec(GOOD));
    config.wait_ready();
    eventually_eq("every node has the label", "node-1 node-2 node-3", labelled);
    let before = pids();

    config.roll_out(spec(BAD));
    config.wait_halted(&cluster.node(1), &format!("service:{unit}"), "UnitFailed");
    assert_eq!(config.contents(), [BAD, GOOD, GOOD]);
    assert_eq!(labelled(), "node-2 node-3");

    config.roll_out(spec(GOOD));
    config.wait_ready();
    assert_eq!(cluster.node(1).unit_property(unit, "ActiveState"), "active");
    assert_eq!(pids()[1..], before[1..]);
    eventually_eq("the label is back", "node-1 node-2 node-3", labelled);

    config.start_deleting();
    eventually_eq("the label goes with its config", "", labelled);
}

#[test]
fn a_failing_health_check_costs_only_the_canary_and_the_fix_soaks_there_first() {
    let cluster = Cluster::get();
    let (config, canary) = (Config::everywhere(&cluster, "canary"), cluster.node(3));
    let spec = |content: &str| {
        json!({
            "rollout": {
                "maxUnavailable": 3, "canary": only(&canary), "minReady": "3s", "onFailure": "Halt",
            },
            "files": [{"path": config.file, "content": content}],
            "healthChecks": [
                {"name": "sound", "run": format!("grep good {}", config.file), "timeout": "1s"},
            ],
        })
    };
    config.roll_out(spec("bad"));
    config.wait_halted(&canary, "healthCheck:sound", "HealthCheckFailed");
    assert_eq!(config.contents(), ["", "", "bad"]);

    config.roll_out(spec("good"));
    config.wait_ready();
    assert_eq!(config.contents(), ["good"; 3]);
    let written = |node: Host| node.stat(&config.file, "%.3Y").parse::<f64>().unwrap();
    let [first, second, canary] = cluster.nodes().map(written);
    assert!(first.min(second) - canary >= 3.0, "{first} and {second} followed {canary} too soon");
}

#[test]
fn a_failed_precondition_shows_in_the_plan_and_halts_the_rollout_without_a_drain() {
    let cluster = Cluster::get();
    let (config, canary) = (Config::everywhere(&cluster, "precondition"), cluster.node(3));
    let room = format!("{}.room", config.file);
    config.roll_out(json!({"files": [{"path": config.file, "content": "old"}]}));
    config.wait_ready();

    let spec = |disruption: Option<&str>| {
        json!({
            "rollout": {"canary": only(&canary)},
            "preconditions": [
                {"name": "room", "description": "free room", "run": format!("ls {room}")},
            ],
            "files": [{"path": config.file, "content": "new", "disruption": disruption}],
        })
    };
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, config.object(spec(None)).to_string()).unwrap();
    let plan = || plugin(&["plan", "-f", file.path().to_str().unwrap()]).stdout;
    assert_mentions(plan(), &["precondition:room", "free room", "No such file", "3 would fail"]);

    config.roll_out(spec(Some("Drain")));
    config.wait_halted(&canary, "precondition:room", "PreconditionFailed");
    assert_mentions(config.report(&canary), &["free room", "No such file"]);
    assert_eq!(config.contents(), ["old"; 3]);
    assert!(!is_cordoned(&cluster.object("node", canary.name())));

    cluster.nodes().iter().for_each(|node| node.write(&room, ""));
    config.roll_out(spec(None));
    config.wait_ready();
    assert_eq!(config.contents(), ["new"; 3]);
    for node in cluster.nodes() {
        node.sh(&format!("rm {room}"));
    }
    assert!(!plan().contains("precondition:room"), "the revision has begun on every node");
}

/// Puts kubelet right, so that a failure here doesn't fail the tests that follow.
struct KubeletDropIn<'a>(&'a Cluster, String);

impl Drop for KubeletDropIn<'_> {
    fn drop(&mut self) {
        let restart = "systemctl daemon-reload; systemctl restart kubelet";
        for node in self.0.nodes() {
            node.try_sh(&format!("if grep -qs broken {0}; then rm {0}; {restart}; fi", self.1));
        }
    }
}

#[test]
fn a_node_whose_kubelet_breaks_is_not_done_and_takes_the_fix_while_down() {
    const BROKEN: &str = "[Service]\nExecStart=\nExecStart=/opt/kubernetes/kubelet --broken\n";
    let cluster = Cluster::get();
    let (mut config, node) = (Config::everywhere(&cluster, "kubelet"), cluster.node(1));
    config.file = format!("/run/systemd/system/kubelet.service.d/{}.conf", config.name);
    let _repair = KubeletDropIn(&cluster, config.file.clone());
    // The script succeeds, so only the agent's own look at kubelet can tell.
    let spec = |content: &str| {
        json!({
            "rollout": {"maxUnavailable": 3, "onFailure": "Halt"},
            "files": [{"path": config.file, "content": content}],
            "services": [{"name": "kubelet", "restartOn": []}],
            "scripts": [{
                "name": "restart",
                "run": "systemctl restart kubelet",
                "runOn": [{"file": config.file}],
            }],
        })
    };
    let timeline = Timeline::record(&cluster);
    config.roll_out(spec(BROKEN));
    config.wait_halted(&node, "node", "NodeUnhealthy");
    assert_mentions(text(&config.status()["failures"][0]["message"]), &["kubelet"]);
    cluster.wait_node_ready(&node, "Unknown");
    assert_eq!(config.contents(), [BROKEN, "", ""]);
    let phases = changes(&timeline.moments(), |moment| {
        report(&moment.states[node.name()], &config)["phase"].clone()
    });
    assert!(!phases.contains(&json!("Ready")), "{phases:?}");

    config.roll_out(spec("[Service]\n"));
    cluster.wait_node_ready(&node, "True");
    eventually_eq("every node has the fix", "3/3", || config.status()["summary"].take());
}
