//! Vars that list nodes, while nodes join, leave and lose their addresses.

use hostconfig_controller::fleet::{Change, base_name};
use hostconfig_crds::{host_state::Phase, undo::Undo};
use serde_json::{Value, json};

use crate::fixture::{Fixture, NOTHING};

fn listing(from: Value) -> Value {
    json!({"vars": [{"name": "peers", "valueFrom": from}], "rollout": {"maxUnavailable": 1}})
}

fn all_nodes() -> Value {
    listing(json!({"nodes": {}}))
}

/// The base of the revision that the node is assigned, and the names in its list.
fn given(fixture: &Fixture, node: &str) -> String {
    let revision = &fixture.spec(node).assignments[0].revision;
    let lists = &fixture.fleet.revisions.items()[revision].node_lists;
    let names = lists.values().flatten().map(|it| it.name.as_str());
    Vec::from_iter([base_name(revision)].into_iter().chain(names)).join(" ")
}

fn leave(fixture: &mut Fixture, node: &str) {
    fixture.fleet.update_nodes(Change::Answered(node.into(), None), fixture.now);
    fixture.fleet.update_states(Change::Answered(node.into(), None), fixture.now);
}

#[test]
fn a_new_node_gets_a_list_that_has_itself_and_the_others_follow_within_the_budget() {
    let mut fixture = Fixture::settled(2, all_nodes());
    fixture.join("n3", true);
    fixture.pass();
    let lists = ["n1", "n2", "n3"].map(|node| given(&fixture, node));
    assert_eq!(lists, ["v1 n1 n2 n3", "v1 n1 n2", "v1 n1 n2 n3"]);
    fixture.report("n1", Phase::Ready);
    fixture.converge();
    assert_eq!(given(&fixture, "n2"), "v1 n1 n2 n3");

    leave(&mut fixture, "n1");
    fixture.converge();
    assert_eq!(given(&fixture, "n2"), "v1 n2 n3");
    assert_eq!(fixture.reason("web"), "Ready Converged");
    assert_eq!(fixture.status("web").history.len(), 1);
}

#[test]
fn a_heartbeat_an_outage_or_a_lost_address_changes_no_list() {
    let mut fixture = Fixture::settled(3, all_nodes());
    fixture.label("n1", "zone", "a");
    let changes = fixture.fleet.node_changes;
    fixture.node("n1", |_| ());
    assert_eq!(fixture.fleet.node_changes, changes);

    fixture.power("n2", false);
    fixture.node("n3", |node| node.addresses.clear());
    fixture.node("n1", |node| node.addresses[0].1 = "not an address".into());
    assert_eq!(fixture.pass(), NOTHING);
    fixture.restart_controller();
    assert_eq!(fixture.pass(), NOTHING);

    fixture.join("n4", false);
    fixture.node("n4", |node| node.addresses.clear());
    fixture.converge();
    assert_eq!(given(&fixture, "n4"), "v1 n1 n2 n3");
    fixture.node("n4", |node| node.addresses.push(("InternalIP".into(), "fd00::4".into())));
    fixture.converge();
    assert_eq!(given(&fixture, "n4"), "v1 n1 n2 n3 n4");
}

#[test]
fn a_list_that_is_empty_or_too_long_stalls_the_config_and_the_nodes_keep_what_they_have() {
    let selector = json!({"matchLabels": {"role": "db"}});
    let mut fixture = Fixture::new(501);
    fixture.label("n1", "role", "db");
    let mut spec = listing(json!({"nodes": selector}));
    spec["nodeSelector"] = json!({"matchLabels": {"web": "yes"}});
    fixture.label("n2", "web", "yes");
    fixture.apply("web", "v1", spec.clone());
    fixture.converge();
    let expect_stall = |fixture: &mut Fixture, words: &str| {
        assert_eq!(fixture.pass(), NOTHING);
        let verdict = fixture.verdict("web");
        assert!(verdict.starts_with("Stalled") && verdict.contains(words), "{verdict}");
    };
    fixture.label("n1", "role", "none");
    expect_stall(&mut fixture, "spec.vars[0].valueFrom.nodes: matches no node");
    (1..=501).for_each(|number| fixture.label(&format!("n{number}"), "role", "db"));
    expect_stall(&mut fixture, "matches more than 500 nodes");

    (1..=501).for_each(|number| fixture.label(&format!("n{number}"), "role", "none"));
    fixture.node("n3", |node| node.addresses.clear());
    fixture.label("n3", "role", "db");
    spec["vars"][0]["valueFrom"]["default"] = json!([]);
    fixture.apply("web", "v2", spec);
    fixture.wait(10);
    expect_stall(&mut fixture, "have no InternalIP");
    fixture.label("n3", "role", "none");
    assert_eq!(fixture.pass(), ["n2: assign v2"]);
}

