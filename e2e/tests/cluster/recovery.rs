//! Drift, and agents that are interrupted or cut off.

use hostconfig_e2e::{Cluster, Host, consistently, eventually, eventually_eq, lab};
use serde_json::{Value, json};

use crate::{config::*, held::Gate, traces::*};

/// The config's repairs in a node's HostState, as `resource action`.
fn repairs(cluster: &Cluster, config: &Config<'_>, node: &Host) -> Vec<String> {
    let state = cluster.try_object("hs", node.name()).unwrap_or_default();
    let ours = items(&state["status"]["repairs"]).iter().filter(|it| it["config"] == config.name);
    let describe = |it: &Value| format!("{} {}", text(&it["resource"]), text(&it["action"]));
    ours.filter(|it| it["time"].is_string()).map(describe).collect()
}

#[test]
fn a_repair_fires_triggers_and_is_recorded_in_the_host_state_and_an_event() {
    let cluster = Cluster::get();
    let node = cluster.node(1);
    let app = Config::on(&cluster, "drift", &node);
    let path = app.path("a");
    node.run_service(&app);
    node.write(&path, "right");
    app.converge(
        "
        files: [{path: /srv/@/a, content: right}]
        services: [{name: @, state: Running, restartOn: [{file: /srv/@/a}]}]",
    );
    assert_eq!((node.starts(&app), repairs(&cluster, &app, &node)), (1, vec![]));

    node.sh(&format!("systemctl stop {app}"));
    wait_event(&cluster, node.name(), "Repaired", &format!("service:{app} (start)"));
    eventually_eq("the service starts", 2, || node.starts(&app));

    node.write(&path, "wrong");
    let repair = format!("file:{path} update content");
    eventually("the repair is recorded", || repairs(&cluster, &app, &node).contains(&repair));
    eventually_eq("the service restarts", 3, || node.starts(&app));
    assert_eq!(node.read(&path), "right");
    let events = wait_event(&cluster, node.name(), "Repaired", &path);
    assert_eq!(events, [format!("Repaired file:{path} (update content) for {app}")]);
}

#[test]
fn dpkg_outlives_a_pod_deleted_during_postinst_and_the_next_agent_collects_it() {
    let cluster = Cluster::get();
    let node = cluster.node(2);
    let app = Config::on(&cluster, "slow", &node);
    let gate = Gate::new(&node, &app, "postinst");
    node.package(&[&app.name, "1.0", "--postinst", &gate.command()]);
    app.apply(
        "
        packages: [{name: @}]
        scripts: [{name: after, run: echo >>/srv/@/after, runOn: [{package: @}]}]",
    );
    gate.wait_entered();
    cluster.delete_agent_pod(&node);
    cluster.agent_pod(&node);
    assert_ne!(app.report(&node)["phase"], "Ready");

    gate.open();
    app.wait_ready();
    assert!(node.has_package(&app.name));
    assert_eq!((gate.passages(), node.lines(&app.path("after"))), ([1, 1], 1));
    assert_eq!(node.sh("dpkg --audit"), "");
}

#[test]
fn containerd_and_kubelet_are_restarted_exactly_once() {
    let cluster = Cluster::get();
    let node = cluster.node(3);
    let app = Config::on(&cluster, "runtime", &node);
    let starts = || {
        ["containerd", "kubelet"].map(|unit| {
            let journal = node.sh(&format!("journalctl --sync; journalctl --unit={unit} _PID=1"));
            journal.matches("Started").count()
        })
    };
    let once_more = starts().map(|count| count + 1);
    app.converge(
        "
        files: [{path: /srv/@/a, content: a}, {path: /srv/@/b, content: b}]
        services:
          - {name: containerd, state: Running, restartOn: [{file: /srv/@/a}, {file: /srv/@/b}]}
          - {name: kubelet, state: Running, restartOn: [{file: /srv/@/a}, {file: /srv/@/b}]}",
    );
    assert_eq!(starts(), once_more);
    cluster.wait_node_ready(&node, "True");
    cluster.agent_pod(&node);
    consistently(QUIET, "neither restarts again", || starts() == once_more);
    app.wait_ready();
}

