//! Preconditions hold a new revision back, and never hold back work that has begun or a way back.

use std::time::Duration;

use hostconfig_crds::{
    conditions::READY,
    host_config::Mode,
    host_state::{ConfigReport, Phase},
};
use serde_json::{Value, json};

use super::node::Node;
use crate::host::fake::Fake;

const WHILE: Duration = Duration::from_secs(20);
const ROOM: &str = "/srv/room";

fn guarded(mut revision: Value) -> Value {
    let run = format!("test {ROOM}");
    revision["preconditions"] = json!([{"name": "room", "run": run, "description": "free room"}]);
    revision
}

fn file(path: &str) -> Value {
    json!({"files": [{"path": path, "content": "x"}]})
}

fn set_room(node: &Node, has_room: bool) {
    node.host.machine().set_file(ROOM, has_room.then(String::new));
}

#[track_caller]
fn wait_failed(node: &mut Node) -> ConfigReport {
    let has_failed = |node: &Node| node.config("a").is_some_and(|it| it.phase == Phase::Failed);
    assert!(node.run_until(WHILE, has_failed), "{}", node.status());
    let report = node.config("a").unwrap().clone();
    assert_eq!(report.condition(READY).unwrap().reason, "PreconditionFailed");
    report
}

#[test]
fn a_failure_leaves_the_previous_revision_in_force_and_is_retried() {
    let mut node = Node::new(Fake::new(0));
    node.confirm_within = Some(Duration::from_secs(600));
    node.assign("a", file("/srv/old"));
    node.settle();
    node.assign("a", guarded(file("/srv/new")));
    let report = wait_failed(&mut node);
    assert_eq!(report.enforcing.as_deref(), Some("a-0"));
    assert_eq!(report.resources[0].resource, "precondition:room");
    assert!(report.resources[0].message.contains("free room"), "{}", node.status());

    node.end_agent();
    node.host.machine().set_file("/srv/old", None);
    node.run_for(WHILE);
    assert!(node.content("/srv/old").is_some() && node.content("/srv/new").is_none());
    let attempts = wait_failed(&mut node).resources[0].attempts;
    assert!((4..=6).contains(&attempts), "{attempts}");

    set_room(&node, true);
    node.settle();
    assert!(node.content("/srv/old").is_none() && node.content("/srv/new").is_some());
}

#[test]
fn a_retry_does_not_wait_for_the_backoff() {
    let mut node = Node::new(Fake::new(0));
    node.assign("a", guarded(file("/srv/new")));
    node.run_for(10 * WHILE);
    set_room(&node, true);
    node.edit_spec(|spec| spec.assignments[0].retry = Some("1".into()));
    assert!(node.run_until(Duration::from_secs(1), |node| node.content("/srv/new").is_some()));
}

#[test]
fn a_drain_is_only_asked_for_while_they_pass() {
    let mut node = Node::new(Fake::new(0));
    node.grants_drains = false;
    let files = json!([{"path": "/srv/new", "content": "x", "disruption": "Drain"}]);
    node.assign("a", guarded(json!({"files": files})));
    assert_eq!(wait_failed(&mut node).needs, None);

    let needs_drain = |node: &Node| node.config("a").is_some_and(|it| it.needs.is_some());
    set_room(&node, true);
    assert!(node.run_until(WHILE, needs_drain));
    set_room(&node, false);
    assert!(node.run_until(Duration::from_secs(601), |node| !needs_drain(node)));
    wait_failed(&mut node);

    set_room(&node, true);
    node.grants_drains = true;
    node.settle();
}

#[test]
fn they_do_not_run_again_wherever_the_agent_is_killed() {
    for effects in 1..60 {
        let mut node = Node::new(Fake::new(0));
        node.loses_power = effects % 2 == 0;
        set_room(&node, true);
        let run = format!("rm {ROOM}\ntouch /srv/done");
        let script = json!({"name": "s", "run": run, "check": "test /srv/done"});
        let files = json!([{"path": "/srv/new", "content": "x", "disruption": "Reboot"}]);
        node.assign("a", guarded(json!({"scripts": [script], "files": files})));
        node.kill_after(effects);
        node.settle();
        assert!(node.content(ROOM).is_none(), "killed after {effects}");
    }
}

#[test]
fn they_block_no_repair_rollback_undo_or_revert() {
    let mut node = Node::new(Fake::new(0));
    node.confirm_within = Some(Duration::from_secs(600));
    set_room(&node, true);
    node.assign("a", guarded(file("/srv/one")));
    node.settle();
    set_room(&node, false);
    node.host.machine().set_file("/srv/one", None);
    assert!(node.run_until(WHILE, |node| node.content("/srv/one").is_some()));

    node.assign("a", json!({"scripts": [{"name": "bad", "run": "test /srv/never"}]}));
    assert!(node.run_until(WHILE, |node| node.content("/srv/one").is_none()));
    assert!(node.run_until(WHILE, |node| node.content("/srv/one").is_some()));

    node.assign("a", guarded(file("/srv/two")));
    node.edit_spec(|spec| spec.assignments[0].undoes = true);
    node.settle();
    node.revert("a");
    node.settle();
    assert!(node.content("/srv/two").is_none());
}

#[test]
fn an_undo_does_not_waive_them_on_a_node_that_never_had_the_config() {
    let mut node = Node::new(Fake::new(0));
    node.assign("a", guarded(file("/srv/new")));
    node.edit_spec(|spec| spec.assignments[0].undoes = true);
    wait_failed(&mut node);
}

#[test]
fn an_audit_shows_the_failure_before_the_changes() {
    let mut node = Node::new(Fake::new(0));
    node.assign("a", guarded(file("/srv/new")));
    node.edit_spec(|spec| spec.assignments[0].mode = Mode::Audit);
    node.settle();
    let plan = node.config("a").unwrap().plan.iter();
    let plan = Vec::from_iter(plan.map(|it| format!("{} {}", it.resource, it.action)));
    assert_eq!(plan, ["precondition:room fail", "file:/srv/new create"]);
}