#[test]
fn a_join_or_a_new_leader_does_not_spread_a_halted_spec() {
    let mut fixture = Fixture::settled(3, all_nodes());
    fixture.apply("web", "bad", all_nodes());
    fixture.pass();
    fixture.report("n1", Phase::Failed);
    fixture.pass();
    fixture.join("n4", false);
    assert_eq!(fixture.pass().len(), 1);
    assert_eq!(given(&fixture, "n4"), "v1 n1 n2 n3");
    leave(&mut fixture, "n3");
    fixture.restart_controller();
    assert_eq!(fixture.pass(), NOTHING);
    assert_eq!(fixture.reason("web"), "Stalled RolloutHalted");

    fixture.apply("web", "v1", all_nodes());
    fixture.converge();
    assert_eq!(["n1", "n4"].map(|node| given(&fixture, node)), ["v1 n1 n2 n4"; 2]);
}

#[test]
fn a_node_that_fails_on_a_list_without_itself_gets_a_newer_list() {
    let mut fixture = Fixture::new(1);
    fixture.apply("web", "v1", all_nodes());
    fixture.pass();
    fixture.join("n2", false);
    fixture.pass();
    assert_eq!(given(&fixture, "n2"), "v1 n1");
    fixture.report("n2", Phase::Failed);
    fixture.report("n1", Phase::Ready);
    fixture.pass();
    assert_eq!(given(&fixture, "n2"), "v1 n1 n2");
}

#[test]
fn an_undo_outlasts_joins_and_has_the_latest_lists() {
    let mut fixture = Fixture::settled(2, all_nodes());
    fixture.apply("web", "bad", all_nodes());
    fixture.converge();
    fixture.join("n3", false);
    fixture.converge();
    let [to, from] = [0, 1].map(|at| fixture.status("web").history[at].revision.clone());
    // The real controller has never stored the revision that has no lists.
    fixture.fleet.revisions.update(Change::Answered("bad".into(), None), fixture.now);
    fixture.config("web", |config| config.undo = Some(Undo { to, from }));
    fixture.converge();
    assert_eq!(given(&fixture, "n1"), "v1 n1 n2 n3");

    fixture.join("n4", false);
    leave(&mut fixture, "n2");
    fixture.converge();
    assert_eq!(["n1", "n4"].map(|node| given(&fixture, node)), ["v1 n1 n3 n4"; 2]);
    assert_eq!(fixture.reason("web"), "Stalled Undone");
}

#[test]
fn a_burst_of_joins_does_not_restart_a_rollout() {
    let mut fixture = Fixture::settled(4, all_nodes());
    fixture.apply("web", "v2", all_nodes());
    for number in 1..=4 {
        fixture.pass();
        let (old, new) = (format!("n{number}"), format!("x{number}"));
        assert_eq!(given(&fixture, &old), "v2 n1 n2 n3 n4");
        fixture.join(&new, false);
        fixture.pass();
        fixture.report(&new, Phase::Ready);
        fixture.report(&old, Phase::Ready);
    }
    fixture.converge();
    assert_eq!(given(&fixture, "x4"), "v2 n1 n2 n3 n4 x1 x2 x3 x4");
    assert_eq!(fixture.reason("web"), "Ready Converged");
}

#[test]
fn a_join_among_5000_nodes_costs_no_more_writes_than_another_change() {
    let mut spec = listing(json!({"nodes": {"matchLabels": {"role": "db"}}}));
    spec["rollout"]["maxUnavailable"] = json!("100%");
    let roll_out = |fixture: &mut Fixture| {
        let mut writes = 0;
        while let Some(written) = fixture.pass_once(|| true) {
            writes += written.len();
            for (node, _) in written.iter().filter_map(|it| it.split_once(':')) {
                fixture.report(node, Phase::Ready);
            }
        }
        assert_eq!(fixture.reason("web"), "Ready Converged");
        writes
    };
    let mut fixture = Fixture::new(5000);
    (1..=400).for_each(|number| fixture.label(&format!("n{number}"), "role", "db"));
    fixture.apply("web", "v1", spec);
    assert_eq!(roll_out(&mut fixture), 5000);

    fixture.join("listed", false);
    fixture.label("listed", "role", "db");
    assert_eq!(roll_out(&mut fixture), 5001);
    fixture.join("unlisted", false);
    assert_eq!(roll_out(&mut fixture), 1);
}
