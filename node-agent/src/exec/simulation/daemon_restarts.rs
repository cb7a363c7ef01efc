//! A change to a file that kubelet or the runtime reads at start restarts that daemon.

use std::{path::Path, time::Duration};

use hostconfig_crds::host_config::Mode;
use serde_json::{Value, json};

use super::{
    node::Node,
    rollbacks::{SECOND, WITHIN, unhealthy, wait_rolled_back, with},
};
use crate::host::fake::{Action, Fake, KUBELET_CONFIG, RUNTIME_CONFIG};

const KUBELET: &str = "kubelet.service";
const RUNTIME: &str = "containerd.service";
const DROP_IN: &str = "/etc/kubernetes/kubelet.conf.d/10.conf";

fn node() -> Node {
    let host = Fake::new(0);
    host.machine().install_node();
    let later = host.machine().now + 5 * SECOND;
    host.machine().move_to(later);
    let mut node = Node::new(host);
    node.tick = Duration::from_millis(500);
    node
}

fn drop_in(content: &str) -> Value {
    json!({"files": [{"path": DROP_IN, "content": content}]})
}

/// Settles, and returns the daemons that have been restarted since the last call, in order.
#[track_caller]
fn restarted(node: &mut Node) -> Vec<&'static str> {
    node.settle();
    let daemon = |action: Action| {
        [KUBELET, RUNTIME].into_iter().find(|it| action == Action::Operated(it.to_string()))
    };
    node.actions.drain(..).filter_map(daemon).collect()
}

#[track_caller]
fn apply(node: &mut Node, revision: Value) -> Vec<&'static str> {
    node.assign("a", revision);
    restarted(node)
}

fn read_by_kubelet(node: &Node) -> Option<String> {
    node.host.machine().units[KUBELET].read.get(Path::new(DROP_IN)).cloned()
}

#[test]
fn a_change_and_its_revert_restart_the_reader_once_and_other_files_restart_nothing() {
    let file = |path: &str| json!({"path": path, "content": "a: 1"});
    let edit = |path: &str| json!({"name": path, "path": path, "line": {"value": "# a"}});
    let unit = json!({"path": "/etc/systemd/system/kubelet.service.d/a.conf", "content": "#"});
    for (revision, expected) in [
        (drop_in("a: 1"), &[KUBELET][..]),
        (json!({"fileEdits": [edit(RUNTIME_CONFIG)]}), &[RUNTIME]),
        (json!({"files": [unit]}), &[KUBELET]),
        (
            with(
                drop_in("a: 1"),
                json!({"fileEdits": [edit(KUBELET_CONFIG), edit(RUNTIME_CONFIG)]}),
            ),
            &[RUNTIME, KUBELET],
        ),
        (
            json!({
                "files": [file(DROP_IN), file("/srv/a")],
                "services": [{"name": "kubelet", "restartOn": [{"file": "/srv/a"}]}],
            }),
            &[KUBELET],
        ),
        (json!({"files": [{"path": KUBELET_CONFIG, "mode": "0600"}]}), &[]),
        (json!({"files": [file("/etc/kubernetes/manifests/a.txt")]}), &[]),
        (json!({"files": [file("/etc/containerd/certs.d/a/hosts.toml")]}), &[]),
    ] {
        let mut node = node();
        assert_eq!(apply(&mut node, revision.clone()), expected, "{revision}");
        node.end_agent();
        assert_eq!(restarted(&mut node), [""; 0], "{revision}");
        assert_eq!(apply(&mut node, json!({})), expected, "the Revert of {revision}");
    }
}

#[test]
fn two_configs_restart_kubelet_once_and_each_repair_restarts_it_again() {
    let mut node = node();
    node.assign("b", json!({"files": [{"path": KUBELET_CONFIG, "content": "b: 1"}]}));
    assert_eq!(apply(&mut node, drop_in("a: 1")), [KUBELET]);
    for _ in 0..2 {
        node.host.machine().write(DROP_IN, "drift");
        node.run_for(60 * SECOND);
        assert_eq!(restarted(&mut node), [KUBELET]);
        assert_eq!(read_by_kubelet(&node).as_deref(), Some("a: 1"));
    }
}

