use std::sync::Arc;

use hostconfig_controller::fleet::Deletion;
use hostconfig_crds::host_state::Phase::*;
use serde_json::{Value, json};

use crate::fixture::{Fixture, NOTHING};

fn reverting(paths: &[&str]) -> Value {
    let files: Vec<Value> = paths.iter().map(|path| json!({"path": path})).collect();
    json!({"removalPolicy": "Revert", "files": files})
}

fn deleted(nodes: usize) -> Fixture {
    let mut it = Fixture::settled(nodes, reverting(&["/a"]));
    it.delete("web");
    it.wait(5);
    it
}

fn exists(it: &Fixture) -> bool {
    it.fleet.configs.get("web").is_some()
}

#[test]
fn by_default_there_is_no_finalizer_and_assignments_are_just_dropped() {
    let mut it = Fixture::converged(2, json!({}));
    it.label("n1", "pool", "b");
    assert_eq!(it.pass(), ["n1: drop web"]);
    it.delete("web");
    assert!(!exists(&it));
    assert_eq!(it.pass(), ["n2: drop web"]);
}

#[test]
fn under_revert_a_deletion_goes_through_the_budget() {
    let mut it = deleted(2);
    assert_eq!(it.pass(), ["n1: revert web"]);
    it.report("n1", Removed);
    assert_eq!(it.pass(), ["n1: drop web", "n2: revert web"]);
    assert!(exists(&it));
    it.report("n2", Removed);
    assert_eq!(it.pass(), ["n2: drop web"]);
    assert!(!exists(&it));
}

#[test]
fn one_reverting_resource_is_enough_for_a_removal() {
    let mut it =
        Fixture::converged(2, json!({"files": [{"path": "/a", "removalPolicy": "Revert"}]}));
    it.label("n1", "pool", "b");
    it.wait(4);
    assert_eq!(it.pass(), NOTHING);
    it.wait(1);
    assert_eq!(it.pass(), ["n1: revert web"]);
}

#[test]
fn a_dead_node_does_not_hang_a_deletion_and_reverts_when_it_returns() {
    let mut it = deleted(2);
    it.power("n1", false);
    assert_eq!(it.pass(), ["n2: revert web"]);
    it.report("n2", Removed);
    assert_eq!(it.pass(), ["n1: revert web", "n2: drop web"]);
    assert!(!exists(&it));
    it.power("n1", true);
    assert_eq!(it.pass(), NOTHING);
    it.report("n1", Removed);
    assert_eq!(it.pass(), ["n1: drop web"]);
}

#[test]
fn switching_a_stuck_deletion_to_retain_frees_it() {
    let mut it = deleted(2);
    it.pass();
    it.report("n1", Failed);
    assert_eq!((it.pass(), it.reason("web")), (vec![], "Stalled RolloutHalted".into()));
    it.apply("web", "v1", json!({}));
    assert_eq!(it.pass(), ["n1: drop web", "n2: drop web"]);
    assert!(!exists(&it));
}

#[test]
fn deleting_the_crd_reverts_nothing_and_does_not_hang() {
    let mut it = deleted(2);
    it.fleet.deletion = Deletion::Unknown;
    assert_eq!(it.pass(), NOTHING);
    it.fleet.deletion = Deletion::WithCrd;
    assert_eq!(it.pass(), ["n1: drop web", "n2: drop web"]);
    assert!(!exists(&it));
}

#[test]
fn a_renamed_config_hands_over_what_its_successor_declares() {
    let mut it = Fixture::converged(1, reverting(&["/a", "/b"]));
    it.delete("web");
    assert_eq!(it.pass(), NOTHING);
    it.wait(5);
    it.apply("audit", "audit1", json!({"mode": "Audit", "files": [{"path": "/b"}]}));
    it.apply("www", "www1", reverting(&["/a"]));
    assert_eq!(it.pass(), ["n1: audit audit1, assign www1, revert web"]);
    assert_eq!(it.spec("n1").removals[0].handover, ["file:/a"]);
}

#[test]
fn only_a_revision_that_drops_something_waits_for_an_heir() {
    let mut it = Fixture::converged(1, reverting(&["/a"]));
    it.apply("web", "v2", reverting(&["/a", "/b"]));
    assert_eq!(it.pass(), ["n1: assign v2"]);
    it.apply("web", "v3", reverting(&["/a"]));
    assert_eq!(it.pass(), NOTHING);
    it.wait(5);
    it.apply("zoo", "zoo1", reverting(&["/a", "/b"]));
    assert_eq!(it.pass(), ["n1: assign v3, assign zoo1"]);
    assert_eq!(it.spec("n1").assignments[0].handover, ["file:/b"]);

    it.apply("web", "v4", reverting(&["/a", "/c"]));
    assert_eq!(it.pass(), ["n1: assign v4"]);
    assert_eq!(it.spec("n1").assignments[0].handover, ["file:/b"], "v3 was never adopted");
}

#[test]
fn nothing_is_handed_to_a_revision_that_the_node_has_rolled_back() {
    let mut it = Fixture::converged(1, reverting(&["/a"]));
    it.apply("bad", "bad1", reverting(&["/a"]));
    assert_eq!(it.pass(), ["n1: assign bad1"]);
    it.report_reason("n1", Failed, "RolledBack");
    it.delete("web");
    it.pass();
    it.wait(5);
    assert_eq!(it.pass(), ["n1: revert web"]);
    assert_eq!(it.spec("n1").removals[0].handover, [""; 0]);
}

#[test]
fn by_default_a_revision_that_drops_something_waits_for_an_heir() {
    let mut it = Fixture::converged(1, json!({"files": [{"path": "/a"}, {"path": "/b"}]}));
    it.apply("web", "v2", json!({"files": [{"path": "/a"}]}));
    it.wait(4);
    assert_eq!(it.pass(), NOTHING);
    it.wait(1);
    assert_eq!(it.pass().len(), 1);
}

#[test]
fn a_selector_that_matches_no_node_stalls_and_reverts_nothing() {
    let mut it = Fixture::settled(2, reverting(&["/a"]));
    let typo = serde_json::from_value(json!({"matchLabels": {"pool": "typo"}})).unwrap();
    it.config("web", |config| Arc::make_mut(&mut config.spec).node_selector = Some(typo));
    it.wait(10);
    assert_eq!((it.pass(), it.reason("web")), (vec![], "Stalled SelectsNoNodes".into()));
    it.apply("web", "v1", reverting(&["/a"]));
    assert_eq!((it.pass(), it.reason("web")), (vec![], "Ready Converged".into()));
}
