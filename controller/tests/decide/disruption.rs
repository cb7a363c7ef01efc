use hostconfig_controller::fleet::{Change, Eviction, Report};
use hostconfig_crds::host_state::Phase::*;
use serde_json::{Value, json};

use crate::{
    fixture::{Fixture, NOTHING},
    objects::{CONTROL_PLANE, seconds},
};

/// Drift on `n1` and `n2` needs a drain.
fn both_asking(spec: Value) -> Fixture {
    let mut it = Fixture::converged(2, json!({}));
    it.apply("web", "v1", spec);
    it.ask_for_drain("n1");
    it.ask_for_drain("n2");
    it
}

fn granted() -> Fixture {
    let mut it = both_asking(json!({}));
    assert_eq!(it.pass(), ["n1: drain for web, cordon"]);
    it.evicted("n1", Eviction::Done);
    assert_eq!(it.pass(), ["n1: grant web"]);
    it
}

fn annotations(it: &Fixture, node: &str) -> Value {
    json!(it.fleet.nodes.get(node).map(|node| &node.annotations))
}

#[test]
fn nodes_are_drained_in_turn_and_uncordoned_once_they_are_back() {
    let mut it = granted();
    let queued = &it.status("web").waits[1];
    assert_eq!(queued.message, "waits to be drained until n1 is back (drain.maxConcurrent)");
    it.power("n1", false);
    it.report("n1", Ready);
    assert_eq!(it.pass(), NOTHING);
    it.power("n1", true);
    assert_eq!(it.pass(), ["n1: end drain, uncordon", "n2: drain for web, cordon"]);
    assert_eq!(annotations(&it, "n1"), json!({}));
}

#[test]
fn only_our_own_marks_are_undone() {
    let mut it = Fixture::converged(1, json!({}));
    let theirs = ("karpenter.sh/do-not-disrupt".to_owned(), "true".to_owned());
    it.node("n1", |node| (node.cordoned, node.annotations) = (true, [theirs].into()));
    it.ask_for_drain("n1");
    assert_eq!(it.pass(), ["n1: drain for web"]);
    let autoscaler = "cluster-autoscaler.kubernetes.io/scale-down-disabled";
    let ours = format!("{autoscaler},node.kubernetes.io/exclude-from-external-load-balancers");
    assert_eq!(
        annotations(&it, "n1"),
        json!({"karpenter.sh/do-not-disrupt": "true", autoscaler: "true", "hostconfig.dev/drain": ours})
    );
    it.delete("web");
    assert_eq!(it.pass(), ["n1: drop web, end drain"]);
    assert_eq!(annotations(&it, "n1"), json!({"karpenter.sh/do-not-disrupt": "true"}));
}

#[test]
fn configs_that_wait_on_one_node_share_its_drain() {
    let mut it = granted();
    it.apply("zoo", "zoo1", json!({}));
    assert_eq!(it.pass(), ["n1: assign zoo1"]);
    it.ask_for_drain("n1");
    assert_eq!(it.pass(), ["n1: grant web+zoo"]);
}

#[test]
fn a_failed_node_stays_cordoned_and_its_fix_joins_the_grant() {
    let mut it = granted();
    it.report_with("n1", |report| (report.phase, report.needs_drain) = (Failed, true));
    assert_eq!(it.pass(), NOTHING);
    it.apply("web", "v2", json!({}));
    assert_eq!(it.pass(), ["n1: assign v2, grant web"]);
    it.report("n1", Ready);
    assert_eq!(it.pass(), ["n1: end drain, uncordon", "n2: assign v2"]);
}

#[test]
fn the_dependency_of_a_fix_reaches_the_drained_node_though_its_slot_waits_for_that_drain() {
    let mut it = Fixture::converged(2, json!({}));
    it.apply("base", "base1", json!({}));
    it.converge();
    it.apply("base", "base2", json!({}));
    assert_eq!(it.pass(), ["n1: assign base2"]);
    let only = |config: &'static str, phase| {
        move |report: &mut Report| {
            report.needs_drain = report.config == config;
            report.phase = if report.needs_drain { phase } else { Ready };
        }
    };
    it.report_with("n2", only("web", Failed));
    it.pass();
    it.evicted("n2", Eviction::Done);
    it.report_with("n1", only("base", Waiting));
    assert_eq!(it.pass(), ["n2: grant web"]);
    it.apply("web", "v2", json!({"dependsOn": [{"name": "base"}]}));
    assert_eq!(it.pass(), ["n2: assign base2"]);
}