#[test]
fn an_empty_restart_on_spares_the_unit_even_in_the_revert() {
    let mut node = node();
    node.assign("a", with(drop_in("a: 1"), json!({"services": [{"name": "kubelet"}]})));
    assert_eq!(restarted(&mut node), [KUBELET]);
    node.edit_spec(|spec| spec.assignments[0].unrestarted = vec!["kubelet".to_owned()]);
    node.settle();
    node.host.machine().write(DROP_IN, "drift");
    node.run_for(60 * SECOND);
    assert_eq!(node.content(DROP_IN).as_deref(), Some("a: 1"));
    assert_eq!(apply(&mut node, json!({})), [""; 0]);
    assert_eq!(node.content(DROP_IN), None);
}

#[test]
fn a_reboot_replaces_the_restart_and_a_drain_lasts_until_after_it() {
    for (disruption, expected) in [("Reboot", &[][..]), ("Drain", &[KUBELET])] {
        let mut node = node();
        node.observer = std::rc::Rc::new(|node, actions| {
            assert!(actions.is_empty() || !node.spec.granted().is_empty(), "{actions:?}");
        });
        let file = json!({"path": DROP_IN, "content": "a: 1", "disruption": disruption});
        assert_eq!(apply(&mut node, json!({"files": [file]})), expected);
        assert_eq!(read_by_kubelet(&node).as_deref(), Some("a: 1"));
    }
}

#[test]
fn the_restart_waits_for_the_configs_other_files() {
    let mut node = node();
    let late = json!({"name": "late", "path": "/srv/late", "line": {"value": "a"}});
    node.assign("a", with(drop_in("a: 1"), json!({"fileEdits": [late]})));
    node.run_for(30 * SECOND);
    assert_eq!((node.content(DROP_IN).as_deref(), read_by_kubelet(&node)), (Some("a: 1"), None));
    node.host.machine().write("/srv/late", "");
    assert_eq!(restarted(&mut node), [KUBELET]);
}

#[test]
fn the_restart_is_owed_wherever_the_agent_is_killed() {
    for (before, after) in [(json!({}), drop_in("a: 1")), (drop_in("a: 1"), json!({}))] {
        for effects in 1.. {
            let mut node = node();
            apply(&mut node, before.clone());
            node.assign("a", after.clone());
            let was_killed = node.kill_after(effects);
            assert_eq!(restarted(&mut node), [KUBELET], "killed at effect {effects}");
            assert_eq!(read_by_kubelet(&node), node.content(DROP_IN), "killed at effect {effects}");
            if !was_killed {
                break;
            }
        }
    }
}

#[test]
fn a_rollback_restarts_kubelet_again_even_if_it_is_down() {
    for is_down in [false, true] {
        let mut node = node();
        node.confirm_within = Some(WITHIN);
        apply(&mut node, drop_in("a: 1"));
        node.assign("a", with(unhealthy(""), drop_in("a: 2")));
        assert!(node.run_until(10 * SECOND, |it| read_by_kubelet(it).as_deref() == Some("a: 2")));
        if is_down {
            node.host.machine().set_running(KUBELET, false);
        }
        wait_rolled_back(&mut node);
        assert_eq!(read_by_kubelet(&node).as_deref(), Some("a: 1"));
        assert!(node.host.machine().units[KUBELET].since.is_some());
    }
}

#[test]
fn a_plan_shows_the_restart() {
    let mut node = node();
    node.assign("a", drop_in("a: 1"));
    node.edit_spec(|spec| spec.assignments[0].mode = Mode::Audit);
    node.run_for(5 * SECOND);
    let plan = node.config("a").unwrap().plan.iter();
    let plan = Vec::from_iter(plan.map(|it| format!("{} {}", it.resource, it.action)));
    assert_eq!(plan, [&format!("file:{DROP_IN} create"), "service:kubelet restart"]);
    assert_eq!(node.actions, []);
}

#[test]
fn swap_comes_with_a_check_before_kubelet_starts_and_goes_with_it() {
    let mut node = node();
    let swap = json!({"swap": [{"path": "/swap", "size": "1Mi"}]});
    node.assign("a", swap.clone());
    node.run_for(5 * SECOND);
    assert!(node.status().contains("KubeletRefusesSwap"), "{}", node.status());

    let drop_ins =
        |node: &Node| node.host.machine().joined_texts("/etc/systemd/system/kubelet.service.d");
    apply(&mut node, with(swap, drop_in("failSwapOn: false")));
    assert!(drop_ins(&node).contains(&format!("\"{DROP_IN}\" \"/swap\"")), "{}", drop_ins(&node));
    apply(&mut node, json!({}));
    assert_eq!(drop_ins(&node), "");
}
