//! What a node is told about rolling back, and what the rollout makes of a rollback that comes late or is retried.

use hostconfig_crds::{host_state::Phase, one_off::OneOff};
use serde_json::{Value, json};

use crate::fixture::{Fixture, NOTHING};

/// Whether the assignment has `confirmWithin`, `harmOnly` and `goesFirst`.
fn trial(it: &Fixture, node: &str) -> [bool; 3] {
    let assignment = &it.spec(node).assignments[0];
    [assignment.confirm_within.is_some(), assignment.harm_only, assignment.goes_first]
}

fn on_failure(value: &str) -> Value {
    json!({"rollout": {"onFailure": value}, "removalPolicy": "Retain"})
}

fn current(it: &Fixture) -> Option<&str> {
    it.status("web").current_revision.as_deref()
}

#[test]
fn each_setting_reaches_the_node_with_its_assignment_and_only_the_first_node_goes_first() {
    for (spec, [on_trial, harm_only]) in [
        (json!({}), [true, true]),
        (on_failure("RollBack"), [true, false]),
        (on_failure("Halt"), [false, false]),
        (json!({"mode": "Audit"}), [false, false]),
    ] {
        let mut it = Fixture::new(2);
        it.apply("web", "v1", spec);
        let mut writes = it.pass();
        for node in ["n1", "n2"] {
            it.report(node, Phase::Ready);
            writes.extend(it.pass());
        }
        assert_eq!(writes.len(), 2, "{writes:?}");
        assert_eq!(trial(&it, "n1"), [on_trial, harm_only, on_trial]);
        assert_eq!(trial(&it, "n2"), [on_trial, harm_only, false]);
    }
}

#[test]
fn a_one_off_is_not_on_trial_and_runs_on_an_outdated_agent() {
    let mut it = Fixture::new(1);
    it.downgrade_agent("n1");
    it.apply("run", "r1", json!({}));
    let created = it.now;
    it.config("run", |config| config.one_off = Some(OneOff { nodes: None, created }));
    assert_eq!(it.pass(), ["n1: assign r1"]);
    it.upgrade_agent("n1");
    it.pass();
    assert_eq!(trial(&it, "n1"), [false; 3]);
}

#[test]
fn a_fix_goes_first_and_a_new_node_with_a_proven_revision_does_not() {
    let mut it = Fixture::converged(2, json!({}));
    it.apply("web", "v2", json!({}));
    it.pass();
    it.report_reason("n1", Phase::Failed, "RolledBack");
    it.join("n3", false);
    it.pass();
    assert_eq!(trial(&it, "n3"), [true, true, false]);
    it.report("n3", Phase::Ready);
    it.apply("web", "v3", json!({}));
    assert_eq!(it.pass(), ["n1: assign v3"]);
    assert_eq!(trial(&it, "n1"), [true; 3]);
}

#[test]
fn an_upgrade_leaves_a_converged_config_ready_and_protects_its_next_revision() {
    let mut it = Fixture::converged(1, on_failure("Halt"));
    it.downgrade_agent("n1");
    it.apply("web", "v1", json!({}));
    assert_eq!(it.pass(), NOTHING);
    assert_eq!(it.reason("web"), "Ready Converged");
    it.upgrade_agent("n1");
    it.pass();
    assert_eq!((trial(&it, "n1"), &*it.reason("web")), ([false; 3], "Ready Converged"));

    it.downgrade_agent("n1");
    it.apply("web", "v2", json!({}));
    it.pass();
    assert_eq!(it.reason("web"), "Reconciling AgentTooOld");
    it.upgrade_agent("n1");
    assert_eq!(it.pass(), ["n1: assign v2"]);
    assert_eq!(trial(&it, "n1"), [true; 3]);
}

#[test]
fn a_halted_rollout_goes_on_when_the_node_tries_again_by_itself_however_long_the_outage_was() {
    let mut it = Fixture::converged(2, json!({}));
    it.apply("web", "v2", json!({}));
    it.pass();
    it.report_reason("n1", Phase::Failed, "RolledBack");
    it.wait(7200);
    assert_eq!(it.pass(), NOTHING);
    assert_eq!(it.reason("web"), "Stalled RolloutHalted");
    it.report("n1", Phase::Applying);
    assert_eq!(it.pass(), NOTHING);
    assert_eq!(it.reason("web"), "Reconciling Progressing");
    it.report("n1", Phase::Ready);
    assert_eq!(it.pass(), ["n2: assign v2"]);
    it.report("n2", Phase::Ready);
    it.pass();
    assert_eq!(current(&it), Some("v2"));
}

