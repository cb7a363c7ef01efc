//! Drains: when they start, what blocks them, and that none is left behind.

use std::time::{SystemTime, UNIX_EPOCH};

use hostconfig_e2e::{Cluster, consistently, eventually_eq};
use serde_json::{Value, json};

use super::{
    scenario::{
        AUTOSCALER, KARPENTER, apply_all, deployment, disruption_budget, drain_marks, is_cordoned,
        name, only, report, wait_drain_marks, wait_pods,
    },
    timeline::Timeline,
};
use crate::config::{Config, QUIET, assert_mentions};

/// Two hours around the time that is so many hours from now.
fn window(hours_ahead: u64) -> Value {
    let hour = SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs() / 3600 + hours_ahead;
    let time = |hour: u64| format!("{:02}:30", hour % 24);
    json!([{"start": time(hour - 1), "end": time(hour + 1)}])
}

#[test]
fn only_nodes_that_must_change_are_drained_and_reboot_if_can_spare_the_reboot() {
    let cluster = Cluster::get();
    let config = Config::everywhere(&cluster, "complies");
    cluster.node(2).write(&config.file, "on");
    let boot_ids = || cluster.nodes().map(|node| node.boot_id());
    let (before, asked) = (boot_ids(), format!("/run/{}", config.name));
    let timeline = Timeline::record(&cluster);
    config.roll_out(json!({"files": [{
        "path": config.file,
        "content": "on",
        "disruption": "Reboot",
        "rebootIf": format!("touch {asked}; false"),
    }]}));
    config.wait_ready();
    assert_eq!(config.contents(), ["on"; 3]);
    assert_eq!(timeline.cordons(), ["node-1", "node-3"]);
    assert_eq!(cluster.nodes().map(|node| node.exists(&asked)), [true, false, true]);
    assert_eq!(boot_ids(), before);
}

#[test]
fn a_closed_window_holds_revisions_and_drains_while_other_repairs_go_on() {
    let cluster = Cluster::get();
    let (config, node) = (Config::everywhere(&cluster, "window"), cluster.node(1));
    let plain = format!("{}.plain", config.file);
    let (open, closed) = (window(0), window(12));
    let spec = |content: &str, windows: &Value| {
        json!({
            "nodeSelector": only(&node),
            "maintenanceWindows": windows,
            "files": [
                {"path": config.file, "content": content, "disruption": "Drain"},
                {"path": plain, "content": content},
            ],
        })
    };
    let plain_is_repaired = || {
        node.write(&plain, "drifted");
        eventually_eq("what needs no drain is repaired", "old", || node.read(&plain));
    };
    node.write(&config.file, "old");
    let timeline = Timeline::record(&cluster);
    config.roll_out(spec("old", &closed));
    assert_mentions(config.wait_ready_reason("WaitingForWindow"), &["waits until 2"]);
    assert!(!node.exists(&plain));
    config.roll_out(spec("old", &open));
    config.wait_ready();
    config.roll_out(spec("old", &closed));
    config.wait_ready();
    let old_revision = config.status()["currentRevision"].take();

    node.write(&config.file, "drifted");
    assert_mentions(config.wait_ready_reason("WaitingForWindow"), &[node.name()]);
    plain_is_repaired();
    assert_eq!(node.read(&config.file), "drifted");
    assert!(timeline.cordons().is_empty());
    config.roll_out(spec("old", &open));
    config.wait_ready();
    assert_eq!(node.read(&config.file), "old");
    assert_eq!(timeline.cordons(), [node.name()]);

    config.roll_out(spec("new", &closed));
    config.wait_ready_reason("WaitingForWindow");
    let state = cluster.object("hoststate", node.name());
    assert_eq!(report(&state, &config)["revision"], old_revision);
    plain_is_repaired();
    cluster.delete_agent_pod(&node);
    plain_is_repaired();
    assert_eq!(node.read(&config.file), "old");
    assert_eq!(timeline.cordons(), [node.name()]);
    config.roll_out(spec("new", &open));
    config.wait_ready();
    assert_eq!([node.read(&config.file), node.read(&plain)], ["new"; 2]);
    assert_eq!(timeline.cordons(), [node.name(); 2]);
    wait_drain_marks(&cluster, &node, &[]);
}

#[test]
fn a_node_that_fails_under_a_drain_stays_cordoned_until_the_fix() {
    let cluster = Cluster::get();
    let (config, node) = (Config::everywhere(&cluster, "fails"), cluster.node(1));
    let spec = |content: &str| {
        json!({
            "rollout": {"onFailure": "Halt"},
            "files": [{"path": config.file, "content": content, "disruption": "Drain"}],
            "healthChecks": [
                {"name": "sound", "run": format!("grep good {}", config.file), "timeout": "1s"},
            ],
        })
    };
    let timeline = Timeline::record(&cluster);
    config.roll_out(spec("bad"));
    config.wait_halted(&node, "healthCheck:sound", "HealthCheckFailed");
    assert!(is_cordoned(&cluster.object("node", node.name())));
    assert_eq!(config.contents(), ["bad", "", ""]);

    config.roll_out(spec("good"));
    config.wait_ready();
    assert_eq!(config.contents(), ["good"; 3]);
    assert_eq!(timeline.cordons(), ["node-1", "node-2", "node-3"]);
    wait_drain_marks(&cluster, &cluster.node(3), &[]);
}

