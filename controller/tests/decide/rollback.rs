//! `onFailure: RollBack`, the history of revisions, and `undo`.

use hostconfig_controller::fleet::Eviction;
use hostconfig_crds::{config_status::FleetReason, host_state::Phase, undo::Undo};
use serde_json::{Value, json};

use crate::fixture::{Fixture, NOTHING};

fn guarded() -> Value {
    json!({"rollout": {"onFailure": "RollBack"}, "readyLabel": "web"})
}

fn history(fixture: &Fixture) -> Vec<String> {
    fixture
        .status("web")
        .history
        .iter()
        .map(|it| format!("{} {}", it.number, it.revision))
        .collect()
}

fn revisions(fixture: &Fixture) -> [&str; 2] {
    ["n1", "n2"].map(|node| &*fixture.spec(node).assignments[0].revision)
}

fn undone_to_v1() -> Fixture {
    let mut fixture = Fixture::converged(2, json!({}));
    fixture.apply("web", "v2", json!({}));
    fixture.converge();
    undo(&mut fixture, "v2", "v1");
    fixture
}

fn undo(fixture: &mut Fixture, from: &str, to: &str) {
    fixture.config("web", |config| config.undo = Some(Undo { to: to.into(), from: from.into() }));
}

/// The revisions that a plain `undo` may go to.
fn proven(fixture: &Fixture) -> Vec<&str> {
    let history = fixture.status("web").history.iter();
    history.filter(|it| !it.unproven).map(|it| it.revision.as_str()).collect()
}

/// `v1` has finished, and then `v2` and `v3` have each failed on the first node.
fn failed_twice(spec: &Value) -> Fixture {
    let mut fixture = Fixture::converged(2, spec.clone());
    for revision in ["v2", "v3"] {
        fixture.apply("web", revision, spec.clone());
        fixture.pass();
        fixture.report("n1", Phase::Failed);
        fixture.pass();
    }
    fixture
}

fn undone_condition(fixture: &Fixture) -> Option<String> {
    let found = fixture.status("web").conditions.iter().find(|it| it.type_ == "Undone");
    found.map(|it| format!("{} {}", it.status, it.reason))
}

#[test]
fn an_agent_that_cannot_roll_back_is_not_told_to_and_gets_no_new_revision() {
    let mut fixture = Fixture::converged(1, json!({"readyLabel": "web"}));
    fixture.downgrade_agent("n1");
    assert_eq!(fixture.pass(), ["n1: settings"]);
    fixture.apply("web", "v2", guarded());
    assert_eq!(fixture.pass(), NOTHING);
    assert_eq!(fixture.reason("web"), "Reconciling AgentTooOld");
    fixture.upgrade_agent("n1");
    fixture.pass();
    let assignment = &fixture.spec("n1").assignments[0];
    assert_eq!(
        (&*assignment.revision, assignment.confirm_within.unwrap().to_string()),
        ("v2", "5m".into())
    );
}

#[test]
fn a_node_that_is_rolled_back_halts_the_rollout_and_is_uncordoned_once_it_is_healthy() {
    let mut fixture = Fixture::converged(2, json!({"readyLabel": "web"}));
    fixture.apply("web", "v2", guarded());
    fixture.pass();
    fixture.ask_for_drain("n1");
    fixture.pass();
    fixture.evicted("n1", Eviction::Done);
    fixture.pass();
    fixture.report_reason("n1", Phase::Failed, "RolledBack");
    fixture.pass();
    let node = fixture.fleet.nodes.get("n1").unwrap();
    assert!(node.cordoned && !node.labels.contains_key("web"));
    fixture.report_with("n1", |it| {
        (it.phase, it.is_restored, it.enforcing) = (Phase::Failed, true, Some("v1".into()))
    });
    fixture.pass();
    let node = fixture.fleet.nodes.get("n1").unwrap();
    assert!(!node.cordoned && node.labels.contains_key("web"));
    assert_eq!(
        (fixture.reason("web"), revisions(&fixture)),
        ("Stalled RolloutHalted".into(), ["v2", "v1"])
    );
    fixture.apply("web", "v3", guarded());
    fixture.pass();
    assert_eq!(revisions(&fixture), ["v3", "v1"]);
}

#[test]
fn the_last_revisions_are_kept_and_one_that_comes_back_gets_a_new_number() {
    let mut fixture = Fixture::converged(2, json!({}));
    for revision in ["v2", "v3", "v2", "v4"] {
        fixture.apply("web", revision, json!({"revisionHistoryLimit": 3}));
        fixture.converge();
    }
    assert_eq!(history(&fixture), ["3 v3", "4 v2", "5 v4"]);
    assert_eq!(fixture.plan().prune, ["v1"]);
    fixture.apply("web", "v4", json!({"revisionHistoryLimit": 0}));
    fixture.pass();
    assert_eq!((history(&fixture), fixture.plan().prune.len()), (vec!["5 v4".to_owned()], 3));
}

