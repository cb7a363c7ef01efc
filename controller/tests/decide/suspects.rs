//! Which change status names when a node, or a service of another config, breaks.

use hostconfig_crds::host_state::Phase::{self, *};
use serde_json::json;

use crate::fixture::Fixture;

fn unhealthy(config: &str) -> (&str, Phase, &str) {
    (config, Failed, "NodeUnhealthy")
}

/// `web` has just finished on the one node, which is now given `k1`.
fn two_changes() -> Fixture {
    let mut it = Fixture::converged(1, json!({}));
    it.apply("kubelet", "k1", json!({}));
    assert_eq!(it.pass(), ["n1: assign k1"]);
    it.wait(5);
    it
}

fn suspects(it: &mut Fixture, config: &str) -> Vec<String> {
    it.pass();
    let status = it.status(config);
    status.failures.first().or(status.waits.first()).expect("a note").suspects.clone()
}

#[test]
fn a_bad_change_keeps_the_blame_when_it_is_replaced_or_reverted() {
    let mut it = two_changes();
    it.report_some("n1", &[unhealthy("web"), unhealthy("kubelet")]);
    assert_eq!(suspects(&mut it, "web"), ["kubelet"]);
    for revision in ["k2", "k3"] {
        it.wait(30);
        it.apply("kubelet", revision, json!({"removalPolicy": "Revert"}));
        assert_eq!(suspects(&mut it, "web"), ["kubelet"]);
        it.restart_controller();
        assert_eq!(suspects(&mut it, "web"), ["kubelet"]);
        let change = format!("config kubelet (revision {revision}, which replaced k1)");
        assert!(it.verdict("web").contains(&change), "{}", it.verdict("web"));
        it.report_some("n1", &[unhealthy("web"), unhealthy("kubelet")]);
    }
    it.delete("kubelet");
    it.wait(10);
    assert_eq!(suspects(&mut it, "web"), ["kubelet"]);
    assert!(it.verdict("web").contains("k1, which is being reverted"), "{}", it.verdict("web"));
}

#[test]
fn a_config_that_is_edited_after_the_node_broke_is_not_blamed() {
    let mut it = two_changes();
    it.report_some("n1", &[unhealthy("web"), unhealthy("kubelet")]);
    it.wait(30);
    it.apply("web", "v2", json!({}));
    assert_eq!(it.pass(), ["n1: assign v2"]);
    it.report_some("n1", &[unhealthy("web"), unhealthy("kubelet")]);
    assert_eq!(suspects(&mut it, "web"), ["kubelet"]);
}

#[test]
fn a_change_that_took_the_node_down_is_named_first_after_its_fix_has_been_sent() {
    let mut it = two_changes();
    it.report("n1", Ready);
    it.wait(40);
    it.power("n1", false);
    it.wait(10);
    it.apply("kubelet", "k2", json!({}));
    assert_eq!(suspects(&mut it, "web"), ["kubelet", "web"]);
}

#[test]
fn a_change_that_is_rolled_back_clears_one_that_only_came_shortly_before() {
    let mut it = two_changes();
    it.report_some("n1", &[unhealthy("web"), ("kubelet", Failed, "RollingBack")]);
    assert_eq!(suspects(&mut it, "web"), ["kubelet"]);
}

#[test]
fn a_service_that_dies_points_to_another_configs_change_only_soon_after_it() {
    for (later, reason, expected) in
        [(10, "UnitFailed", &["kubelet"][..]), (600, "UnitFailed", &[]), (10, "NoPackage", &[])]
    {
        let mut it = two_changes();
        it.report("n1", Ready);
        it.wait(later);
        it.report_some("n1", &[("web", Failed, reason)]);
        assert_eq!(suspects(&mut it, "web"), expected, "{later} {reason}");
    }
}

#[test]
fn a_service_that_fails_with_its_own_change_points_to_no_other() {
    let mut it = two_changes();
    it.report("n1", Ready);
    it.apply("web", "v2", json!({}));
    it.pass();
    it.report_some("n1", &[("web", Failed, "UnitFailed")]);
    assert_eq!(suspects(&mut it, "web"), [""; 0]);
}
