//! After a fault from outside has failed the nodes, the next change is still a rollout.

use hostconfig_crds::host_state::Phase::*;
use serde_json::{Value, json};

use crate::fixture::{Fixture, NOTHING};

const NODES: [&str; 4] = ["n1", "n2", "n3", "n4"];

fn all_failed(spec: Value) -> Fixture {
    let mut it = Fixture::settled(4, spec);
    NODES.iter().for_each(|node| it.report(node, Failed));
    it.pass();
    it
}

fn with_canary(budget: usize) -> Value {
    json!({"rollout": {"maxUnavailable": budget, "canary": {"matchLabels": {"canary": "yes"}}}})
}

#[test]
fn a_bad_revision_stops_at_the_canary_and_the_fix_then_reaches_every_node() {
    let mut it = all_failed(json!({}));
    it.label("n3", "canary", "yes");
    for bad in ["v2", "v3"] {
        it.apply("web", bad, with_canary(2));
        assert_eq!(it.pass(), [format!("n3: assign {bad}")]);
        it.report("n3", Failed);
        assert_eq!((it.pass(), it.reason("web")), (vec![], "Stalled RolloutHalted".into()));
        assert_eq!(it.status("web").failures[0].node, "n3");
    }
    it.apply("web", "v4", with_canary(2));
    assert_eq!(it.pass(), ["n3: assign v4"]);
    it.report("n3", Ready);
    assert_eq!(it.pass(), ["n1: assign v4", "n2: assign v4"]);
    it.report("n1", Ready);
    assert_eq!(it.pass(), ["n4: assign v4"]);
}

#[test]
fn a_healthy_canary_goes_first_unless_the_failed_nodes_hold_every_slot() {
    for (budget, first) in [(3, "n1: assign v2"), (2, "n3: assign v2")] {
        let mut it = Fixture::settled(4, json!({}));
        it.label("n1", "canary", "yes");
        it.report("n3", Failed);
        it.report("n4", Failed);
        it.apply("web", "v2", with_canary(budget));
        assert_eq!(it.pass(), [first]);
    }
}

#[test]
fn max_failures_bounds_how_many_a_bad_revision_reaches() {
    let mut it = all_failed(json!({}));
    it.apply("web", "v2", json!({"rollout": {"maxUnavailable": 4, "maxFailures": 1}}));
    assert_eq!(it.pass(), ["n1: assign v2"]);
    it.report("n1", Failed);
    assert_eq!(it.pass(), ["n2: assign v2"]);
    it.report("n2", Failed);
    assert_eq!(it.pass(), NOTHING);
}

#[test]
fn nodes_that_are_overdue_take_turns_too() {
    let mut it = Fixture::settled(4, json!({}));
    NODES.iter().for_each(|node| it.report(node, Waiting));
    it.wait(1800);
    it.apply("web", "v2", json!({}));
    assert_eq!(it.pass(), ["n1: assign v2"]);
}

#[test]
fn a_revert_takes_turns_and_stops_when_it_fails() {
    let mut it = all_failed(json!({"removalPolicy": "Revert"}));
    it.delete("web");
    it.wait(5);
    assert_eq!(it.pass(), ["n1: revert web"]);
    it.report("n1", Failed);
    assert_eq!(it.pass(), NOTHING);
    it.report("n1", Removed);
    assert_eq!(it.pass(), ["n1: drop web", "n2: revert web"]);
}

#[test]
fn node_values_take_turns_and_the_other_failed_nodes_do_not_hold_them_up() {
    for restart in [false, true] {
        let mut it = all_failed(json!({"vars": [{"name": "z", "valueFrom": {"nodeLabel": "z"}}]}));
        if restart {
            let now = it.now;
            NODES.iter().for_each(|node| it.state(node, |it| it.reports[0].transition = now));
            it.restart_controller();
        }
        it.label("n2", "z", "east");
        it.label("n3", "z", "east");
        assert_eq!(it.pass(), ["n2: assign v1"]);
        it.report("n2", Failed);
        assert_eq!(it.pass(), NOTHING);
        it.report("n2", Ready);
        assert_eq!(it.pass(), ["n3: assign v1"]);
    }
}

#[test]
fn the_nodes_that_a_rollout_has_failed_take_its_fix_together() {
    let spec = json!({"rollout": {"maxUnavailable": 2}});
    let mut it = Fixture::settled(4, spec.clone());
    it.apply("web", "v2", spec.clone());
    it.pass();
    it.report("n1", Ready);
    it.pass();
    it.report("n2", Failed);
    it.report("n3", Failed);
    it.apply("web", "v3", spec);
    assert_eq!(it.pass(), ["n2: assign v3", "n3: assign v3"]);
}

#[test]
fn a_node_that_failed_at_a_revision_and_is_unselected_is_reverted_before_another_tries_it() {
    let spec =
        json!({"removalPolicy": "Revert", "rollout": {"maxUnavailable": 1, "maxFailures": 1}});
    let mut it = all_failed(spec.clone());
    it.apply("web", "v2", spec);
    assert_eq!(it.pass(), ["n1: assign v2"]);
    it.report("n1", Failed);
    it.label("n1", "pool", "b");
    assert_eq!(it.pass(), NOTHING);
    it.wait(5);
    assert_eq!(it.pass(), ["n1: revert web"]);
}
