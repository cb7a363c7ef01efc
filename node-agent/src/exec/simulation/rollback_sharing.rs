//! Rollbacks on a node where other configs share the resources, or run jobs of their own.

use serde_json::{Value, json};

use super::{
    node::{CUT, Node},
    rollbacks::{
        SECOND, WITHIN, file, has_written, kubelet, node, on_first_revision, reason, unhealthy,
        wait_rolled_back, with,
    },
};
use crate::host::fake::Event;

fn edit(name: &str, value: &str) -> Value {
    let line = json!({"match": "^key=", "value": value});
    json!({"fileEdits": [{"name": name, "path": "/srv/other", "line": line}]})
}

fn failing_after(timeout: &str) -> Value {
    json!({"healthChecks": [{"name": "up", "run": "test /srv/never", "timeout": timeout}]})
}

fn has_rolled_back(node: &Node, config: &str) -> bool {
    node.config(config).is_some_and(|it| reason(it) == "RolledBack")
}

#[test]
fn a_restore_gives_way_only_on_the_fields_that_another_config_declares() {
    let replaced = json!({"files": [{"path": "/srv/other", "content": "key=0\nbad\n"}]});
    let baselines = [
        json!({"files": [{"path": "/srv/other", "owner": "root"}]}),
        json!({"files": [{"path": "/srv/other", "group": "root", "mode": "0644"}]}),
        edit("same", "key=0"),
    ];
    for baseline in baselines {
        let mut node = node();
        node.assign("baseline", baseline.clone());
        node.settle();
        node.assign("a", with(replaced.clone(), failing_after("5s")));
        let report = wait_rolled_back(&mut node);
        assert_eq!(node.content("/srv/other").unwrap(), "key=0\n", "{baseline}");
        assert_eq!(report.resources.len(), 1, "{report:?}");
    }
}

#[test]
fn a_file_that_the_failed_revision_made_goes_though_another_config_sets_its_owner() {
    let mut node = node();
    node.assign("a", unhealthy("1"));
    assert!(node.run_until(SECOND, has_written("1")));
    node.confirm_within = None;
    node.assign("b", json!({"files": [{"path": "/srv/a", "owner": "root"}]}));
    wait_rolled_back(&mut node);
    assert_eq!(node.content("/srv/a"), None);
}

#[test]
fn a_bad_change_that_two_configs_bring_goes_whichever_fails_first() {
    let sysctl = json!({"sysctls": [{"name": "net.key", "value": "9"}]});
    let changes = [
        (edit("one", "key=bad"), edit("one", "key=bad")),
        (edit("one", "key=bad"), edit("another", "key=bad")),
        (file("bad"), file("bad")),
        (kubelet("worse", None), kubelet("worse", None)),
        (sysctl.clone(), sysctl),
        (json!({"packages": [{"name": "app-1"}]}), json!({"packages": [{"name": "app-1"}]})),
    ];
    for (first, second) in changes {
        for (timeouts, delay) in
            [(["2s", "9s"], 0), (["9s", "2s"], 0), (["5s", "5s"], 0), (["5s", "9s"], 2)]
        {
            let mut node = node();
            let host = |node: &Node| {
                let machine = node.host.machine();
                format!("{:?}", (&machine.files, &machine.packages))
            };
            let before = host(&node);
            node.assign("a", with(first.clone(), failing_after(timeouts[0])));
            if delay > 0 {
                node.run_for(delay * SECOND);
            }
            node.assign("b", with(second.clone(), failing_after(timeouts[1])));
            let are_back = |node: &Node| has_rolled_back(node, "a") && has_rolled_back(node, "b");
            assert!(node.run_until(10 * WITHIN, are_back), "{:#?}", node.report);
            assert_eq!(host(&node), before, "{second} {timeouts:?}");
        }
    }
}

#[test]
fn a_config_that_only_shares_a_change_is_not_confirmed_while_that_cuts_the_node_off() {
    let mut node = node();
    let cut = json!({"files": [{"path": CUT, "content": ""}]});
    node.assign("a", cut.clone());
    node.assign("b", cut);
    assert!(node.run_until(SECOND, |node| node.content(CUT).is_some()));
    assert!(node.run_until(WITHIN + 5 * SECOND, |node| node.content(CUT).is_none()));
}

