use hostconfig_crds::{config_status::FleetReason, host_state::Phase::*};
use serde_json::json;

use crate::fixture::{Fixture, NOTHING};

#[test]
fn the_startup_taint_stays_until_every_enforced_config_is_ready() {
    let mut it = Fixture::converged(1, json!({}));
    it.apply("zoo", "zoo1", json!({"dependsOn": [{"name": "web"}]}));
    it.apply("audit", "audit1", json!({"mode": "Audit"}));
    it.converge();
    it.join("new", true);
    assert_eq!(it.pass(), ["new: create, audit audit1, assign v1"]);
    it.report("new", Ready);
    assert_eq!(it.pass(), ["new: assign zoo1"]);
    it.report_with("new", |it| it.phase = if it.config == "audit" { Failed } else { Ready });
    assert_eq!(it.pass(), ["new: lift taint"]);
}

#[test]
fn a_config_that_was_never_valid_holds_the_taint_of_the_nodes_that_it_selects() {
    let mut it = Fixture::new(0);
    it.apply("web", "v1", json!({}));
    it.invalidate("web", FleetReason::MissingSource);
    it.join("new", true);
    assert_eq!(it.pass(), ["new: create"]);
    it.label("new", "pool", "b");
    assert_eq!(it.pass(), ["new: lift taint"]);
}

#[test]
fn the_ready_label_follows_the_reports_the_key_and_the_config() {
    let mut it = Fixture::converged(1, json!({"readyLabel": "ok"}));
    it.apply("web", "v2", json!({"readyLabel": "ok"}));
    assert_eq!(it.pass(), ["n1: assign v2"]);
    it.report("n1", Retrying);
    assert_eq!(it.pass(), ["n1: unlabel ok"]);
    it.report("n1", Ready);
    assert_eq!(it.pass(), ["n1: label ok"]);
    it.apply("web", "v2", json!({"readyLabel": "fine"}));
    assert_eq!(it.pass(), ["n1: label fine, unlabel ok"]);
    it.apply("web", "v2", json!({"readyLabel": "not a key"}));
    it.invalidate("web", FleetReason::InvalidSpec).valid_ready_label = false;
    assert_eq!(it.pass(), NOTHING);
    it.delete("web");
    assert_eq!(it.pass(), ["n1: drop web, unlabel fine"]);
    assert!(it.fleet.nodes.get("n1").unwrap().annotations.is_empty());
}

#[test]
fn a_host_state_of_an_earlier_node_of_the_same_name_is_replaced() {
    let mut it = Fixture::converged(1, json!({}));
    it.join("n1", false);
    assert_eq!(it.pass(), ["n1: delete", "n1: create, assign v1"]);
}

#[test]
fn the_ready_label_stays_through_what_passes_by_itself() {
    for (phase, reason) in [
        (Applying, "HealthChecking"),
        (Applying, "Applying"),
        (Applying, "Settling"),
        (Waiting, "WaitingForPackageLock"),
        (Waiting, "WaitingForRevision"),
        (Waiting, "WaitingForKey"),
        (Waiting, "StateLocked"),
    ] {
        let mut it = Fixture::settled(1, json!({"readyLabel": "ok"}));
        it.report_reason("n1", phase, reason);
        assert_eq!(it.pass(), NOTHING, "{reason}");
        it.wait(1800);
        assert_eq!(it.pass(), ["n1: unlabel ok"], "{reason} has not passed");
    }
}

#[test]
fn the_ready_label_goes_on_bad_news_and_only_ready_brings_it_back() {
    for phase in [Retrying, Failed, Conflict, Waiting] {
        let mut it = Fixture::settled(1, json!({"readyLabel": "ok"}));
        it.report_reason("n1", phase, "Contested");
        assert_eq!(it.pass(), ["n1: unlabel ok"], "{phase:?}");
        it.report("n1", Applying);
        assert_eq!(it.pass(), NOTHING, "{phase:?}");
    }
}

#[test]
fn the_ready_label_stays_while_the_last_revision_holds_and_the_next_waits_for_a_window() {
    let windows = json!([{"start": "22:00", "end": "23:00"}]);
    let spec = json!({"readyLabel": "ok", "maintenanceWindows": windows});
    let mut it = Fixture::settled(1, json!({"readyLabel": "ok"}));
    it.apply("web", "v2", json!({"readyLabel": "ok"}));
    it.pass();
    it.apply("web", "v2", spec);
    it.ask_for_drain("n1");
    it.state("n1", |it| (it.reports[0].enforcing, it.reports[0].cause) = (Some("v1".into()), None));
    it.wait(7200);
    assert_eq!(it.pass(), NOTHING);
}
