//! The main job: apply a config, and nodes converge.

use std::fs;

use hostconfig_e2e::{Cluster, Host, consistently, eventually_eq, repo_path};
use serde_json::json;

use crate::{config::*, traces::*};

#[test]
fn the_haproxy_example_serves_on_three_nodes_and_an_edit_reloads_it_once() {
    let cluster = Cluster::get();
    let nodes = cluster.nodes();
    nodes.iter().for_each(Host::purge_haproxy);
    let example = fs::read_to_string(repo_path("examples/haproxy.yaml")).expect("it is readable");
    let converge = |manifest: &str| {
        cluster.apply(manifest);
        cluster.kubectl(&["wait", "--for=condition=Ready", "hc/haproxy", "--timeout=2m"]);
    };
    let answer = |node: &Host| node.sh("curl --fail --silent --show-error localhost:8080");
    let process = |node: &Host| node.unit_property("haproxy", "MainPID");
    let reloads = |node: &Host| {
        node.sh("journalctl --sync; journalctl --unit=haproxy _PID=1").matches("Reloading").count()
    };

    converge(&example);
    for node in &nodes {
        assert_eq!(answer(node), format!("hello from {}", node.name()));
        assert_eq!(node.stat("/etc/haproxy/haproxy.cfg", "%a %U"), "640 root");
        assert_eq!(node.unit_property("haproxy", "UnitFileState"), "enabled");
    }
    assert_mentions(cluster.kubectl(&["get", "hc", "haproxy"]), &["True", "3/3"]);

    let before = nodes.each_ref().map(|node| (process(node), reloads(node)));
    let edited = example.replace("hello from", "welcome to");
    converge(&edited);
    for node in &nodes {
        assert_eq!(answer(node), format!("welcome to {}", node.name()));
    }

    let file = |node: &Host| node.stat("/etc/haproxy/haproxy.cfg", "%i %z");
    let (files, written) = (nodes.each_ref().map(file), writes(&cluster));
    converge(&edited);
    assert_no_writes_since(&cluster, &written);
    assert_eq!(nodes.each_ref().map(file), files);
    for (node, (pid, count)) in nodes.iter().zip(before) {
        assert_eq!((process(node), reloads(node)), (pid, count + 1), "{}", node.name());
    }
    cluster.kubectl(&["delete", "hc", "haproxy"]);
}

#[test]
fn a_failure_blocks_only_its_dependents_is_named_backs_off_and_recovers() {
    let cluster = Cluster::get();
    let node = cluster.node(1);
    let app = Config::on(&cluster, "failing", &node);
    app.apply(
        "
        files:
          - {path: /srv/@/free, content: a}
          - {path: /srv/@/dependent, content: a, requires: [{script: mount}]}
        scripts:
          - name: mount
            run: date +%s.%N >>/srv/@/tries; test -e /run/@.disk || { echo no disk; exit 7; }",
    );

    let message = app.wait_reason("Stalled", "RolloutHalted");
    assert_mentions(message, &["node-1", "script:mount", "7"]);
    let status = app.status();
    assert_eq!(find(&status["conditions"], "type", "Ready")["status"], "False");
    assert_eq!(find(&status["conditions"], "type", "Reconciling")["status"], "False");
    let failure = &status["failures"][0];
    assert_eq!(
        [&failure["node"], &failure["resource"], &failure["reason"]],
        ["node-1", "script:mount", "ScriptFailed"]
    );
    let script = app.wait_resource(&node, "script:mount", "ScriptFailed");
    assert_mentions(&script["output"], &["no disk"]);
    assert!(script["attempts"].as_u64() >= Some(3) && script["nextRetry"].is_string(), "{script}");
    let dependent = app.wait_resource(&node, "file:/srv/@/dependent", "Blocked");
    assert_eq!(dependent["blockedBy"], "script:mount");
    assert!(node.exists(&app.path("free")) && !node.exists(&app.path("dependent")));

    node.write(&format!("/run/{app}.disk"), "");
    app.wait_ready();
    assert!(node.exists(&app.path("dependent")));
    let tries = node.read(&app.path("tries"));
    let times: Vec<f64> = tries.lines().map(|time| time.parse().expect("a time")).collect();
    assert!(times.len() >= 4, "{tries}");
    for (pair, least) in times.windows(2).zip([0.8, 1.6, 3.2]) {
        assert!(pair[1] - pair[0] >= least, "{tries}");
    }

    let revision = text(&app.status()["currentRevision"]);
    assert_eq!(wait_event(&cluster, &app.name, "RolloutStarted", &revision).len(), 1);
    assert_eq!(wait_event(&cluster, &app.name, "RolloutHalted", "script:mount").len(), 1);
    assert_eq!(wait_event(&cluster, &app.name, "RolloutFinished", &revision).len(), 1);
}

