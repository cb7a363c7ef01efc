use hostconfig_controller::{
    decide::{HostWrite, Plan, StateWrite},
    fleet::Change,
};
use hostconfig_crds::{
    conditions::api_time,
    config_status::FleetReason,
    host_state::{Assignment, HostStateSpec, Phase::*},
    resources::RemovalPolicy,
    revision::{Resolved, Revision},
    seal::Key,
};
use serde_json::{Value, json};

use crate::{
    fixture::{Fixture, NOTHING},
    objects::seconds,
};

fn rollout(settings: Value) -> Value {
    json!({"rollout": settings})
}

/// `v2` has reached `n1`, and no other node.
fn under_way(nodes: usize, settings: Value) -> Fixture {
    let mut it = Fixture::converged(nodes, json!({}));
    it.wait(60);
    it.apply("web", "v2", rollout(settings));
    assert_eq!(it.pass(), ["n1: assign v2"]);
    it
}

#[test]
fn an_assignment_carries_the_settings_and_only_the_node_values_in_use() {
    let mut it = Fixture::new(2);
    let var = |name, label| json!({"name": name, "valueFrom": {"nodeLabel": label}});
    it.apply("web", "v1", json!({"interval": "90s", "vars": [var("p", "pool"), var("z", "zone")]}));
    let plan = it.plan();
    let Some(StateWrite::Put(spec)) = &plan.hosts[0].state else { panic!("{plan:?}") };
    let assignments = vec![Assignment {
        config: "web".into(),
        id: spec.assignments[0].id.clone(),
        revision: "v1".into(),
        node_values: [("p".into(), "a".into())].into(),
        assigned_at: Some(api_time(it.now)),
        interval: "90s".parse().ok(),
        confirm_within: "5m".parse().ok(),
        removal_policy: RemovalPolicy::RevertDropped,
        harm_only: true,
        goes_first: true,
        ..Assignment::default()
    }];
    let state = Some(StateWrite::Put(HostStateSpec { assignments, ..Default::default() }.into()));
    assert_eq!(plan.hosts, [HostWrite { name: "n1".into(), state, node: None }]);

    it.converge();
    it.label("n1", "unrelated", "x");
    assert_eq!(it.plan(), Plan::default());
    it.label("n1", "zone", "east");
    it.label("n2", "zone", "east");
    assert_eq!(it.pass(), ["n1: assign v1"]);
}

#[test]
fn a_rollout_starts_with_one_node_and_doubles_up_to_the_budget() {
    let mut it = under_way(9, json!({"maxUnavailable": "34%"}));
    it.report("n1", Ready);
    assert_eq!(it.pass(), ["n2: assign v2", "n3: assign v2"]);
    it.report("n2", Ready);
    it.report("n3", Ready);
    assert_eq!(it.pass(), ["n4: assign v2", "n5: assign v2", "n6: assign v2"]);
}

#[test]
fn a_failure_halts_the_rollout_and_the_fix_goes_to_that_node_first() {
    let mut it = under_way(3, json!({"maxUnavailable": 3}));
    it.report("n1", Ready);
    it.pass();
    it.report("n2", Ready);
    it.report("n3", Retrying);
    assert_eq!((it.pass(), it.reason("web")), (vec![], "Reconciling NodeFailing".into()));
    it.report("n3", Failed);
    it.pass();
    let halted = "1 node failed (maxFailures is 0); n3: service:app: it exited";
    assert_eq!(it.verdict("web"), format!("Stalled RolloutHalted: {halted}"));
    it.apply("web", "v3", rollout(json!({"maxUnavailable": 3})));
    assert_eq!(it.pass(), ["n3: assign v3"]);
}

#[test]
fn failures_within_the_limit_keep_their_slots_and_the_rest_go_on() {
    let mut it = under_way(4, json!({"maxUnavailable": 2, "maxFailures": 1}));
    it.report("n1", Failed);
    assert_eq!(it.pass(), ["n2: assign v2"]);
    it.report("n2", Ready);
    assert_eq!(it.pass(), ["n3: assign v2"]);
}

#[test]
fn an_old_report_does_not_answer_a_revision_that_has_come_back() {
    let mut it = under_way(1, json!({}));
    it.apply("web", "v1", json!({}));
    assert_eq!(it.pass(), ["n1: assign v1"]);
    assert_eq!(it.reason("web"), "Reconciling Progressing");
}