#[test]
fn the_agent_enforces_with_the_api_server_down_even_after_its_container_restarts() {
    let cluster = Cluster::get();
    let node = cluster.node(1);
    let app = Config::on(&cluster, "offline", &node);
    let path = app.path("a");
    app.source("Secret", json!({"stringData": {"a": "right"}}));
    app.converge(
        "
        files: [{path: /srv/@/a, contentFrom: {secretKeyRef: {name: @, key: a}}}]
        scripts: [{name: once, run: echo >>/srv/@/runs}]",
    );
    // A revision that is made anew keeps its name but not its key, so the stored copy must follow.
    let sealed_for =
        || cluster.object("hs", node.name())["spec"]["assignments"][0]["sealedFor"].take();
    let (old, revision) = (sealed_for(), text(&app.status()["currentRevision"]));
    cluster.kubectl(&["delete", "controllerrevision", IN_NAMESPACE, &revision]);
    eventually("it is sealed anew", || {
        Some(sealed_for()).filter(|new| new.is_string() && *new != old)
    });
    wait_until_answered(&cluster);

    let id = "--output=jsonpath={.status.containerStatuses[0].containerID}";
    let id = cluster.kubectl(&["get", "pod", IN_NAMESPACE, &cluster.agent_pod(&node), id]);
    let id = id.trim_start_matches("containerd://");

    lab(&["stop", "api"]);
    node.write(&path, "wrong");
    node.wait_content(&path, "right");
    node.sh(&format!("ctr --namespace k8s.io tasks kill --all --signal KILL {id}"));
    eventually("the container has ended", || {
        !node.sh("ctr --namespace k8s.io tasks list --quiet").contains(id)
    });
    node.write(&path, "wrong");
    node.wait_content(&path, "right");
    node.sh(&format!("rm {path}"));
    node.wait_content(&path, "right");

    lab(&["start", "api"]);
    eventually("a repair made meanwhile is reported", || {
        repairs(&cluster, &app, &node).contains(&format!("file:{path} create"))
    });
    app.wait_ready();
    assert_eq!(node.lines(&app.path("runs")), 1);
}

#[test]
fn the_retry_annotation_reruns_what_would_not_rerun_by_itself() {
    let cluster = Cluster::get();
    let node = cluster.node(2);
    let app = Config::on(&cluster, "retry", &node);
    let runs = app.path("runs");
    node.write(&runs, "");
    app.apply(
        "
        scripts: [{name: job, background: true, run: echo >>/srv/@/runs; test -e /srv/@/fixed}]",
    );
    assert_mentions(app.wait_reason("Stalled", "RolloutHalted"), &["hostconfig.dev/retry"]);
    node.write(&app.path("fixed"), "");
    consistently(QUIET, "it is not rerun unasked", || node.lines(&runs) == 1);

    cluster.kubectl(&["annotate", "hc", &app.name, "hostconfig.dev/retry=1"]);
    app.wait_resource(&node, "script:job", "BackgroundExited");
    app.wait_ready();
    assert_eq!(node.lines(&runs), 2);
}

#[test]
fn damaged_state_is_reported_in_status_left_intact_and_reruns_nothing() {
    const JOURNAL: &str = "/var/lib/hostconfig/journal.json";
    let cluster = Cluster::get();
    let node = cluster.node(3);
    let app = Config::on(&cluster, "damaged", &node);
    app.converge("\n  scripts: [{name: once, run: mkdir -p /srv/@; echo >>/srv/@/runs}]");

    node.sh(&format!("cp -a {JOURNAL} /srv/{app}/good; echo junk >{JOURNAL}"));
    let restore = Finally(&node, format!("cp -a /srv/{app}/good {JOURNAL}"));
    cluster.delete_agent_pod(&node);
    assert_mentions(app.wait_reason("Stalled", "RolloutHalted"), &["node-3", JOURNAL]);
    assert_eq!(app.status()["failures"][0]["reason"], "StateDamaged");
    assert_mentions(cluster.kubectl(&["get", "hs", "node-3"]), &["False", "StateDamaged", JOURNAL]);
    assert_eq!(node.read(JOURNAL), "junk\n");

    drop(restore);
    app.wait_ready();
    assert_eq!(node.lines(&app.path("runs")), 1);
}

/// Runs a command when dropped, so that a failed test leaves the node usable.
struct Finally<'a>(&'a Host, String);

impl Drop for Finally<'_> {
    fn drop(&mut self) {
        self.0.try_sh(&self.1);
    }
}
