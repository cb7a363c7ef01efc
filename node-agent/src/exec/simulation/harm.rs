//! With default settings, harm is rolled back, and nothing else is.

use std::rc::Rc;

use hostconfig_crds::{
    conditions::{HEALTHY, is_true},
    host_state::Phase,
    resources::RemovalPolicy,
    values,
};
use serde_json::{Value, json};

use super::{
    node::{CUT, Node, PORT_BLOCKED},
    rollbacks::{
        SECOND, assert_nothing_is_guarded, file, has_written, is_rolled_back, reason, unhealthy,
        wait_rolled_back, with,
    },
};
use crate::host::fake::{FIREWALL, Fake, RUNTIME_CONFIG};

/// While this file exists, `app.service` doesn't start.
const BREAKS_APP: &str = "/srv/breaks-app.service";

/// Has the first revision of the config `a`, and the config `b` with a service and a health check.
fn node() -> Node {
    let host = Fake::new(0);
    host.machine().install_node();
    host.machine().set_file("/srv/backend", Some(String::new()));
    let mut node = Node::new(host);
    node.confirm_within = Some(values::Duration::from_secs(300).0);
    (node.harm_only, node.removal_policy) = (true, RemovalPolicy::RevertDropped);
    node.tick = SECOND / 10;
    let check = json!({"name": "backend", "run": "test /srv/backend", "timeout": "15s"});
    node.assign(
        "b",
        json!({"services": [{"name": "app", "state": "Running"}], "healthChecks": [check]}),
    );
    node.assign("a", file("1"));
    node.settle();
    node.run_for(33 * SECOND);
    node
}

/// The script takes a moment, since the fake's clock would else give a question the same time as the change after it.
fn script(run: &str, revert: &str) -> Value {
    let [run, revert] = [run, revert].map(|text| format!("sleep 10\n{text}"));
    with(file("2"), json!({"scripts": [{"name": "change", "run": run, "revert": revert}]}))
}

fn toggling(path: &str) -> Value {
    script(&format!("touch {path}"), &format!("rm {path}"))
}

fn killing_app() -> Value {
    script(&format!("touch {BREAKS_APP}\nstop app.service"), &format!("rm {BREAKS_APP}"))
}

fn set(node: &Node, path: &str, exists: bool) {
    node.host.machine().set_file(path, exists.then(String::new));
}

fn is_ready(config: &'static str) -> impl Fn(&Node) -> bool {
    move |node| node.config(config).is_some_and(|it| it.phase == Phase::Ready)
}

fn never_rolls_back(node: &mut Node, config: &'static str) {
    node.observer = Rc::new(move |node, _| {
        let reason = node.config(config).map(reason).unwrap_or_default();
        assert!(!reason.starts_with("Roll"), "{}", node.status());
    });
}

#[test]
fn a_harmless_edit_waits_for_no_lease_and_the_first_node_watches_what_is_restarted() {
    let restart = json!({"services": [{"name": "app", "restartOn": [{"file": "/srv/a"}]}]});
    for (goes_first, revision, least, most) in [
        (false, file("2"), 0.0, 0.1),
        (true, file("2"), 0.2, 0.4),
        (false, with(file("2"), restart.clone()), 2.0, 3.0),
        (true, with(file("2"), restart), 10.0, 21.0),
    ] {
        let mut node = node();
        node.goes_first = goes_first;
        let start = node.host.machine().now;
        node.assign("a", revision);
        assert!(node.run_until(30 * SECOND, is_ready("a")), "{}", node.status());
        let taken = node.host.machine().now.since(start).as_secs_f64();
        assert!((least..=most).contains(&taken), "{taken} s, not {least} s to {most} s");
        assert_eq!(node.host.machine().guard, None);
        node.run_for(11 * SECOND);
        assert!(node.store().records.borrow().trials.configs.is_empty());
    }
}

