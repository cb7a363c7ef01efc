//! When a revision is confirmed, when it is rolled back, and what follows.

use std::time::Duration;

use hostconfig_crds::{
    conditions::{HEALTHY, READY, is_true},
    host_config::Mode,
    host_state::{ConfigReport, Phase},
};
use serde_json::{Value, json};

use super::node::{CUT, KUBELET_FILE, Node};
use crate::{
    host::fake::{Action, Fake},
    model::Moment,
};

pub const SECOND: Duration = Duration::from_secs(1);
pub const WITHIN: Duration = Duration::from_secs(60);

pub fn node() -> Node {
    let host = Fake::new(0);
    let files = [
        ("/srv/other", "key=0\n"),
        (KUBELET_FILE, "stock"),
        ("/proc/sys/net/key", "0\n"),
        ("/etc/sysctl.d/README", ""),
    ];
    files
        .into_iter()
        .for_each(|(path, content)| host.machine().set_file(path, Some(content.into())));
    ["app.service", "kubelet.service"]
        .into_iter()
        .for_each(|it| host.machine().set_running(it, true));
    host.machine().move_to(Moment(Duration::from_secs(1005)));
    let mut node = Node::new(host);
    node.confirm_within = Some(WITHIN);
    node
}

pub fn reason(report: &ConfigReport) -> &str {
    &report.condition(READY).unwrap().reason
}

/// And is healthy again, with no drain.
pub fn is_rolled_back(node: &Node) -> bool {
    let is_healthy =
        |it: &ConfigReport| reason(it) == "RolledBack" && is_true(&it.conditions, HEALTHY);
    node.config("a").is_some_and(is_healthy) && node.spec.granted().is_empty()
}

#[track_caller]
pub fn assert_nothing_is_guarded(node: &Node) {
    assert_eq!(node.host.machine().guard, None);
    let store = node.store();
    let trials = &store.records.borrow().trials;
    assert!(trials.configs.values().all(|it| it.checkpoint.restores.is_empty()));
}

#[track_caller]
pub fn wait_rolled_back(node: &mut Node) -> ConfigReport {
    assert!(node.run_until(900 * SECOND, is_rolled_back), "{:#?}", node.report);
    assert_nothing_is_guarded(node);
    node.config("a").unwrap().clone()
}

pub fn file(content: &str) -> Value {
    json!({"files": [{"path": "/srv/a", "content": content}]})
}

pub fn with(mut revision: Value, more: Value) -> Value {
    revision.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    revision
}

pub fn unhealthy(content: &str) -> Value {
    with(
        file(content),
        json!({"healthChecks": [{"name": "up", "run": "test /srv/never", "timeout": "5s"}]}),
    )
}

pub fn kubelet(content: &str, disruption: Option<&str>) -> Value {
    json!({"files": [{"path": KUBELET_FILE, "content": content, "disruption": disruption}]})
}

pub fn on_first_revision() -> Node {
    let mut node = node();
    node.assign("a", file("1"));
    node.settle();
    node
}

pub fn has_written(content: &'static str) -> impl Fn(&Node) -> bool {
    move |node| node.content("/srv/a").as_deref() == Some(content)
}

#[test]
fn without_rollback_nothing_is_recorded_armed_or_waited_for() {
    let mut node = node();
    node.confirm_within = None;
    node.observer = std::rc::Rc::new(|node, _| assert_eq!(node.host.machine().guard, None));
    node.assign("a", file("1"));
    assert!(
        node.run_until(SECOND / 100, |it| it
            .config("a")
            .is_some_and(|it| it.phase == Phase::Ready))
    );
    assert!(node.store().records.borrow().trials.configs.is_empty());
}

#[test]
fn a_change_is_ready_just_after_the_next_renewal_of_the_lease_and_not_before() {
    let mut node = on_first_revision();
    node.run_for(3 * SECOND);
    node.assign("a", file("2"));
    node.run_for(6 * SECOND);
    assert_eq!(reason(node.config("a").unwrap()), "Confirming");
    assert!(node.host.machine().guard.is_some() && has_written("2")(&node));
    node.run_for(SECOND + SECOND / 5);
    assert_eq!(node.config("a").unwrap().phase, Phase::Ready);
    assert_nothing_is_guarded(&node);
}

