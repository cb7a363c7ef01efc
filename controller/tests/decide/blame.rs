//! Nodes that go down after a change, and those that the change has no part in.

use hostconfig_controller::fleet::Eviction;
use hostconfig_crds::{conditions::api_time, host_state::Phase::*};
use k8s_openapi::api::core::v1::Taint;
use serde_json::{Value, json};

use crate::fixture::{Fixture, NOTHING};

const HALTED: &str = "Stalled RolloutHalted";
const SKIPPED: &str = "Ready Converged";

/// `n1` has reported `v2` Ready and freed its slot, which `n2` has taken.
fn past_the_first(spec: Value) -> Fixture {
    let mut it = Fixture::settled(3, spec.clone());
    it.apply("web", "v2", spec);
    it.pass();
    it.report("n1", Ready);
    assert_eq!(it.pass(), ["n2: assign v2"]);
    it
}

fn goes_down(it: &mut Fixture, node: &str, after: u64) -> String {
    it.wait(after);
    it.power(node, false);
    it.pass();
    it.reason("web")
}

#[test]
fn a_node_that_goes_down_after_it_freed_its_slot_halts_the_rollout_and_takes_the_fix_at_once() {
    let mut it = past_the_first(json!({}));
    assert_eq!(goes_down(&mut it, "n1", 50), HALTED);
    it.report("n2", Ready);
    assert_eq!(it.pass(), NOTHING);
    let status = it.status("web");
    assert_eq!(status.current_revision.as_deref(), Some("v1"));
    assert_eq!(status.nodes.as_ref().map(|it| (it.failed, it.unreachable)), Some((1, 0)));
    let message = "is not Ready. This came just after the change to config web (revision v2): \
        correct that change; if it is not the cause, repair or pause the node";
    let note = json!({"node": "n1", "reason": "NodeLost", "message": message, "suspects": ["web"]});
    assert_eq!(json!(status.failures), json!([note]));

    it.apply("web", "v3", json!({}));
    assert_eq!(it.pass(), ["n1: assign v3"]);
    it.report("n1", Ready);
    assert_eq!(it.pass(), NOTHING, "it is not back yet");
    it.wait(5);
    it.power("n1", true);
    assert_eq!(it.pass(), ["n2: assign v3"]);
}

#[test]
fn a_fix_that_does_not_bring_the_node_back_goes_no_further() {
    let mut it = past_the_first(json!({}));
    goes_down(&mut it, "n1", 50);
    it.report("n2", Ready);
    it.apply("web", "v3", json!({}));
    it.pass();
    it.report("n1", Ready);
    it.wait(90);
    assert_eq!((it.pass(), it.reason("web")), (vec![], HALTED.into()));
    it.node("n1", |node| node.annotations = [("hostconfig.dev/paused".into(), "*".into())].into());
    assert_eq!(it.pass(), ["n1: settings", "n2: assign v3"]);
}

#[test]
fn a_fix_that_needs_a_drain_of_the_lost_node_says_how_to_do_without() {
    let mut it = past_the_first(json!({}));
    goes_down(&mut it, "n1", 50);
    it.apply("web", "v3", json!({}));
    it.pass();
    it.ask_for_drain("n1");
    assert_eq!(it.pass(), NOTHING);
    assert!(it.verdict("web").contains("take `disruption` off"), "{}", it.verdict("web"));
}

#[test]
fn a_deletion_sends_the_revert_to_the_lost_node_first() {
    let mut it = past_the_first(json!({"removalPolicy": "Revert"}));
    goes_down(&mut it, "n1", 50);
    it.delete("web");
    it.wait(5);
    assert_eq!(it.pass()[0], "n1: revert web");
}

#[test]
fn a_revision_that_was_ready_everywhere_is_withdrawn_from_new_nodes_and_mended_in_turn() {
    let mut it = Fixture::converged(3, json!({}));
    for node in ["n1", "n2", "n3"] {
        assert_eq!(goes_down(&mut it, node, 15), HALTED);
    }
    it.wait(86_400);
    it.restart_controller();
    it.join("new", false);
    assert_eq!((it.pass(), it.reason("web")), (vec!["new: create".into()], HALTED.into()));
    assert_eq!(it.status("web").current_revision, None);

    it.apply("web", "v2", json!({}));
    assert_eq!(it.pass(), ["n1: assign v2", "new: assign v2"]);
    it.wait(30);
    assert_eq!(it.pass(), ["n2: assign v2"], "a node that is dead for good holds up no other");
}

#[test]
fn a_node_that_comes_back_by_itself_ends_the_halt() {
    let mut it = Fixture::converged(2, json!({}));
    assert_eq!(goes_down(&mut it, "n1", 0), HALTED);
    it.power("n1", true);
    it.pass();
    assert_eq!(it.status("web").current_revision.as_deref(), Some("v1"));
}