#[test]
fn each_kind_of_harm_is_rolled_back_in_time_and_named() {
    let unreverted = with(
        file("2"),
        json!({"scripts": [{"name": "s", "run": format!("sleep 10\ntouch {FIREWALL}")}]}),
    );
    let mut sandbox_typo = file("2");
    sandbox_typo["files"] =
        json!([sandbox_typo["files"][0], {"path": RUNTIME_CONFIG, "content": "# no-such-image"}]);
    for (revision, seconds, words) in [
        (killing_app(), 25, "service:app: it belongs to the config b"),
        (script("rm /srv/backend", "touch /srv/backend"), 20, "healthCheck:backend: it belongs"),
        (script("stop kubelet.service", "true"), 25, "kubelet.service"),
        (script("stop containerd.service", "true"), 25, "containerd.service"),
        (sandbox_typo, 40, "can't start a pod"),
        (toggling(CUT), 62, "a new connection to the API server failed"),
        (toggling(PORT_BLOCKED), 62, "kubelet's port"),
        (unreverted, 62, "a new connection to the API server failed"),
    ] {
        let mut node = node();
        node.assign("a", revision);
        assert!(node.run_until(SECOND, has_written("2")));
        assert!(node.run_until(seconds * SECOND, has_written("1")), "{words}{}", node.status());
        let report = wait_rolled_back(&mut node);
        let message = &report.conditions[0].message;
        assert!(message.contains(words), "{message}");
        node.run_for(600 * SECOND);
        assert!(is_rolled_back(&node) && is_ready("b")(&node), "{words}{}", node.status());
        assert!(node.host.machine().units.values().all(|unit| unit.since.is_some()), "{words}");
    }
}

#[test]
fn a_script_whose_firewall_rules_were_taken_away_runs_again_on_retry() {
    let mut node = node();
    node.assign(
        "a",
        json!({"scripts": [{"name": "s", "run": format!("sleep 10\ntouch {FIREWALL}")}]}),
    );
    wait_rolled_back(&mut node);
    node.edit_spec(|spec| spec.assignments.iter_mut().for_each(|it| it.retry = Some("now".into())));
    assert!(node.run_until(SECOND, |node| node.content(FIREWALL).is_some()));
}

#[test]
fn a_service_that_dies_just_after_the_confirmation_still_takes_the_change_back() {
    for (delay, expected) in [(5, "1"), (15, "2")] {
        let mut node = node();
        node.assign("a", file("2"));
        node.settle();
        node.run_for(delay * SECOND);
        set(&node, BREAKS_APP, true);
        node.host.machine().set_running("app.service", false);
        node.run_for(100 * SECOND);
        assert_eq!(node.content("/srv/a").unwrap(), expected);
    }
}

#[test]
fn a_node_is_healthy_again_only_once_what_was_harmed_works() {
    let mut node = node();
    node.assign("a", script(&format!("touch {BREAKS_APP}\nstop app.service"), "true"));
    node.run_for(300 * SECOND);
    let report = node.config("a").unwrap();
    assert_eq!((reason(report), is_true(&report.conditions, HEALTHY)), ("RolledBack", false));
    set(&node, BREAKS_APP, false);
    wait_rolled_back(&mut node);
}

#[test]
fn what_merely_cannot_be_applied_is_retried_through_an_outage_and_never_rolled_back() {
    let late = json!({"scripts": [{"name": "late", "run": "sleep 20000\ntest /srv/never"}]});
    for revision in [with(file("2"), late), unhealthy("2")] {
        let mut node = node();
        (node.goes_first, node.tick) = (true, SECOND);
        never_rolls_back(&mut node, "a");
        node.assign("a", revision);
        node.run_for(1000 * SECOND);
        assert!(node.run_until(60 * SECOND, |node| node.host.machine().guard.is_none()));
        set(&node, CUT, true);
        node.run_for(1000 * SECOND);
        assert!(has_written("2")(&node));
        set(&node, CUT, false);
        set(&node, "/srv/never", true);
        node.settle();
    }
}

#[test]
fn harm_after_a_long_wait_takes_back_that_revision_and_no_earlier_one() {
    let mut node = node();
    node.assign("a", unhealthy("stuck"));
    node.run_for(100 * SECOND);
    let mut harmful = killing_app();
    harmful["scripts"][0]["run"] =
        json!(format!("test /srv/go\ntouch {BREAKS_APP}\nstop app.service"));
    node.assign("a", harmful);
    node.run_for(1000 * SECOND);
    assert!(has_written("2")(&node));
    set(&node, "/srv/go", true);
    assert!(node.run_until(400 * SECOND, has_written("stuck")), "{}", node.status());
}

#[test]
fn what_was_broken_already_is_not_held_against_a_change() {
    let mut node = node();
    never_rolls_back(&mut node, "a");
    set(&node, BREAKS_APP, true);
    set(&node, PORT_BLOCKED, true);
    set(&node, "/srv/backend", false);
    node.host.machine().set_running("app.service", false);
    node.run_for(10 * SECOND);
    node.assign("a", script("true", "true"));
    assert!(node.run_until(5 * SECOND, is_ready("a")), "{}", node.status());

    node.host.machine().set_running("kubelet.service", false);
    node.assign("a", file("3"));
    node.run_for(600 * SECOND);
    assert!(has_written("3")(&node));
    node.assign("a", json!({"services": [{"name": "kubelet", "state": "Running"}]}));
    assert!(node.run_until(30 * SECOND, is_ready("a")), "{}", node.status());
}

