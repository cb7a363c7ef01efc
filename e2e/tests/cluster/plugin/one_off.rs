//! `run` and `reboot`.

use std::{
    process::{Command, Stdio},
    thread,
};

use hostconfig_e2e::{Cluster, eventually, eventually_eq, repo_path, unique};
use serde_json::{Value, json};

use super::{built, plugin, through_kubectl};
use crate::{
    config::{IN_NAMESPACE, assert_mentions},
    held::engine_pid,
    rollouts::{scenario::wait_drain_marks, timeline::Timeline},
};

#[test]
fn run_passes_text_once_to_each_node_groups_the_answers_and_leaves_nothing() {
    let cluster = Cluster::get();
    let (log, odd) = (format!("/run/{}", unique("run")), cluster.node(2));
    let words = ["a b", "$(reboot)", "it's", "{{ node.name }}", "%h *", "", "\r\n", "é\x1b[2J"];
    let script = format!(
        r#"printf '[%s]' "$@" >>{log}; while test -e {log}.hold; do sleep 0.1; done; printf '%.3s\n' "$1" "$8"; test ! -e {log}.odd || exit 7"#
    );
    odd.sh(&format!("touch {log}.odd {log}.hold"));
    let command = [&["run", "--all", "--", "sh", "-c", &script, "sh"][..], &words].concat();
    let output = thread::scope(|scope| {
        let running = scope.spawn(|| plugin(&command));
        eventually("it runs on the odd node", || odd.exists(&log));
        assert!(!cluster.node(3).exists(&log), "one at a time");
        let readable = ["get", IN_NAMESPACE, "hoststates,controllerrevisions", "--output=json"];
        let readable = cluster.kubectl(&readable);
        assert_mentions(&readable, &["sealed to the caller"]);
        assert!(!readable.contains(&log) && !readable.contains("a b\\n"), "{readable}");
        let killed = engine_pid(&odd);
        odd.sh(&format!("kill -KILL {killed}"));
        cluster.delete_agent_pod(&odd);
        odd.sh(&format!("rm {log}.hold"));
        running.join().unwrap()
    });
    assert_eq!(output.code, Some(1));
    assert_eq!(
        output.stdout,
        "✔ node-1, node-3: exited 0\n  a b\n  é\\u{1b}\n✗ node-2: exited 7\n  a b\n  é\\u{1b}\n"
    );
    assert_mentions(output.stderr, &["running on 3 nodes", "1 of 3 nodes ready"]);
    let once = words.map(|word| format!("[{word}]")).concat();
    assert_eq!(cluster.nodes().map(|node| node.read(&log)), [once.as_str(); 3]);

    let long = plugin(&[
        "run",
        "-l",
        "kubernetes.io/hostname in (node-3)",
        "--output=json",
        "--",
        "seq",
        "9999",
    ]);
    let json: Value = serde_json::from_str(&long.expect_success()).unwrap();
    let (group, lines) = (&json["groups"][0], json["groups"][0]["output"].as_str().unwrap());
    assert_eq!((&group["nodes"], &group["exitCode"]), (&json!(["node-3"]), &json!(0)));
    assert!(
        lines.starts_with("[the start is cut off]")
            && lines.contains("\n9999")
            && lines.len() > 8000
    );

    cluster.kubectl(&["annotate", "node", "node-1", "hostconfig.dev/paused=*"]);
    let slow =
        plugin(&["run", "--node=node-1", "--node=node-3", "--timeout=1s", "--", "sleep", "60"])
            .expect_failure();
    assert_mentions(slow, &["node-1: not started: is paused", "node-3: timed out"]);
    cluster.kubectl(&["annotate", "node", "node-1", "hostconfig.dev/paused-"]);

    eventually("nothing is left", || {
        let objects = cluster.kubectl(&[
            "get",
            IN_NAMESPACE,
            "hostconfigs,controllerrevisions",
            "--output=name",
        ]);
        let states = cluster
            .list(&["hoststates"])
            .into_iter()
            .map(|it| json!([it["spec"], it["status"]["retained"]]));
        let all = objects + &json!(Vec::from_iter(states)).to_string();
        if all.contains("run-2") { Err(all) } else { Ok(()) }
    });
}

#[test]
fn run_needs_the_right_to_write_a_config_and_refuses_a_doubtful_selection() {
    let cluster = Cluster::get();
    let (user, file) = (unique("reader"), format!("/run/{}", unique("denied")));
    let readable = "--resource=hostconfigs,hoststates,nodes,pods";
    cluster.kubectl(&["create", "clusterrole", &user, "--verb=get,list", readable]);
    cluster.kubectl(&[
        "create",
        "clusterrolebinding",
        &user,
        "--clusterrole",
        &user,
        "--user",
        &user,
    ]);
    let touch = || plugin(&["run", "--as", &user, "--node=node-1", "--", "touch", &file]);
    assert_mentions(touch().expect_failure(), &["forbidden", "hostconfigs"]);
    assert!(!cluster.node(1).exists(&file));
    let rule = json!([{"op": "add", "path": "/rules/-", "value": {"apiGroups": ["hostconfig.dev"], "resources": ["hostconfigs"], "verbs": ["create", "delete"]}}]);
    cluster.kubectl(&["patch", "clusterrole", &user, "--type=json", "--patch", &rule.to_string()]);
    eventually("a writer may", || touch().result());
    assert!(cluster.node(1).exists(&file));
    cluster.kubectl(&["delete", "clusterrole,clusterrolebinding", &user]);

    for (which, words) in [
        ("--selector=", "give --all"),
        ("--selector=a=b", "no node matches"),
        ("--node=node-9", "Did you mean"),
    ] {
        assert_mentions(plugin(&["reboot", which]).expect_failure(), &[words]);
    }
    assert!(cluster.list(&["hostconfigs"]).is_empty());
}

#[test]
fn reboot_shows_progress_and_finishes_after_its_terminal_closes() {
    let cluster = Cluster::get();
    let boot_ids = || cluster.nodes().map(|node| node.boot_id());
    let (before, timeline) = (boot_ids(), Timeline::record(&cluster));
    let attached = plugin(&["reboot", "--node", "node-1"]);
    assert_eq!((attached.code, attached.stdout.as_str()), (Some(0), "✔ node-1: rebooted\n"));
    assert_mentions(attached.stderr, &["rebooting 1 node", "0 of 1 node ready; node-1: "]);
    assert!(cluster.list(&["hostconfigs"]).is_empty());

    let mut terminal = Command::new(repo_path("e2e/lab"))
        .args(through_kubectl(&built(), &["reboot", "--selector=kubernetes.io/hostname!=node-1"]))
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    eventually("it has begun", || !cluster.list(&["hostconfigs"]).is_empty());
    Command::new("kill").args(["-HUP", &terminal.id().to_string()]).status().unwrap();
    assert!(!terminal.wait().unwrap().success());
    eventually_eq("both are through", json!("2/2"), || {
        cluster.list(&["hostconfigs"])[0]["status"]["summary"].take()
    });
    wait_drain_marks(&cluster, &cluster.node(3), &[]);
    assert!(boot_ids().iter().zip(&before).all(|(new, old)| new != old));
    assert_eq!(timeline.cordons(), ["node-1", "node-2", "node-3"]);
    eventually("the controller has deleted it", || cluster.list(&["hostconfigs"]).is_empty());
}
