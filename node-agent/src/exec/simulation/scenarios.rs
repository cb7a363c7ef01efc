//! Tests that depend on the exact order of slow work, which only a fake clock can set.

use std::{path::Path, time::Duration};

use hostconfig_crds::{
    host_state::{Phase, ResourceReport},
    values,
};
use serde_json::{Value, json};

use super::node::Node;
use crate::host::fake::{Action, Fake};

const SECOND: Duration = Duration::from_secs(1);

fn node() -> Node {
    let host = Fake::new(0);
    host.machine().set_file("/srv/other", Some("theirs".into()));
    host.machine().set_running("app.service", true);
    Node::new(host)
}

fn validated(more: Value) -> Value {
    let mut file = json!({"path": "/srv/slow", "content": "new", "validate": "sleep 30000"});
    file.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    json!({"files": [file]})
}

#[test]
fn slow_work_of_one_config_delays_anothers_repair_by_a_second_at_most() {
    let checks = Vec::from_iter(
        (0..500).map(|n| json!({"name": format!("s{n}"), "run": "true", "check": "sleep 200"})),
    );
    for slow in [validated(json!({})), json!({"scripts": checks})] {
        let mut node = node();
        node.assign("quick", json!({"services": [{"name": "app", "state": "Running"}]}));
        node.settle();
        node.assign("busy", slow);
        node.run_for(SECOND / 2);
        node.host.machine().set_running("app.service", false);
        assert!(node.run_until(SECOND, |node| !node.actions.is_empty()));
        assert_eq!(node.actions, [Action::Operated("app.service".into())]);
    }
}

#[test]
fn frequent_scripts_do_not_keep_slow_checks_and_validators_from_ever_ending() {
    let checked = |name: &str| {
        let (check, run) = (format!("test /srv/{name}\nsleep 30000"), format!("touch /srv/{name}"));
        json!({"scripts": [{"name": name, "check": check, "run": run}]})
    };
    let mut node = node();
    let slow = [("slow", validated(json!({}))), ("one", checked("one")), ("two", checked("two"))];
    slow.iter().for_each(|(name, revision)| node.assign(name, revision.clone()));
    for round in 0..60 {
        node.assign("often", json!({"scripts": [{"name": "say", "run": format!("say {round}")}]}));
        node.run_for(10 * SECOND);
        // For the first minutes, the slow work gives way to the script.
        assert!(round > 25 || node.actions.last() == Some(&Action::Ran(format!("say {round}"))));
    }
    for (name, _) in slow {
        assert_eq!(node.config(name).unwrap().phase, Phase::Ready, "{name}");
        assert!(node.content(&format!("/srv/{name}")).is_some(), "{name}");
    }
    node.settle();
    assert_eq!(node.actions.last(), Some(&Action::Ran("say 59".into())));
}

/// A revision with each kind of resource whose Revert leaves alone a value that someone else has set.
fn keyed(value: u32) -> Value {
    let merge = json!({"format": "JSON", "content": format!("{{\"key\": {value}}}")});
    let line = json!({"match": "^key=", "value": format!("key={value}")});
    json!({
        "sysctls": [{"name": "net.key", "value": value.to_string()}],
        "fileEdits": [
            {"name": "key", "path": "/srv/json", "merge": merge},
            {"name": "line", "path": "/srv/other", "line": line},
            {"name": "block", "path": "/srv/other", "block": format!("block {value}")},
        ],
    })
}

/// Calls `apply` with 1, 2 and so on, until it returns false because no change was cut short.
fn assert_revert_is_whole_after(apply: impl Fn(&mut Node, u64) -> bool) {
    for at in 1.. {
        let mut node = node();
        node.host.machine().set_file("/srv/json", Some("{\"key\": 0}\n".into()));
        node.host.machine().set_file("/srv/other", Some("key=0\n".into()));
        node.host.machine().set_file("/proc/sys/net/key", Some("0\n".into()));
        node.host.machine().set_file("/etc/sysctl.d/README", Some(String::new()));
        let before = node.host.machine().files.clone();
        let was_cut_short = apply(&mut node, at);
        node.revert("a");
        node.settle();
        node.run_for(60 * SECOND);
        assert_eq!(node.host.machine().files, before, "cut short at {at}");
        if !was_cut_short {
            return assert!(at > 10);
        }
    }
}

#[test]
fn a_revert_is_whole_wherever_kills_cut_the_last_changes_short() {
    assert_revert_is_whole_after(|node, effects| {
        node.assign("a", keyed(1));
        node.settle();
        let kills = [2, 3].map(|value| {
            node.assign("a", keyed(value));
            node.kill_after(effects)
        });
        kills.contains(&true)
    });
}

#[test]
fn a_revert_is_whole_wherever_it_meets_a_slow_change() {
    assert_revert_is_whole_after(|node, calls| {
        node.host.machine().slow_one_in = 1;
        node.assign("a", keyed(1));
        let last = node.host.machine().calls + calls;
        let is_ready = |node: &Node| node.config("a").is_some_and(|it| it.phase == Phase::Ready);
        node.run_until(500 * SECOND, |node| node.host.machine().calls >= last || is_ready(node));
        !is_ready(node)
    });
}