#[test]
fn a_config_that_the_drain_has_upset_holds_the_node_and_one_that_failed_before_does_not() {
    for failed_before in [false, true] {
        let mut it = Fixture::converged(1, json!({}));
        it.apply("other", "other1", json!({}));
        it.converge();
        let phases = |web, other| {
            move |report: &mut Report| {
                report.phase = if report.config == "web" { web } else { other };
                report.needs_drain = report.phase == Waiting;
            }
        };
        it.report_with("n1", phases(Waiting, if failed_before { Failed } else { Ready }));
        it.wait(1);
        it.pass();
        it.evicted("n1", Eviction::Done);
        assert_eq!(it.pass(), ["n1: grant web"]);
        it.wait(20);
        it.report_with("n1", phases(Ready, Failed));
        if !failed_before {
            assert_eq!(it.pass(), NOTHING);
            it.report("n1", Ready);
        }
        assert_eq!(it.pass(), ["n1: end drain, uncordon"]);
    }
}

#[test]
fn a_deleted_config_frees_the_node_once_its_agent_knows() {
    let mut it = granted();
    it.delete("web");
    assert_eq!(it.pass(), ["n1: drop web, grant ", "n2: drop web"]);
    it.report("n1", Ready);
    assert_eq!(it.pass(), ["n1: end drain, uncordon"]);
}

#[test]
fn a_deleted_node_frees_the_drain() {
    let mut it = granted();
    it.fleet.update_nodes(Change::Answered("n1".into(), None), it.now);
    assert_eq!(it.pass(), ["n2: drain for web, cordon"]);
}

#[test]
fn a_blocked_drain_is_named_times_out_and_is_tried_again() {
    let mut it = both_asking(json!({}));
    it.pass();
    it.evicted("n1", Eviction::Blocked("pod a/b is protected".into()));
    it.pass();
    let named = "0 of 2 nodes ready; n1: pod a/b is protected";
    assert_eq!(it.verdict("web"), format!("Reconciling DrainBlocked: {named}"));
    it.wait(60);
    assert_eq!(it.pass(), ["n1: end drain, uncordon", "n2: drain for web, cordon"]);
    it.report("n2", Ready);
    assert_eq!(it.pass(), ["n2: end drain, uncordon"]);
    assert_eq!(it.reason("web"), "Reconciling DrainTimedOut");
    assert_eq!(it.plan().wake, Some(it.now + seconds(300)));
    it.wait(300);
    assert_eq!(it.pass(), ["n1: drain for web, cordon"]);
}

#[test]
fn a_control_plane_node_waits_while_another_is_drained_or_down() {
    let mut it = both_asking(json!({}));
    it.limits.concurrent = 2;
    it.label("n1", CONTROL_PLANE, "");
    it.label("n2", CONTROL_PLANE, "");
    it.power("n2", false);
    assert_eq!(it.pass(), NOTHING);
    it.power("n2", true);
    assert_eq!(it.pass(), ["n1: drain for web, cordon"]);
}

#[test]
fn a_drain_starts_only_in_a_window_and_finishes_after_it() {
    let mut it = both_asking(json!({"maintenanceWindows": [{"start": "02:00", "end": "02:01"}]}));
    it.wait(7100);
    assert_eq!((it.pass(), it.reason("web")), (vec![], "Reconciling WaitingForWindow".into()));
    it.wait(140);
    assert_eq!(it.pass(), ["n1: drain for web, cordon"]);
    it.wait(30);
    it.evicted("n1", Eviction::Done);
    assert_eq!(it.pass(), ["n1: grant web"]);
    assert_eq!(it.reason("web"), "Reconciling Progressing", "the wait is no missed deadline");
    it.report("n1", Ready);
    assert_eq!(it.pass(), ["n1: end drain, uncordon"]);
}

#[test]
fn no_node_is_drained_for_a_revision_that_is_halted() {
    let mut it = both_asking(json!({}));
    it.report("n1", Failed);
    assert_eq!(it.pass(), NOTHING);
}

#[test]
fn a_node_under_the_startup_taint_skips_the_queue_and_the_windows() {
    let mut it = granted();
    it.apply("web", "v1", json!({"maintenanceWindows": [{"start": "02:00", "end": "03:00"}]}));
    it.join("new", true);
    it.pass();
    it.ask_for_drain("new");
    assert_eq!(it.pass(), ["new: drain for web, cordon"]);
}