#[test]
fn the_previous_revision_is_enforced_again_and_the_failed_one_is_tried_only_on_retry() {
    let mut node = on_first_revision();
    node.assign("a", unhealthy("2"));
    let report = wait_rolled_back(&mut node);
    assert_eq!((report.phase, report.enforcing.as_deref()), (Phase::Failed, Some("a-0")));
    assert_eq!(
        (&*report.resources[0].resource, &*report.resources[0].reason),
        ("healthCheck:up", "HealthCheckFailed")
    );
    node.end_agent();
    node.host.machine().set_file("/srv/a", None);
    node.actions.clear();
    node.run_for(3000 * SECOND);
    assert!(has_written("1")(&node) && is_rolled_back(&node));
    assert_eq!(node.actions, [Action::Wrote("/srv/a".into())]);

    node.host.machine().set_file("/srv/never", Some(String::new()));
    node.edit_spec(|spec| spec.assignments[0].retry = Some("now".into()));
    node.settle();
    assert!(has_written("2")(&node));
}

#[test]
fn a_first_revision_leaves_nothing_and_the_next_good_one_is_applied() {
    let mut node = node();
    node.assign("a", unhealthy("1"));
    assert_eq!(wait_rolled_back(&mut node).enforcing, None);
    assert_eq!((node.content("/srv/a"), &node.report.as_ref().unwrap().retained), (None, &vec![]));
    node.assign("a", file("2"));
    node.settle();
    assert!(has_written("2")(&node));
}

#[test]
fn a_revision_that_replaces_an_unconfirmed_one_goes_back_to_the_last_that_was_confirmed() {
    let mut node = on_first_revision();
    node.assign(
        "a",
        json!({"files": [{"path": "/srv/a", "content": "2"}, {"path": "/srv/b", "content": "2"}]}),
    );
    assert!(node.run_until(SECOND, has_written("2")));
    node.assign("a", unhealthy("3"));
    assert_eq!(wait_rolled_back(&mut node).enforcing.as_deref(), Some("a-0"));
    assert_eq!((node.content("/srv/a").unwrap(), node.content("/srv/b")), ("1".into(), None));
}

#[test]
fn a_slow_script_is_waited_for_whatever_becomes_of_the_agent() {
    for restarts in [false, true] {
        let mut node = on_first_revision();
        let slow = json!({"scripts": [{"name": "slow", "run": "sleep 500000"}]});
        node.tick = SECOND;
        node.assign("a", with(file("2"), slow));
        for _ in 0..(if restarts { 10 } else { 0 }) {
            node.run_for(50 * SECOND);
            node.end_agent();
        }
        node.run_for(100 * SECOND);
        node.settle();
        assert!(has_written("2")(&node));
    }
}

#[test]
fn so_are_slow_checks_and_validators() {
    let checks = Vec::from_iter(
        (0..5).map(|n| json!({"name": format!("s{n}"), "run": "true", "check": "sleep 50000"})),
    );
    let mut node = node();
    node.assign("a", with(file("1"), json!({"scripts": checks})));
    node.settle();
    let mut second = with(file("2"), json!({"scripts": checks}));
    let validated = json!({"path": "/srv/b", "content": "b", "validate": "sleep 90000"});
    second["files"].as_array_mut().unwrap().push(validated);
    node.assign("a", second);
    node.settle();
    assert!(has_written("2")(&node));
}

#[test]
fn an_agent_that_keeps_crashing_does_not_put_the_rollback_off() {
    let mut node = on_first_revision();
    node.host.machine().slow_one_in = 8;
    node.assign(
        "a",
        with(file("2"), json!({"scripts": [{"name": "cut", "run": format!("touch {CUT}")}]})),
    );
    assert!(node.run_until(WITHIN, |node| node.content(CUT).is_some()));
    for _ in 0..5 {
        node.run_for(45 * SECOND);
        node.end_agent();
    }
    assert!(has_written("1")(&node));
}

#[test]
fn an_outage_rolls_a_good_change_back_at_the_deadline_and_it_is_then_tried_again() {
    let mut node = on_first_revision();
    node.assign("a", file("2"));
    assert!(node.run_until(SECOND, has_written("2")));
    node.host.machine().set_file(CUT, Some(String::new()));
    assert!(!node.run_until(WITHIN - SECOND, has_written("1")));
    assert!(node.run_until(2 * SECOND, has_written("1")));
    node.run_for(SECOND);
    node.host.machine().set_file(CUT, None);
    node.settle();
    assert!(has_written("2")(&node));
}

#[test]
fn nothing_is_rolled_back_on_a_paused_node_until_it_is_resumed() {
    let mut node = on_first_revision();
    node.assign("a", unhealthy("2"));
    assert!(node.run_until(SECOND, has_written("2")));
    node.edit_spec(|spec| spec.paused = vec!["*".into()]);
    assert!(!node.run_until(10 * WITHIN, has_written("1")));
    node.edit_spec(|spec| spec.paused.clear());
    wait_rolled_back(&mut node);
}

