use hostconfig_controller::decide::Plan;
use hostconfig_crds::{config_status::FleetReason, host_state::Phase::*};
use serde_json::json;

use crate::fixture::Fixture;

#[test]
fn a_converged_fleet_calls_for_no_write_and_no_timer() {
    let mut it = Fixture::converged(3, json!({"removalPolicy": "Revert", "readyLabel": "ok"}));
    it.wait(86_400);
    assert_eq!(it.plan(), Plan::default());
}

#[test]
fn status_counts_every_node_and_names_the_cause() {
    let mut it = Fixture::settled(3, json!({}));
    it.power("n3", false);
    it.apply("web", "v2", json!({}));
    it.pass();
    it.report("n1", Failed);
    it.pass();
    let condition = |kind, status, message, time| {
        json!({"type": kind, "status": status, "reason": "RolloutHalted", "message": message,
            "observedGeneration": 2, "lastTransitionTime": time})
    };
    let message = "1 node failed (maxFailures is 0); n1: service:app: it exited";
    let now = it.now.to_string();
    let expected = json!({
        "observedGeneration": 2,
        "conditions": [
            condition("Ready", "False", message, &now),
            condition("Reconciling", "False", "", &now),
            condition("Stalled", "True", message, &now),
        ],
        "currentRevision": "v1",
        "updateRevision": "v2",
        "history": [
            {"number": 1, "revision": "v1", "time": "2026-01-05T00:00:00Z"},
            {"number": 2, "revision": "v2", "time": now, "unproven": true},
        ],
        "summary": "0/3",
        "nodes": {"selected": 3, "updated": 1, "ready": 0, "progressing": 0, "pending": 1, "failed": 1,
            "conflicted": 0, "paused": 0, "unreachable": 1, "drifted": 0, "removing": 0},
        "headline": "1 node failed (maxFailures is 0)",
        "failures": [{"node": "n1", "resource": "service:app", "reason": "UnitFailed", "message": "it exited"}],
        "waits": [
            {"node": "n2", "reason": "WaitingForBudget", "message": "is held back until the nodes that have failed are fixed or paused"},
            {"node": "n3", "reason": "NodeUnreachable", "message": "is not Ready, and is skipped until it is"},
        ],
    });
    assert_eq!(json!(it.status("web")), expected);
}

#[test]
fn status_does_not_grow_with_the_fleet() {
    let mut it = Fixture::new(50);
    it.apply("web", "v1", json!({}));
    it.pass();
    assert_eq!(it.status("web").waits.len(), 5);
}

#[test]
fn no_nodes_is_ready_but_no_reachable_node_is_not() {
    assert_eq!(Fixture::converged(0, json!({})).reason("web"), "Ready NoNodesSelected");
    let mut it = Fixture::settled(1, json!({}));
    it.power("n1", false);
    it.pass();
    assert_eq!(it.reason("web"), "Reconciling NodeUnreachable");
}

#[test]
fn audit_is_ready_with_its_findings_in_drifted() {
    let mut it = Fixture::converged(2, json!({"mode": "Audit"}));
    it.report_with("n2", |report| (report.phase, report.drifted) = (Ready, true));
    it.pass();
    assert_eq!(it.reason("web"), "Ready Audited");
    let drifted = &it.status("web").conditions[3];
    assert_eq!(
        (&*drifted.status, &*drifted.message),
        ("True", "1 of 2 nodes drifted; see: kubectl hostconfig audit web")
    );
}

#[test]
fn a_conflict_stalls_and_is_never_a_failure() {
    let mut it = Fixture::converged(1, json!({}));
    it.report("n1", Conflict);
    it.wait(86_400);
    it.pass();
    assert_eq!(it.verdict("web"), "Stalled Conflict: n1: service:app: it exited");
}

#[test]
fn the_conflict_of_an_earlier_revision_does_not_stall_the_revision_that_may_end_it() {
    let mut it = Fixture::converged(2, json!({}));
    ["n1", "n2"].into_iter().for_each(|node| it.report(node, Conflict));
    it.pass();
    it.apply("web", "v2", json!({}));
    assert_eq!(it.pass(), ["n1: assign v2"]);
    assert_eq!(it.reason("web"), "Reconciling Progressing");
    it.report("n1", Conflict);
    it.pass();
    assert_eq!(it.reason("web"), "Stalled Conflict");
}

#[test]
fn a_cycle_is_given_whole_and_other_configs_go_on() {
    let mut it = Fixture::new(1);
    for (name, dependency) in [("a", "b"), ("b", "a"), ("c", "none")] {
        it.apply(name, name, json!({"dependsOn": [{"name": dependency}]}));
    }
    it.apply("web", "v1", json!({}));
    assert_eq!(it.pass(), ["n1: assign v1"]);
    let cycle = "spec.dependsOn: dependency cycle: b -> a -> b; remove one of these references";
    assert_eq!(it.verdict("b"), format!("Stalled DependencyCycle: {cycle}"));
    let missing =
        "waits for config none, which does not exist; create it, or remove it from spec.dependsOn";
    assert_eq!(it.status("c").waits[0].message, missing);
}

#[test]
fn an_unreadable_host_state_is_left_alone_and_the_rest_go_on() {
    let mut it = Fixture::new(2);
    it.state("n1", |state| state.unreadable = true);
    it.apply("web", "v1", json!({}));
    assert_eq!(it.pass(), ["n2: assign v1"]);
    it.report("n2", Ready);
    it.pass();
    assert_eq!(it.reason("web"), "Reconciling HostStateUnreadable");
}

#[test]
fn the_docs_explain_every_reason() {
    let docs = include_str!("../../../docs/reference/config-reasons.md");
    for reason in FleetReason::ALL {
        assert!(docs.contains(&format!("\n| `{}` |", reason.as_str())), "{reason:?}");
    }
}