#[test]
fn a_good_change_that_meets_an_outage_ends_up_applied() {
    for (outage, restarts) in [(30, false), (70, false), (70, true), (3000, true)] {
        let mut node = node();
        node.assign("a", script("sleep 1000", "true"));
        assert!(node.run_until(SECOND, has_written("2")));
        set(&node, CUT, true);
        node.run_for(outage * SECOND);
        assert!(has_written(if outage > 60 { "1" } else { "2" })(&node));
        if restarts {
            node.end_agent();
        }
        set(&node, CUT, false);
        node.settle();
        assert!(has_written("2")(&node));
    }
}

#[test]
fn a_change_that_cuts_the_node_off_for_a_while_beyond_its_rollback_is_tried_only_twice() {
    let mut node = node();
    node.assign("a", script(&format!("touch {CUT}"), "true"));
    for _ in 0..2 {
        assert!(node.run_until(10 * SECOND, has_written("2")));
        assert!(node.run_until(70 * SECOND, has_written("1")));
        node.run_for(20 * SECOND);
        set(&node, CUT, false);
    }
    assert!(!node.run_until(600 * SECOND, has_written("2")));
}

#[test]
fn of_two_changes_that_come_together_only_the_guilty_one_stays_rolled_back() {
    let beside = json!({"files": [{"path": "/srv/c", "content": "c"}]});
    let later = with(
        beside.clone(),
        json!({"scripts": [{"name": "z", "run": "sleep 100", "revert": "true"}]}),
    );
    for guilty in [killing_app(), toggling(CUT), toggling(PORT_BLOCKED)] {
        for innocent in [&beside, &later] {
            let mut node = node();
            node.goes_first = true;
            node.assign("a", guilty.clone());
            node.assign("c", innocent.clone());
            node.run_for(400 * SECOND);
            assert!(is_rolled_back(&node) && is_ready("c")(&node), "{}", node.status());
            assert_eq!(node.content("/srv/c").as_deref(), Some("c"));
        }
    }
}

#[test]
fn deleting_a_config_in_mid_trial_takes_back_only_harm() {
    for (revision, left) in [(script("true", "true"), "2"), (killing_app(), "1")] {
        let mut node = node();
        node.goes_first = true;
        node.assign("a", revision);
        node.run_for(SECOND);
        node.edit_spec(|spec| spec.assignments.retain(|it| it.config != "a"));
        node.run_for(100 * SECOND);
        assert!(has_written(left)(&node) && node.config("a").is_none(), "{}", node.status());
        assert_nothing_is_guarded(&node);
    }
}

#[test]
fn with_no_room_for_the_guard_a_change_is_still_made_and_rolled_back() {
    let mut node = node();
    node.host.machine().free_bytes = 0;
    node.assign("a", killing_app());
    assert!(node.run_until(SECOND, has_written("2")));
    wait_rolled_back(&mut node);
}

#[test]
fn the_check_of_a_config_whose_next_revision_is_on_its_way_is_not_watched() {
    let mut node = node();
    never_rolls_back(&mut node, "a");
    node.assign("a", script("rm /srv/backend", "true"));
    node.edit_spec(|spec| spec.assignments[1].outdated_checks = vec!["b".into()]);
    assert!(node.run_until(5 * SECOND, is_ready("a")), "{}", node.status());
}

#[test]
fn a_change_that_breaks_its_service_and_the_firewall_loses_both_even_beside_a_trial_from_before_a_boot()
 {
    let mut node = node();
    node.goes_first = true;
    node.assign("c", json!({"services": [{"name": "other", "state": "Running"}]}));
    node.run_for(SECOND);
    node.end_agent();
    node.host.machine().boot();
    node.run_for(SECOND);
    let run = format!("sleep 10\ntouch {FIREWALL}\ntouch {BREAKS_APP}");
    node.assign(
        "a",
        json!({
            "scripts": [{"name": "s", "run": run, "revert": format!("rm {BREAKS_APP}")}],
            "services": [{"name": "app", "restartOn": [{"script": "s"}]}],
        }),
    );
    assert!(node.run_until(SECOND, |node| node.content(FIREWALL).is_some()));
    assert!(node.run_until(30 * SECOND, is_rolled_back), "{}", node.status());
    assert_eq!(node.content(FIREWALL), None);
}