#[test]
fn a_config_that_goes_is_rolled_back_first_but_audit_and_halt_keep_the_change() {
    type Edit = fn(&mut Node);
    let edits: [(Edit, &str); 3] = [
        (|node| node.edit_spec(|spec| spec.assignments.clear()), "1"),
        (|node| node.edit_spec(|spec| spec.assignments[0].mode = Mode::Audit), "2"),
        (|node| node.edit_spec(|spec| spec.assignments[0].confirm_within = None), "2"),
    ];
    for (edit, left) in edits {
        let mut node = on_first_revision();
        node.assign("a", unhealthy("2"));
        assert!(node.run_until(SECOND, has_written("2")));
        edit(&mut node);
        node.run_for(10 * WITHIN);
        assert!(has_written(left)(&node));
        assert_nothing_is_guarded(&node);
        assert!(node.store().records.borrow().trials.configs.is_empty());
    }
}

#[test]
fn what_cannot_be_undone_is_listed_and_another_configs_resource_is_left_alone() {
    let mut node = node();
    let scripts = json!({"scripts": [{"name": "once", "run": "touch /srv/made"}]});
    node.assign("a", with(unhealthy("1"), scripts));
    assert!(node.run_until(SECOND, has_written("1")));
    node.confirm_within = None;
    node.assign("b", file("1"));
    let report = wait_rolled_back(&mut node);
    let listed =
        Vec::from_iter(report.resources[1..].iter().map(|it| (&*it.resource, &*it.message)));
    assert_eq!(
        listed,
        [
            ("file:/srv/a", "not undone: the config b declares the resource as it is now"),
            ("script:once", "not undone: it has no `revert`"),
        ]
    );
    assert_eq!(node.actions.iter().filter(|it| **it == Action::Wrote("/srv/a".into())).count(), 1);
}

#[test]
fn with_no_room_the_change_waits_until_there_is_some() {
    let mut node = on_first_revision();
    node.host.machine().free_bytes = 0;
    node.assign("a", file("2"));
    assert!(!node.run_until(10 * WITHIN, has_written("2")));
    assert_eq!(reason(node.config("a").unwrap()), "DiskFull");
    node.host.machine().free_bytes = 1;
    node.settle();
    assert!(has_written("2")(&node));
}

#[test]
fn the_guard_reboots_once_and_only_a_node_that_is_drained() {
    let reboots = |node: &Node| node.actions.iter().filter(|it| **it == Action::Rebooted).count();
    let mut node = node();
    node.assign("a", kubelet("bad", Some("Reboot")));
    let cause = &wait_rolled_back(&mut node).resources[0];
    assert!(cause.message.contains("the guard on the host"), "{cause:?}");
    assert_eq!((reboots(&node), node.content(KUBELET_FILE).unwrap()), (2, "stock".into()));

    let mut node = self::node();
    node.assign("a", with(unhealthy("1"), kubelet("good", Some("Reboot"))));
    assert!(node.run_until(WITHIN, |node| reboots(node) == 1));
    node.grants_drains = false;
    node.edit_spec(|spec| spec.drain = None);
    let report = wait_rolled_back(&mut node);
    assert!(report.resources[1].message.contains("needs a reboot by hand"), "{report:?}");
    assert_eq!(reboots(&node), 1);
}

#[test]
fn a_change_that_is_rolled_back_before_its_reboot_needs_none() {
    let mut node = node();
    let failing =
        json!({"scripts": [{"name": "fails", "run": "test /srv/never", "revert": "true"}]});
    node.assign("a", with(kubelet("bad", Some("Reboot")), failing));
    wait_rolled_back(&mut node);
    assert!(!node.actions.contains(&Action::Rebooted));
}

#[test]
fn the_nodes_history_has_the_change_and_its_way_back() {
    let mut node = on_first_revision();
    node.assign("a", unhealthy("2"));
    wait_rolled_back(&mut node);
    node.host.machine().set_file("/srv/a", None);
    node.run_for(SECOND);
    let history = node.report.unwrap().history.into_iter();
    let lines = history.map(|it| {
        format!(
            "{} {} {} {}",
            it.revision,
            it.resource,
            it.action.split(": h").next().unwrap(),
            it.repair
        )
    });
    assert_eq!(
        Vec::from_iter(lines),
        [
            "a-0 file:/srv/a create false",
            "a-0  confirmed false",
            "a-1 file:/srv/a update content false",
            "a-1  rolling back false",
            "a-1 file:/srv/a roll back: update content false",
            "a-1  rolled back false",
            "a-0 file:/srv/a create true",
        ]
    );
}