#[test]
fn a_config_waits_on_each_node_for_its_dependency_and_a_relabelled_node_converges() {
    let cluster = Cluster::get();
    let [first, second, third] = cluster.nodes();
    let base = Config::labelled(&cluster, "base", "role", "edge");
    let app = Config::labelled(&cluster, "app", "role", "edge");
    cluster.kubectl(&["label", "nodes", "node-1", "node-2", "role=edge"]);
    app.apply(&format!(
        "
        dependsOn: [{{name: {base}}}]
        files: [{{path: /srv/@/a, content: a}}]"
    ));
    let wait = app.wait_reason("Reconciling", "WaitingForDependency");
    assert_mentions(wait, &[&base.name, "does not exist"]);

    first.write(&base.path("open"), "");
    base.apply(&format!("\n  scripts: [{{name: slow, run: '{GATE}'}}]"));
    let status = app.wait_status("one node is Ready", |status| status["summary"] == "1/2");
    assert_mentions(&status["waits"][0], &["node-2", "WaitingForDependency", &base.name]);
    assert!(first.exists(&app.path("a")) && !second.exists(&app.path("a")));
    second.write(&base.path("open"), "");
    app.wait_ready_on(2);
    assert!(second.exists(&app.path("a")) && !third.exists(&app.path("a")));

    third.write(&base.path("open"), "");
    cluster.kubectl(&["label", "node", "node-3", "role=edge"]);
    app.wait_ready_on(3);
    assert!(third.exists(&app.path("a")));
}

#[test]
fn suspend_and_a_paused_node_hold_back_rollouts_and_repairs_until_lifted() {
    let cluster = Cluster::get();
    let nodes = cluster.nodes();
    let app = Config::everywhere(&cluster, "held");
    let path = app.path("a");
    let content = |text: &str| json!({"files": [{"path": path, "content": text}]});
    let contents = || nodes.each_ref().map(|node| node.read(&path));
    let wait_paused = |node| app.wait_report(node, "paused", |it| it["phase"] == "Paused");
    app.converge("\n  files: [{path: /srv/@/a, content: one}]");

    app.patch(json!({"suspend": true}));
    app.wait_reason("Reconciling", "Suspended");
    assert_mentions(wait_paused(&nodes[0]), &["Suspended"]);
    nodes[0].write(&path, "drift");
    app.patch(content("two"));
    consistently(QUIET, "nothing moves", || contents() == ["drift", "one", "one"]);
    app.patch(json!({"suspend": false}));
    app.wait_ready();
    assert_eq!(contents(), ["two"; 3]);

    cluster.kubectl(&["annotate", "node", "node-1", &format!("hostconfig.dev/paused={app}")]);
    wait_paused(&nodes[0]);
    nodes[0].write(&path, "drift");
    app.patch(content("three"));
    eventually_eq("the other nodes go on", ["drift", "three", "three"], contents);
    app.wait_status("the pause is counted", |status| {
        status["nodes"]["paused"] == 1 && status["nodes"]["ready"] == 2
    });
    assert_mentions(app.wait_reason("Reconciling", "NodePaused"), &["node-1", "annotation"]);
    assert_eq!(nodes[0].read(&path), "drift");
    cluster.kubectl(&["annotate", "node", "node-1", "hostconfig.dev/paused-"]);
    app.wait_ready();
    assert_eq!(contents(), ["three"; 3]);
}
