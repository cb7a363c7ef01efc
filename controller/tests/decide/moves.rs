//! An element that moves between two configs' loops is never reverted on the way.

use hostconfig_crds::host_state::Phase::Ready;
use serde_json::{Value, json};

use crate::fixture::{Fixture, NOTHING};

/// Both configs have both lists, as they would from one map in `varsFrom`.
fn team(name: &str, web: &[&str], ops: &[&str]) -> Value {
    json!({
        "vars": [
            {"name": "teams", "value": {"web": web, "ops": ops}},
            {"name": "ours", "value": format!("{{{{ vars.teams.{name} }}}}")},
        ],
        "users": [{"name": "{{ item }}", "forEach": "vars.ours"}],
    })
}

fn two_teams() -> Fixture {
    let mut it = Fixture::converged(1, team("web", &["ann", "bo"], &["cy"]));
    it.apply("ops", "o1", team("ops", &["ann", "bo"], &["cy"]));
    it.converge();
    it
}

#[test]
fn the_config_that_loses_an_element_waits_until_the_other_has_reached_the_node() {
    let plain = json!({"users": [{"name": "bo"}]});
    let quoted = json!({"users": [{"name": "{{ who }}", "forEach": "who in ['cy', 'bo']"}]});
    for heir in [team("ops", &["ann"], &["cy", "bo"]), plain, quoted] {
        let mut it = two_teams();
        it.apply("web", "v2", team("web", &["ann"], &["cy", "bo"]));
        it.wait(4);
        assert_eq!(it.pass(), NOTHING, "the other edit may still come");
        let mut suspended = heir.clone();
        suspended["suspend"] = true.into();
        it.apply("ops", "o2", suspended);
        it.wait(60);
        it.pass();
        assert_eq!(it.spec("n1").assignment("web").unwrap().revision, "v1");
        assert!(it.status("web").waits[0].message.contains("config ops, which takes over"));

        it.apply("ops", "o2", heir);
        it.wait(5);
        it.pass();
        assert_eq!(it.spec("n1").assignment("ops").unwrap().revision, "o2");
        assert_eq!(it.spec("n1").assignment("web").unwrap().revision, "v1");
        it.report("n1", Ready);
        it.pass();
        assert_eq!(it.spec("n1").assignment("web").unwrap().revision, "v2");
    }
}

#[test]
fn a_leaver_waits_for_no_config_that_gains_someone_else() {
    let mut it = two_teams();
    it.apply("web", "v2", team("web", &["ann"], &["cy", "di"]));
    let mut ops = team("ops", &["ann"], &["cy", "di"]);
    ops["suspend"] = true.into();
    it.apply("ops", "o2", ops);
    it.wait(5);
    it.pass();
    assert_eq!(it.spec("n1").assignment("web").unwrap().revision, "v2");
}

#[test]
fn configs_that_would_wait_for_each_other_both_go() {
    let mut dependent = team("ops", &["ann"], &["cy", "bo"]);
    dependent["dependsOn"] = json!([{"name": "web"}]);
    let (swapped, kept) = (["ann", "cy"], ["ann"]);
    for (web, ops) in [(&swapped[..], team("ops", &swapped, &["bo"])), (&kept[..], dependent)] {
        let mut it = two_teams();
        it.apply("web", "v2", team("web", web, &["bo"]));
        it.apply("ops", "o2", ops);
        it.wait(5);
        it.converge();
        let revision = |config| it.spec("n1").assignment(config).unwrap().revision.clone();
        assert_eq!([revision("web"), revision("ops")], ["v2", "o2"]);
    }
}
