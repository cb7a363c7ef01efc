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
    fixture.config("web", |config| {
        let undo = Undo { to: "v1".into(), from: "v2".into(), spec: String::new() };
        (config.undo, config.undo_fits) = (Some(undo), true);
    });
    fixture
}

#[test]
fn an_agent_that_cannot_roll_back_is_not_told_to_and_gets_no_new_revision() {
    let mut fixture = Fixture::converged(1, json!({"readyLabel": "web"}));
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
    ["n1", "n2"].into_iter().for_each(|node| fixture.upgrade_agent(node));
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
fn undo_ends_with_a_change_and_never_leads_outside_the_configs_history() {
    let changes: [fn(&mut Fixture); 3] = [
        |fixture| fixture.apply("web", "v3", json!({})),
        |fixture| fixture.config("web", |config| config.undo_fits = false),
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