#[test]
fn min_ready_is_timed_by_our_clock_and_starts_again_after_a_blip() {
    let mut it = under_way(2, json!({"minReady": "30s"}));
    it.report("n1", Ready);
    it.wait(29);
    assert_eq!((it.pass(), it.plan().wake), (vec![], Some(it.now + seconds(1))));
    it.report("n1", Retrying);
    it.report("n1", Ready);
    it.wait(29);
    assert_eq!(it.pass(), NOTHING);
    it.wait(1);
    assert_eq!(it.pass(), ["n2: assign v2"]);
}

#[test]
fn a_node_that_dies_after_admission_keeps_its_slot_until_it_is_deleted() {
    let mut it = under_way(3, json!({"progressDeadline": "1m"}));
    it.power("n1", false);
    assert_eq!((it.pass(), it.reason("web")), (vec![], "Reconciling NodeDown".into()));
    it.wait(60);
    assert_eq!((it.pass(), it.reason("web")), (vec![], "Stalled RolloutHalted".into()));
    it.fleet.update_nodes(Change::Answered("n1".into(), None), it.now);
    assert_eq!(it.pass(), ["n2: assign v2"]);
}

#[test]
fn a_fix_is_offered_to_a_node_that_it_took_down_and_then_ships_past_it() {
    let mut it = under_way(2, json!({}));
    it.report("n1", Failed);
    it.power("n1", false);
    it.apply("web", "v3", json!({}));
    assert_eq!(it.pass(), ["n1: assign v3"]);
    it.wait(30);
    assert_eq!(it.pass(), ["n2: assign v3"]);
}

#[test]
fn a_blip_long_after_the_rollout_is_no_missed_deadline() {
    let mut it = Fixture::converged(1, json!({}));
    it.wait(86_400);
    it.report("n1", Retrying);
    it.pass();
    assert_eq!(it.reason("web"), "Reconciling NodeFailing");
}

#[test]
fn nodes_that_are_down_or_paused_are_passed_over_and_only_a_pause_denies_ready() {
    let mut it = Fixture::settled(3, json!({}));
    it.power("n1", false);
    it.node("n2", |node| {
        node.annotations = [("hostconfig.dev/paused".into(), "a, web".into())].into()
    });
    it.apply("web", "v2", json!({}));
    assert_eq!(it.pass(), ["n2: settings", "n3: assign v2"]);
    assert_eq!(it.spec("n2").paused, ["a", "web"]);
    it.report("n3", Ready);
    assert_eq!((it.pass(), it.reason("web")), (vec![], "Reconciling NodePaused".into()));
    it.node("n2", |node| node.annotations.clear());
    assert_eq!(it.pass(), ["n2: assign v2"]);
    it.report("n2", Ready);
    it.pass();
    let message = "2 of 3 nodes ready; skipped 1 node that can't be reached";
    assert_eq!(it.verdict("web"), format!("Ready Converged: {message}"));
}

#[test]
fn resuming_waits_to_hear_from_the_node_that_was_under_way() {
    let mut it = under_way(2, json!({}));
    it.apply("web", "v2", json!({"suspend": true}));
    assert_eq!(it.pass(), ["n1: settings", "n2: settings"]);
    it.report("n1", Paused);
    it.report("n2", Paused);
    it.apply("web", "v2", json!({}));
    assert_eq!(it.pass(), ["n1: settings", "n2: settings"]);
    it.report("n2", Ready);
    assert_eq!(it.pass(), NOTHING);
}

#[test]
fn canaries_finish_before_any_other_node_starts() {
    let mut it = Fixture::converged(4, json!({}));
    it.label("n3", "canary", "yes");
    it.label("n4", "canary", "yes");
    let canary = json!({"matchLabels": {"canary": "yes"}});
    it.apply("web", "v2", rollout(json!({"maxUnavailable": 4, "canary": canary})));
    assert_eq!(it.pass(), ["n3: assign v2"]);
    it.report("n3", Ready);
    assert_eq!(it.pass(), ["n4: assign v2"]);
    it.report("n4", Ready);
    assert_eq!(it.pass(), ["n1: assign v2", "n2: assign v2"]);
}

#[test]
fn a_config_waits_on_each_node_for_the_latest_revision_of_its_dependency() {
    let mut it = Fixture::converged(2, json!({}));
    it.apply("web", "v2", json!({}));
    it.apply("app", "app1", json!({"dependsOn": [{"name": "web"}]}));
    assert_eq!(it.pass(), ["n1: assign v2"]);
    it.report("n1", Ready);
    assert_eq!(it.pass(), ["n1: assign app1", "n2: assign v2"]);
}

#[test]
fn a_new_node_skips_the_budget_with_the_last_revision_that_finished() {
    let mut it = under_way(2, json!({}));
    it.report("n1", Failed);
    it.join("new", false);
    assert_eq!(it.pass(), ["new: create, assign v1"]);
}

