//! Control-plane nodes change one at a time, and only while the others are healthy.

use hostconfig_crds::{
    PAUSED_ANNOTATION, host_config::HostConfigSpec, host_state::Phase::*, one_off::OneOff,
};
use serde_json::json;

use crate::{
    fixture::{Fixture, NOTHING},
    objects::{CONTROL_PLANE, ZONE},
};

/// `n1` and `n2` are in the control plane, and `n3` is not.
fn cluster() -> Fixture {
    let mut it = Fixture::settled(3, json!({}));
    it.label("n1", CONTROL_PLANE, "");
    it.label("n2", "node-role.kubernetes.io/etcd", "true");
    it
}

/// A new config that selects only this node.
fn apply_on(it: &mut Fixture, node: &str, name: &str) {
    it.label(node, name, "yes");
    it.apply(name, &format!("{name}1"), json!({}));
    let spec = json!({"nodeSelector": {"matchLabels": {name: "yes"}}});
    it.config(name, |config| {
        config.spec = serde_json::from_value::<HostConfigSpec>(spec).expect("a spec").into()
    });
}

#[test]
fn two_configs_do_not_change_two_control_plane_nodes_at_once_and_other_nodes_do_not_wait() {
    let mut it = cluster();
    [("n1", "a"), ("n2", "b"), ("n3", "c")]
        .into_iter()
        .for_each(|on| apply_on(&mut it, on.0, on.1));
    assert_eq!(it.pass(), ["n1: assign a1", "n3: assign c1"]);
    assert_eq!(
        it.verdict("b"),
        "Reconciling WaitingForControlPlane: 0 of 1 node ready; \
         n2: waits until control-plane node n1 has finished its change to config a"
    );
    it.report("n1", Ready);
    assert_eq!(it.pass(), ["n2: assign b1"]);
}

#[test]
fn a_change_waits_for_a_node_that_is_down_or_harmed_and_says_what_to_do() {
    let mut it = cluster();
    it.power("n1", false);
    apply_on(&mut it, "n2", "b");
    assert_eq!(it.pass(), NOTHING);
    assert!(it.verdict("b").ends_with("n1 is Ready; repair that node, or delete its Node"));
    it.power("n1", true);
    it.report("n1", Failed);
    assert_eq!(it.pass(), NOTHING);
    assert!(it.verdict("b").contains("n1 is healthy; fix config web there, or pause it"));
    it.node("n1", |node| node.annotations = [(PAUSED_ANNOTATION.into(), "web".into())].into());
    assert_eq!(it.pass(), ["n1: settings", "n2: assign b1"]);
}

#[test]
fn a_missing_package_or_a_finished_rollback_holds_no_other_node() {
    for is_restored in [false, true] {
        let mut it = cluster();
        let reason = if is_restored { "RolledBack" } else { "PackageNotFound" };
        it.report_some("n1", &[("web", Failed, reason)]);
        it.state("n1", |state| state.reports[0].is_restored = is_restored);
        apply_on(&mut it, "n2", "b");
        assert_eq!(it.pass(), ["n2: assign b1"]);
    }
}

#[test]
fn two_unhealthy_nodes_are_mended_one_at_a_time() {
    let mut it = cluster();
    ["n1", "n2"].into_iter().for_each(|node| it.report(node, Failed));
    apply_on(&mut it, "n1", "a");
    apply_on(&mut it, "n2", "b");
    assert_eq!(it.pass(), ["n1: assign a1"]);
    it.report("n1", Ready);
    assert_eq!(it.pass(), ["n2: assign b1"]);
}

#[test]
fn a_fix_passes_the_canary_or_the_zone_that_waits_for_the_unhealthy_node() {
    for rollout in [json!({"canary": {"matchLabels": {ZONE: "a"}}}), json!({"topologyKey": ZONE})] {
        let mut it = cluster();
        it.label("n1", ZONE, "a");
        it.label("n2", ZONE, "b");
        it.report("n2", Failed);
        it.apply("fix", "f1", json!({"rollout": rollout}));
        assert_eq!(it.pass(), ["n2: assign f1"]);
        it.report("n2", Ready);
        assert_eq!(it.pass(), ["n1: assign f1"]);
    }
}

#[test]
fn a_drain_waits_for_a_change_that_needs_none_and_keeps_no_slot_from_an_unhealthy_node() {
    let mut it = cluster();
    it.apply("fix", "f1", json!({}));
    assert_eq!(it.pass(), ["n1: assign f1"]);
    it.report_some("n1", &[("fix", Waiting, "WaitingForDrain")]);
    it.report("n2", Applying);
    assert_eq!(it.pass(), NOTHING);
    assert!(it.verdict("fix").contains("drained until control-plane node n2 has finished"));
    it.report("n2", Failed);
    assert_eq!(it.pass(), ["n2: assign f1"]);
    it.report("n2", Ready);
    assert!(it.pass().contains(&"n1: drain for fix, cordon".to_owned()));
}

#[test]
fn a_new_node_and_a_command_do_not_wait_for_a_node_that_is_down() {
    let mut it = cluster();
    it.power("n1", false);
    it.join("n4", true);
    it.label("n4", CONTROL_PLANE, "");
    assert_eq!(it.pass(), ["n4: create, assign v1"]);
    it.report("n4", Ready);
    it.pass();
    it.apply("run", "r1", json!({}));
    let (nodes, created) = (Some(["n2".to_owned()].into()), it.now);
    it.config("run", |config| config.one_off = Some(OneOff { nodes, created }));
    assert_eq!(it.pass(), ["n2: assign r1"]);
}
