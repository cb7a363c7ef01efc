//! `onFailure: RollBack`, the history of revisions, and `undo`.

use hostconfig_controller::fleet::{AgentInfo, Eviction};
use hostconfig_crds::{config_status::FleetReason, host_state::Phase, undo::Undo};
use serde_json::{Value, json};

use crate::fixture::Cluster;

fn guarded() -> Value {
    json!({"rollout": {"onFailure": "RollBack"}})
}

fn upgrade_agent(cluster: &mut Cluster, node: &str) {
    cluster
        .state(node, |state| state.agent = Some(AgentInfo { format: 2, ..AgentInfo::default() }));
}

fn history(cluster: &Cluster) -> Vec<String> {
    cluster
        .status("app")
        .history
        .iter()
        .map(|it| format!("{} {}", it.number, it.revision))
        .collect()
}

fn revisions(cluster: &Cluster) -> [&str; 2] {
    ["n0", "n1"].map(|node| &*cluster.spec(node).assignments[0].revision)
}

fn undone_to_v1() -> Cluster {
    let mut cluster = Cluster::converged(2, json!({}));
    cluster.apply("app", "v2", json!({}));
    cluster.converge();
    cluster.config("app", |config| {
        let undo = Undo { to: "v1".into(), from: "v2".into(), spec: String::new() };
        (config.undo, config.undo_fits) = (Some(undo), true);
    });
    cluster
}

#[test]
fn an_agent_that_cannot_roll_back_is_not_told_to_and_gets_no_new_revision() {
    let mut cluster = Cluster::converged(1, json!({}));
    cluster.apply("app", "v2", guarded());
    assert_eq!(cluster.pass(), [""; 0]);
    assert_eq!(cluster.reason("app"), "Reconciling AgentTooOld");
    upgrade_agent(&mut cluster, "n0");
    cluster.pass();
    let assignment = &cluster.spec("n0").assignments[0];
    assert_eq!(
        (&*assignment.revision, assignment.confirm_within.unwrap().to_string()),
        ("v2", "5m".into())
    );
}

#[test]
fn a_node_that_is_rolled_back_halts_the_rollout_and_is_uncordoned_once_it_is_healthy() {
    let mut cluster = Cluster::converged(2, json!({}));
    ["n0", "n1"].into_iter().for_each(|node| upgrade_agent(&mut cluster, node));
    cluster.apply("app", "v2", guarded());
    cluster.pass();
    cluster.ask_for_drain("n0");
    cluster.pass();
    cluster.evicted("n0", Eviction::Done);
    cluster.pass();
    cluster.report_reason("n0", Phase::Failed, "RolledBack");
    assert_eq!(cluster.pass(), [""; 0]);
    cluster.report_with("n0", |it| (it.phase, it.is_restored) = (Phase::Failed, true));
    cluster.pass();
    assert!(!cluster.fleet.nodes.get("n0").unwrap().cordoned && cluster.spec("n0").drain.is_none());
    assert_eq!(
        (cluster.reason("app"), revisions(&cluster)),
        ("Stalled RolloutHalted".into(), ["v2", "v1"])
    );
    cluster.apply("app", "v3", guarded());
    cluster.pass();
    assert_eq!(revisions(&cluster), ["v3", "v1"]);
}

#[test]
fn the_last_revisions_are_kept_and_one_that_comes_back_gets_a_new_number() {
    let mut cluster = Cluster::converged(2, json!({}));
    for revision in ["v2", "v3", "v2", "v4"] {
        cluster.apply("app", revision, json!({"revisionHistoryLimit": 3}));
        cluster.converge();
    }
    assert_eq!(history(&cluster), ["3 v3", "4 v2", "5 v4"]);
    assert_eq!(cluster.plan().prune, ["v1"]);
    cluster.apply("app", "v4", json!({"revisionHistoryLimit": 0}));
    cluster.pass();
    assert_eq!((history(&cluster), cluster.plan().prune.len()), (vec!["5 v4".to_owned()], 3));
}

#[test]
fn undo_is_a_rollout_like_any_other_and_outlasts_a_missing_source() {
    let mut cluster = undone_to_v1();
    cluster.pass();
    assert_eq!(revisions(&cluster), ["v1", "v2"]);
    cluster.invalidate("app", FleetReason::MissingSource);
    cluster.report("n0", Phase::Ready);
    cluster.converge();
    assert_eq!(revisions(&cluster), ["v1", "v1"]);
    assert!(cluster.verdict("app").starts_with("Stalled Undone: undone to revision 1 "));
    assert_eq!(history(&cluster), ["1 v1", "2 v2"]);
}

#[test]
fn undo_ends_with_a_change_and_never_leads_outside_the_configs_history() {
    let changes: [fn(&mut Cluster); 3] = [
        |cluster| cluster.apply("app", "v3", json!({})),
        |cluster| cluster.config("app", |config| config.undo_fits = false),
        |cluster| {
            cluster.apply("other", "theirs", json!({}));
            cluster.config("app", |config| config.undo.as_mut().unwrap().to = "theirs".into());
        },
    ];
    for change in changes {
        let mut cluster = undone_to_v1();
        change(&mut cluster);
        let write = cluster.plan().configs.into_iter().find(|it| it.name == "app").unwrap();
        let latest =
            write.status.as_ref().unwrap_or(cluster.status("app")).update_revision.as_deref();
        assert!(write.ends_undo && matches!(latest, Some("v2" | "v3")), "{write:?}");
    }
}