#[test]
fn a_node_that_goes_down_in_mid_work_fails_once_its_agent_has_had_time_to_speak() {
    let mut it = past_the_first(json!({}));
    it.report("n2", Applying);
    assert_eq!(goes_down(&mut it, "n2", 600), "Reconciling NodeDown");
    assert_eq!(it.status("web").waits[0].suspects, ["web"]);
    it.wait(30);
    assert_eq!((it.pass(), it.reason("web")), (vec![], HALTED.into()));
}

#[test]
fn a_longer_min_ready_is_a_longer_watch() {
    let mut it = Fixture::settled(2, json!({}));
    it.apply("web", "v2", json!({"rollout": {"minReady": "10m"}}));
    it.pass();
    it.report("n1", Ready);
    assert_eq!(goes_down(&mut it, "n1", 500), HALTED);
}

#[test]
fn a_change_that_waited_days_for_its_drain_is_timed_from_its_end() {
    let mut it = Fixture::settled(1, json!({}));
    it.apply("web", "v2", json!({}));
    it.pass();
    it.ask_for_drain("n1");
    it.wait(86_400);
    it.pass();
    it.evicted("n1", Eviction::Done);
    it.pass();
    it.report("n1", Ready);
    assert_eq!(it.pass(), ["n1: end drain, uncordon"]);
    assert_eq!(goes_down(&mut it, "n1", 40), HALTED);
}

#[test]
fn a_new_node_that_goes_down_is_failed_but_does_not_unprove_the_revision() {
    let mut it = Fixture::settled(1, json!({}));
    it.join("new", false);
    it.pass();
    it.report("new", Ready);
    assert_eq!(goes_down(&mut it, "new", 40), HALTED);
    assert_eq!(it.status("web").current_revision.as_deref(), Some("v1"));
}

#[test]
fn each_config_that_changed_the_node_fails_and_one_that_did_not_names_them() {
    let mut it = Fixture::settled(2, json!({}));
    it.apply("a", "a1", json!({}));
    it.converge();
    it.apply("b", "b1", json!({}));
    it.converge();
    assert_eq!(goes_down(&mut it, "n1", 30), SKIPPED);
    assert_eq!([it.reason("a"), it.reason("b")], [HALTED; 2]);
    assert_eq!(it.status("a").failures[0].suspects, ["a", "b"]);
    assert_eq!(it.status("web").waits[0].suspects, ["b", "a"]);
}

#[test]
fn a_broken_kubelet_names_the_change_and_its_fix_waits_for_no_config_that_it_has_failed() {
    let mut it = Fixture::settled(1, json!({}));
    let spec = json!({"dependsOn": [{"name": "web"}]});
    it.apply("kubelet", "k1", spec.clone());
    it.pass();
    it.report_reason("n1", Failed, "NodeUnhealthy");
    for down in [false, true] {
        it.power("n1", !down);
        it.pass();
        for note in ["web", "kubelet"].map(|config| &it.status(config).failures[0]) {
            assert_eq!(note.suspects, ["kubelet"]);
            assert!(note.message.contains("config kubelet (revision k1): correct that change"));
        }
    }
    it.apply("kubelet", "k2", spec);
    assert_eq!(it.pass(), ["n1: assign k2"]);
}

#[test]
fn a_node_that_goes_down_long_after_is_skipped_though_it_had_just_relapsed() {
    for (age, restart) in [(100, false), (86_400, true)] {
        let mut it = Fixture::converged(2, json!({}));
        it.wait(age);
        it.report("n1", Applying);
        it.report("n1", Ready);
        if restart {
            it.restart_controller();
        }
        assert_eq!(goes_down(&mut it, "n1", 10), SKIPPED, "{age}");
    }
}

#[test]
fn audit_is_never_blamed() {
    let mut it = Fixture::converged(2, json!({"mode": "Audit"}));
    assert_eq!(goes_down(&mut it, "n1", 0), "Ready Audited");
}

#[test]
fn a_node_that_was_dead_before_kubernetes_noticed_is_not_failed() {
    let mut it = past_the_first(json!({}));
    goes_down(&mut it, "n2", 20);
    it.wait(600);
    assert_eq!((it.pass(), it.reason("web")), (vec![], "Reconciling NodeDown".into()));
}

#[test]
fn a_planned_reboot_fails_no_config_whether_ours_or_anothers() {
    let mut it = Fixture::converged(2, json!({}));
    it.apply("boot", "boot1", json!({}));
    it.pass();
    it.report_with("n1", |report| {
        report.needs_drain = report.config == "boot";
        report.phase = if report.needs_drain { Waiting } else { Ready };
    });
    it.pass();
    it.evicted("n1", Eviction::Done);
    it.pass();
    assert_eq!(goes_down(&mut it, "n1", 20), SKIPPED);
    it.wait(600);
    assert_eq!((it.pass(), it.reason("boot")), (vec![], "Reconciling NodeDown".into()));

    let mut it = Fixture::converged(2, json!({}));
    let (key, time_added) = ("node.kubernetes.io/unschedulable".into(), Some(api_time(it.now)));
    it.node("n1", |node| node.taints = vec![Taint { key, time_added, ..Taint::default() }]);
    assert_eq!(goes_down(&mut it, "n1", 20), SKIPPED);
}