#[test]
fn a_change_that_is_not_wanted_by_the_end_of_its_validator_is_not_made() {
    let withdrawals: [fn(&mut Node); 4] = [
        |node| node.edit_spec(|spec| spec.paused = vec!["slow".into()]),
        |node| node.edit_spec(|spec| spec.assignments.clear()),
        |node| node.assign("slow", json!({})),
        |node| node.answers_questions = false,
    ];
    for (number, withdraw) in withdrawals.into_iter().enumerate() {
        let mut node = node();
        node.assign("slow", validated(json!({"disruption": "Drain"})));
        node.run_for(10 * SECOND);
        assert_eq!(node.config("slow").unwrap().phase, Phase::Applying);
        withdraw(&mut node);
        node.run_for(200 * SECOND);
        assert_eq!(node.actions, [], "withdrawal {number}");
    }
}

#[test]
fn a_validator_that_outlasts_the_reading_of_the_grant_runs_once() {
    let mut node = node();
    node.assign("slow", validated(json!({"disruption": "Drain"})));
    assert!(node.run_until(35 * SECOND, |node| node.content("/srv/slow").is_some()));
}

#[test]
fn the_packages_of_configs_that_come_together_share_a_transaction() {
    let mut node = node();
    ["a", "b"].iter().for_each(|name| node.assign(name, json!({"packages": [{"name": name}]})));
    node.settle();
    assert_eq!(node.actions, [Action::Ran("install a\ninstall b\nsleep 250".into())]);
}

#[test]
fn a_script_that_moves_to_another_config_is_not_ended_with_the_old_one() {
    let mut node = node();
    let revision = json!({"scripts": [{"name": "long", "run": "sleep 60000\ntouch /srv/done"}]});
    node.assign("old", revision.clone());
    node.run_for(SECOND);
    node.assign("new", revision);
    node.revert("old");
    node.settle();
    assert_eq!((node.actions.len(), node.content("/srv/done").is_some()), (1, true));
}

#[test]
fn a_converged_node_asks_nothing_of_its_host_until_the_interval() {
    let mut node = node();
    let service = json!({"name": "app", "state": "Running"});
    node.assign("a", json!({"files": [{"path": "/srv/a", "content": "a"}], "services": [service]}));
    node.settle();
    node.run_for(5 * SECOND);
    let calls = node.host.machine().calls;
    node.run_for(400 * SECOND);
    assert_eq!(node.host.machine().calls, calls);

    // This removal sends the agent no event.
    node.host.machine().files.remove(Path::new("/srv/a"));
    assert!(node.run_until(200 * SECOND, |node| node.content("/srv/a").is_some()));
}

#[test]
fn one_repair_of_a_shared_file_fires_every_configs_triggers() {
    let mut node = node();
    for name in ["a", "b"] {
        let script = json!({"name": "tell", "run": format!("tell {name}"), "runOn": [{"file": "/srv/shared"}]});
        node.assign(
            name,
            json!({"files": [{"path": "/srv/shared", "content": "x"}], "scripts": [script]}),
        );
    }
    node.settle();
    node.actions.clear();
    node.host.machine().set_file("/srv/shared", None);
    node.run_for(5 * SECOND);
    let ran = |text: &str| Action::Ran(text.into());
    assert_eq!(node.actions, [Action::Wrote("/srv/shared".into()), ran("tell a"), ran("tell b")]);
}

#[test]
fn a_health_check_runs_out_of_time_though_the_interval_is_shorter() {
    let mut node = node();
    let check = json!({"name": "up", "run": "test /srv/never", "timeout": "60s"});
    node.assign("web", json!({"healthChecks": [check]}));
    node.edit_spec(|spec| spec.assignments[0].interval = Some(values::Duration(10 * SECOND)));
    assert!(node.run_until(62 * SECOND, |node| {
        let failed = |it: &ResourceReport| it.reason == "HealthCheckFailed";
        node.config("web").is_some_and(|it| it.resources.iter().any(failed))
    }));
}

#[test]
fn a_revert_ends_with_its_reboot_wherever_the_agent_is_killed() {
    for effects in 1..50 {
        let mut node = Node::new(Fake::new(0));
        node.assign("a", json!({"kernelArguments": [{"name": "a", "present": ["ours"]}]}));
        node.settle();
        node.revert("a");
        node.kill_after(effects);
        node.settle();
        assert!(!node.content("/proc/cmdline").unwrap().contains("ours"), "killed after {effects}");
    }
}

#[test]
fn a_config_can_leave_while_the_revert_of_a_dropped_script_runs() {
    let mut node = Node::new(Fake::new(0));
    let script = json!({"name": "s", "run": "touch /srv/s", "revert": "sleep 5000\nrm /srv/s"});
    node.assign("a", json!({"scripts": [script]}));
    node.settle();
    node.assign("a", json!({}));
    node.run_for(Duration::from_secs(1));
    node.revert("a");
    node.settle();
    assert_eq!(node.content("/srv/s"), None);
}