#[test]
fn other_configs_jobs_do_not_keep_a_cut_off_node_down() {
    let others = [
        json!({"packages": [{"name": "missing"}]}),
        json!({"scripts": [{"name": "fails", "run": "sleep 3000\ntest /srv/never"}]}),
    ];
    for other in others {
        let mut node = node();
        (node.confirm_within, node.tick) = (None, SECOND / 10);
        node.assign("other", other.clone());
        node.confirm_within = Some(WITHIN);
        let failing = json!({"services": [{"name": "app", "state": "Running"}]});
        node.assign("a", with(json!({"files": [{"path": CUT, "content": ""}]}), failing));
        assert!(node.run_until(WITHIN, |node| node.content(CUT).is_some()));
        let is_back = node.run_until(WITHIN + 10 * SECOND, |node| node.content(CUT).is_none());
        assert!(is_back, "{other}");
    }
}

#[test]
fn a_reachable_node_waits_for_another_configs_long_script() {
    let mut node = on_first_revision();
    node.tick = SECOND;
    let own = json!({"scripts": [{"name": "own", "run": "sleep 2000"}, {"name": "last", "run": "touch /srv/last"}]});
    node.assign("a", with(file("2"), own));
    assert!(node.run_until(SECOND, has_written("2")));
    node.confirm_within = None;
    node.assign("b", json!({"scripts": [{"name": "slow", "run": "sleep 300000"}]}));
    node.settle();
    assert!(has_written("2")(&node) && node.content("/srv/last").is_some());
}

#[test]
fn an_event_at_any_moment_of_a_rollback_finds_no_stale_resource() {
    let mut node = on_first_revision();
    node.host.machine().slow_one_in = 2;
    node.assign("a", with(unhealthy("2"), edit("one", "key=1")));
    for _ in 0..3000 {
        node.host.machine().events.push(Event::Path("/srv/other".into()));
        node.run_for(SECOND / 200);
    }
    wait_rolled_back(&mut node);
    assert!(has_written("1")(&node));
}

#[test]
fn a_service_that_two_failed_configs_have_started_is_stopped_again() {
    let started = json!({"services": [{"name": "app", "state": "Running"}]});
    for delay in [0, 2] {
        let mut node = node();
        node.host.machine().set_running("app.service", false);
        node.assign("a", with(started.clone(), failing_after("20s")));
        node.run_for(delay * SECOND);
        node.assign("b", with(started.clone(), failing_after("30s")));
        let are_back = |node: &Node| has_rolled_back(node, "a") && has_rolled_back(node, "b");
        assert!(node.run_until(10 * WITHIN, are_back), "{}", node.status());
        assert_eq!(node.host.machine().units["app.service"].since, None, "{delay}");
    }
}

#[test]
fn a_revision_is_not_confirmed_on_contact_from_before_a_repair() {
    let mut node = node();
    node.confirm_within = None;
    node.assign(
        "0-first",
        json!({"scripts": [{"name": "boot", "everyBoot": true, "run": "sleep 25000"}]}),
    );
    node.settle();
    node.confirm_within = Some(WITHIN);
    let cut = json!({"name": "cut", "check": format!("test {CUT}"), "run": format!("touch {CUT}"), "revert": format!("rm {CUT}")});
    node.assign("a", json!({"scripts": [cut]}));
    node.run_for(2 * SECOND);
    assert!(node.content(CUT).is_some());
    // The boot ends the cut, and its repair then waits for the other config's script.
    node.end_agent();
    node.host.machine().boot();
    node.host.machine().set_file(CUT, None);
    node.run_for(5 * WITHIN);
    assert!(node.content(CUT).is_none() && has_rolled_back(&node, "a"), "{}", node.status());
}

#[test]
fn a_resource_that_is_left_to_a_config_that_then_fails_keeps_its_original() {
    let shared = json!({"files": [{"path": "/srv/other", "content": "ours"}]});
    let mut node = node();
    node.assign("old", shared.clone());
    node.settle();
    node.assign("a", with(shared.clone(), failing_after("20s")));
    node.run_for(2 * SECOND);
    node.revert("old");
    wait_rolled_back(&mut node);
    assert_eq!(node.content("/srv/other").unwrap(), "ours");
    let retained = &node.report.as_ref().unwrap().retained;
    assert!(retained[0].resource == "file:/srv/other" && retained[0].message.is_some());

    node.assign("a", shared);
    node.settle();
    node.revert("a");
    node.settle();
    assert_eq!(node.content("/srv/other").unwrap(), "key=0\n");
}