#[test]
fn a_new_node_does_not_get_a_first_revision_that_is_halted() {
    let mut it = Fixture::new(1);
    it.apply("web", "v1", json!({}));
    it.pass();
    it.report("n1", Failed);
    it.join("new", false);
    assert_eq!(it.pass(), ["new: create"]);
}

#[test]
fn a_deleted_host_state_is_put_back_as_it_was() {
    let mut it = under_way(2, json!({}));
    it.report("n1", Failed);
    let before = it.spec("n1").clone();
    it.fleet.update_states(Change::Answered("n1".into(), None), it.now);
    assert_eq!(it.pass(), ["n1: create, assign v2"]);
    assert_eq!(it.spec("n1"), &before);
}

#[test]
fn an_old_node_whose_orders_are_forgotten_waits_for_a_slot() {
    let mut it = under_way(2, json!({}));
    it.fleet.update_states(Change::Answered("n2".into(), None), it.now);
    it.fleet.lost.clear();
    assert_eq!(it.pass(), ["n2: create"]);
}

#[test]
fn entering_audit_is_immediate_and_leaving_it_is_a_rollout() {
    let mut it = under_way(2, json!({}));
    it.apply("web", "v2", json!({"mode": "Audit"}));
    assert_eq!(it.pass(), ["n1: audit v2", "n2: audit v2"]);
    it.report("n1", Ready);
    it.report("n2", Ready);
    it.pass();
    assert_eq!(it.status("web").current_revision.as_deref(), Some("v1"));
    it.apply("web", "v2", json!({}));
    assert_eq!(it.pass(), ["n1: assign v2"]);
}

#[test]
fn a_stalled_config_changes_no_host_but_new_nodes_get_its_last_good_revision() {
    let mut it = Fixture::converged(2, json!({"removalPolicy": "Revert"}));
    it.invalidate("web", FleetReason::MissingSource);
    it.label("n2", "pool", "b");
    it.wait(60);
    it.join("new", false);
    assert_eq!(it.pass(), ["new: create, assign v1"]);
    assert_eq!(it.verdict("web"), "Stalled MissingSource: spec.x: is wrong");

    it.invalidate("web", FleetReason::InvalidSpec).valid_selector = false;
    it.join("newer", false);
    assert_eq!(it.pass(), ["newer: create"]);
}

#[test]
fn an_agent_that_is_too_old_is_passed_over_and_named() {
    let mut it = Fixture::converged(2, json!({}));
    it.state("n1", |state| state.agent.iter_mut().for_each(|agent| agent.format = 0));
    assert_eq!(it.pass(), ["n1: settings"]);
    it.apply("web", "v2", json!({}));
    assert_eq!(it.pass(), ["n2: assign v2"]);
    it.report("n2", Ready);
    it.pass();
    assert_eq!(it.status("web").waits[0].reason, "AgentTooOld");
}

#[test]
fn a_key_is_sealed_once_for_each_recipient_and_stored_revision() {
    let mut it = Fixture::converged(1, json!({}));
    let secrets = [("a/b".to_owned(), vec![1].into())].into();
    let sealed =
        Resolved { revision: Revision::default(), secrets }.seal(&Key::generate()).unwrap();
    let mut stored = it.fleet.revisions.get("v1").unwrap().clone();
    stored.secrets = sealed.secrets;
    for (uid, recipient, writes) in [("a", "x", 1), ("a", "x", 0), ("a", "y", 1), ("b", "y", 1)] {
        stored.meta.uid = uid.into();
        it.fleet.revisions.update(Change::Seen("v1".into(), stored.clone()), it.now);
        it.state("n1", |state| state.agent.as_mut().unwrap().recipient = Some(recipient.into()));
        assert_eq!(it.pass(), vec!["n1: settings"; writes]);
        assert_eq!(it.spec("n1").assignments[0].sealed_key.as_ref().unwrap().recipient, recipient);
    }
}

#[test]
fn a_revision_is_pruned_only_once_nothing_uses_it() {
    let mut it = under_way(1, json!({}));
    it.apply("web", "v3", json!({"revisionHistoryLimit": 1}));
    assert_eq!(it.plan().prune, NOTHING);
    it.pass();
    it.report_with("n1", |report| report.enforcing = Some("v2".into()));
    assert_eq!(it.plan().prune, NOTHING);
    it.report("n1", Ready);
    it.pass();
    assert_eq!(it.plan().prune, ["v1", "v2"]);
}