#[test]
fn undo_is_a_rollout_like_any_other_and_outlasts_a_missing_source() {
    let mut fixture = undone_to_v1();
    fixture.pass();
    assert_eq!(revisions(&fixture), ["v1", "v2"]);
    fixture.invalidate("web", FleetReason::MissingSource);
    fixture.report("n1", Phase::Ready);
    fixture.converge();
    assert_eq!(revisions(&fixture), ["v1", "v1"]);
    assert!(fixture.verdict("web").starts_with("Stalled Undone: undone to revision 1 "));
    assert_eq!(history(&fixture), ["1 v1", "2 v2"]);
}

#[test]
fn undo_ends_with_a_new_revision_and_never_leads_outside_the_configs_history() {
    let changes: [fn(&mut Fixture); 2] = [
        |fixture| fixture.apply("web", "v3", json!({})),
        |fixture| {
            fixture.apply("other", "theirs", json!({}));
            fixture.config("web", |config| config.undo.as_mut().unwrap().to = "theirs".into());
        },
    ];
    for change in changes {
        let mut fixture = undone_to_v1();
        change(&mut fixture);
        let write = fixture.plan().configs.into_iter().find(|it| it.name == "web").unwrap();
        let latest =
            write.status.as_ref().unwrap_or(fixture.status("web")).update_revision.as_deref();
        assert!(write.ends_undo && matches!(latest, Some("v2" | "v3")), "{write:?}");
    }
}

#[test]
fn an_undo_outlasts_every_edit_that_makes_no_new_revision() {
    let mut fixture = undone_to_v1();
    fixture.converge();
    for spec in [
        json!({"rollout": {"maxUnavailable": "100%"}}),
        json!({"revisionHistoryLimit": 1}),
        json!({"interval": "1m", "removalPolicy": "Revert"}),
    ] {
        fixture.apply("web", "v2", spec);
        fixture.converge();
        assert_eq!(
            (revisions(&fixture), &*fixture.reason("web")),
            (["v1", "v1"], "Stalled Undone")
        );
    }

    fixture.invalidate("web", FleetReason::InvalidSpec);
    assert!(fixture.plan().configs.iter().all(|write| !write.ends_undo));
    assert_eq!(fixture.pass(), NOTHING);
    assert_eq!(fixture.reason("web"), "Stalled InvalidSpec");
    fixture.apply("web", "v2", json!({}));
    fixture.converge();
    assert_eq!((revisions(&fixture), &*fixture.reason("web")), (["v1", "v1"], "Stalled Undone"));
}

#[test]
fn a_condition_says_how_far_an_undo_has_come() {
    let mut fixture = undone_to_v1();
    fixture.pass();
    assert_eq!(undone_condition(&fixture).unwrap(), "False Progressing");
    fixture.report("n1", Phase::Failed);
    fixture.pass();
    assert_eq!(undone_condition(&fixture).unwrap(), "False RolloutHalted");
    fixture.report("n1", Phase::Ready);
    fixture.converge();
    assert_eq!(undone_condition(&fixture).unwrap(), "True Converged");
    fixture.config("web", |config| config.undo = None);
    fixture.pass();
    assert_eq!(undone_condition(&fixture), None);
}

#[test]
fn the_last_revision_that_finished_stays_in_the_history_however_many_fail() {
    let fixture = failed_twice(&json!({"revisionHistoryLimit": 1}));
    assert_eq!(history(&fixture), ["1 v1", "3 v3"]);
    assert_eq!(proven(&fixture), ["v1"]);
}

#[test]
fn a_revision_that_was_undone_or_took_a_node_down_is_no_longer_proven() {
    let mut fixture = undone_to_v1();
    assert_eq!(proven(&fixture), ["v1", "v2"]);
    fixture.converge();
    fixture.apply("web", "v3", json!({}));
    fixture.config("web", |config| config.undo = None);
    fixture.converge();
    assert_eq!(proven(&fixture), ["v1", "v3"]);
    fixture.power("n1", false);
    fixture.pass();
    assert_eq!(proven(&fixture), ["v1"]);
}

#[test]
fn a_new_node_gets_a_proven_revision_during_an_undo_to_one_that_failed() {
    let mut fixture = failed_twice(&json!({}));
    undo(&mut fixture, "v3", "v2");
    fixture.pass();
    fixture.join("n3", false);
    fixture.pass();
    assert_eq!(fixture.spec("n3").assignments[0].revision, "v1");
}