#[test]
fn a_rollback_after_ready_halts_the_rollout_and_the_revision_never_becomes_current() {
    let mut it = Fixture::converged(3, json!({}));
    it.apply("web", "v2", json!({}));
    it.pass();
    it.report("n1", Phase::Ready);
    assert_eq!(it.pass(), ["n2: assign v2"]);
    it.wait(30);
    it.report_reason("n1", Phase::Failed, "RollingBack");
    it.report("n2", Phase::Ready);
    assert_eq!(it.pass(), NOTHING);
    assert_eq!((&*it.reason("web"), current(&it)), ("Stalled RolloutHalted", Some("v1")));
}

#[test]
fn a_rollback_after_the_rollout_has_finished_makes_the_previous_revision_current_again() {
    for (node, has_new_leader) in [("n1", false), ("n1", true), ("n2", false), ("n2", true)] {
        let mut it = Fixture::converged(2, json!({}));
        it.apply("web", "v2", json!({}));
        it.converge();
        assert_eq!(current(&it), Some("v2"));
        it.report_reason(node, Phase::Failed, "RolledBack");
        if has_new_leader {
            it.restart_controller();
        }
        it.pass();
        assert_eq!((&*it.reason("web"), current(&it)), ("Stalled RolloutHalted", Some("v1")));
        assert!(it.status("web").history[1].unproven);
        it.join("n3", false);
        it.pass();
        assert_eq!(it.spec("n3").assignments[0].revision, "v1");
    }
}

#[test]
fn a_node_that_is_selected_later_and_rolls_back_leaves_the_revision_current() {
    let mut it = Fixture::new(2);
    it.label("n2", "pool", "b");
    it.apply("web", "v1", json!({}));
    it.converge();
    it.label("n2", "pool", "a");
    assert_eq!(it.pass(), ["n2: assign v1"]);
    it.report_reason("n2", Phase::Failed, "RolledBack");
    it.pass();
    assert_eq!(current(&it), Some("v1"));
}

#[test]
fn an_upgrade_does_not_let_a_node_pass_a_canary_whose_agent_is_outdated() {
    let spec = json!({"rollout": {"canary": {"matchLabels": {"canary": "yes"}}}});
    let mut it = Fixture::converged(2, spec.clone());
    it.label("n2", "canary", "yes");
    it.downgrade_agent("n2");
    assert_eq!(it.pass(), ["n2: settings"]);
    it.apply("web", "v2", spec);
    assert_eq!(it.pass(), NOTHING);
    assert_eq!(it.reason("web"), "Reconciling AgentTooOld");
}

#[test]
fn an_empty_restart_on_reaches_the_node_without_a_new_revision() {
    let mut it = Fixture::converged(1, json!({"services": [{"name": "kubelet"}]}));
    let id = it.spec("n1").assignments[0].id.clone();
    it.apply("web", "v1", json!({"services": [{"name": "kubelet", "restartOn": []}]}));
    it.pass();
    let assignment = &it.spec("n1").assignments[0];
    assert_eq!((&assignment.id, &assignment.unrestarted), (&id, &vec!["kubelet".to_owned()]));
}

#[test]
fn a_change_is_not_judged_by_the_old_checks_of_a_config_that_waits_for_it() {
    let dependent =
        json!({"dependsOn": [{"name": "web"}], "healthChecks": [{"name": "up", "run": "true"}]});
    let mut it = Fixture::converged(1, json!({}));
    it.apply("probe", "p1", dependent.clone());
    it.converge();
    it.apply("web", "v2", json!({}));
    it.apply("probe", "p2", dependent);
    it.pass();
    let outdated = |config| it.spec("n1").assignment(config).unwrap().outdated_checks.clone();
    assert_eq!((outdated("web"), outdated("probe")), (vec!["probe".to_owned()], vec![]));
}