#[test]
fn a_node_whose_drain_has_killed_another_configs_service_is_held_until_that_runs_again() {
    let cluster = Cluster::get();
    let node = cluster.node(3);
    let (app, update) = (Config::everywhere(&cluster, "app"), Config::everywhere(&cluster, "kill"));
    let broken = &update.file;
    let unit = format!("[Service]\nExecStart=/bin/sh -c 'test ! -e {broken} && exec sleep inf'\n");
    let spec = |content: &str| {
        json!({
            "nodeSelector": only(&node),
            "removalPolicy": "Revert",
            "rollout": {"onFailure": "Halt"},
            "files": [{"path": app.file, "content": content}],
            "services": [{"name": app.name, "state": "Running", "unit": unit}],
        })
    };
    app.roll_out(spec("one"));
    app.wait_ready();
    let run = format!("touch {broken}; systemctl restart {app}; sleep 3");
    update.roll_out(json!({
        "nodeSelector": only(&node),
        "rollout": {"onFailure": "Halt"},
        "scripts": [{"name": "kill", "disruption": "Drain", "run": run}],
    }));
    app.wait_ready_reason("RolloutHalted");
    assert_eq!(app.status()["failures"][0]["suspects"], json!([update.name]));

    app.roll_out(spec("two"));
    eventually_eq("the edit has arrived", "two", || node.read(&app.file));
    consistently(QUIET, "the node is held", || is_cordoned(&cluster.object("node", node.name())));
    node.sh(&format!("rm {broken}"));
    app.roll_out(spec("three"));
    wait_drain_marks(&cluster, &node, &[]);
}

#[test]
fn deleting_a_config_in_mid_drain_takes_our_cordon_and_leaves_an_admins() {
    let cluster = Cluster::get();
    let node = cluster.node(3);
    let pod = json!({"nodeName": node.name(), "volumes": [{"name": "scratch", "emptyDir": {}}]});
    apply_all(&cluster, &[deployment("cache", 1, pod)]);
    let pods = wait_pods(&cluster, "cache", 1);
    let drain_and_delete = || {
        let config = Config::everywhere(&cluster, "deleted");
        config.roll_out(json!({
            "nodeSelector": only(&node),
            "files": [{"path": config.file, "content": "on", "disruption": "Drain"}],
        }));
        assert_mentions(config.wait_ready_reason("DrainBlocked"), &[name(&pods[0]), "emptyDir"]);
        let marks = drain_marks(&cluster.object("node", node.name()));
        assert_eq!(marks, ["cordon", AUTOSCALER, KARPENTER, "hostconfig.dev/drain"]);
        config.start_deleting();
        config.file
    };

    let path = drain_and_delete();
    wait_drain_marks(&cluster, &node, &[]);
    assert!(!node.exists(&path));

    cluster.kubectl(&["cordon", node.name()]);
    cluster.kubectl(&["annotate", "node", node.name(), &format!("{KARPENTER}=true")]);
    drain_and_delete();
    wait_drain_marks(&cluster, &node, &["cordon", KARPENTER]);
}

#[test]
fn a_disruption_budget_that_blocks_a_drain_is_named_and_the_timeout_ends_our_cordon() {
    let cluster = Cluster::get();
    cluster.deploy(&["--set=drain.timeout=6s", "--set=drain.skipPods={app=stays}"]);
    let (config, node) = (Config::everywhere(&cluster, "blocked"), cluster.node(2));
    let here = json!({"nodeSelector": only(&node)["matchLabels"]});
    let mut daemon = deployment("daemon", 1, here.clone());
    daemon["kind"] = json!("DaemonSet");
    daemon["spec"].as_object_mut().unwrap().remove("replicas");
    let guarded = [deployment("db", 1, here.clone()), disruption_budget("quorum", "db", 1)];
    apply_all(&cluster, &[&guarded[..], &[deployment("stays", 1, here), daemon]].concat());
    let pod = |app: &str| name(&wait_pods(&cluster, app, 1)[0]).to_owned();
    let (db, staying) = (pod("db"), ["stays", "daemon"].map(pod));

    config.roll_out(json!({
        "nodeSelector": only(&node),
        "files": [{"path": config.file, "content": "on", "disruption": "Drain"}],
    }));
    assert_mentions(config.wait_ready_reason("DrainBlocked"), &[node.name(), &db, "quorum"]);
    assert!(is_cordoned(&cluster.object("node", node.name())));
    assert_mentions(config.wait_ready_reason("DrainTimedOut"), &[node.name(), &db, "quorum"]);
    wait_drain_marks(&cluster, &node, &[]);
    assert_eq!(pod("db"), db);
    assert!(!node.exists(&config.file));

    cluster.kubectl(&["delete", "poddisruptionbudget", "quorum"]);
    cluster.kubectl(&["annotate", "hostconfig", &config.name, "hostconfig.dev/retry=1"]);
    config.wait_ready();
    assert_eq!(node.read(&config.file), "on");
    assert_ne!(pod("db"), db);
    assert_eq!(["stays", "daemon"].map(pod), staying);
}

#[test]
fn a_disruptive_script_whose_check_is_slow_runs_once_and_its_node_returns() {
    let cluster = Cluster::get();
    let (config, node) = (Config::everywhere(&cluster, "slow"), cluster.node(3));
    // Once the node is drained, it takes longer than a reading of the grant is trusted.
    let (ran, seen) = (&config.file, format!("{}.seen", config.file));
    let check = format!("test -e {ran} || {{ mkdir {seen} || sleep 11; false; }}");
    let timeline = Timeline::record(&cluster);
    config.roll_out(json!({
        "nodeSelector": only(&node),
        "scripts": [
            {"name": "slow", "check": check, "run": format!("echo ran >>{ran}"), "disruption": "Drain"},
        ],
    }));
    config.wait_ready();
    wait_drain_marks(&cluster, &node, &[]);
    assert_eq!(node.read(ran), "ran\n");
    assert_eq!(timeline.cordons(), [node.name()]);
}
