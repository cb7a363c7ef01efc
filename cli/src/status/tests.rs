use hostconfig_crds::{host_state::Phase, undo::Undo};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::{
    Arguments, outcome, render,
    view::{ConfigState, View},
};
use crate::{
    fixture::{condition, fleet},
    pods::Pod,
    released,
    snapshot::Snapshot,
};

fn view(snapshot: &Snapshot, config: Option<&str>, node: Option<&str>) -> View {
    let (config, node) = (config.map(str::to_owned), node.map(str::to_owned));
    View::of(snapshot, &Arguments { config, node, ..Arguments::default() }).unwrap()
}

fn shown(snapshot: &Snapshot) -> String {
    render::page(&view(snapshot, None, None)).render(false)
}

fn ready() -> Value {
    json!({"phase": "Ready", "conditions": [condition("Ready", "Converged", "as declared")]})
}

fn converged(nodes: usize) -> Snapshot {
    let mut snapshot = fleet(nodes);
    let status = json!({
        "conditions": [condition("Ready", "Converged", "all ready")],
        "nodes": {"selected": nodes, "ready": nodes},
    });
    snapshot.add_config("base", json!({"allNodes": true}), status);
    (1..=nodes).for_each(|number| snapshot.assign("base", &format!("n{number}"), ready()));
    snapshot
}

fn halted() -> Snapshot {
    let mut snapshot = converged(3);
    let held =
        |node| json!({"node": node, "reason": "WaitingForBudget", "message": "is held back"});
    let status = json!({
        "conditions": [condition("Stalled", "RolloutHalted", "1 node failed; n1: script:a: exit 3")],
        "headline": "1 node failed",
        "nodes": {"selected": 3},
        "failures": [{"node": "n1", "reason": "ScriptFailed", "message": "script:a: exit 3"}],
        "waits": [held("n2"), held("n3")],
    });
    snapshot.add_config("web", json!({"allNodes": true, "dependsOn": [{"name": "base"}]}), status);
    let report = json!({
        "phase": "Failed",
        "conditions": [condition("Ready", "ScriptFailed", "script:a: exit 3")],
        "resources": [
            {"resource": "script:a", "reason": "ScriptFailed", "message": "exit 3", "attempts": 3,
             "nextRetry": "1970-01-01T00:00:04Z", "output": "one\n\u{1b}[2Jtwo\n"},
            {"resource": "service:c", "reason": "Blocked", "blockedBy": "file:/b"},
            {"resource": "service:c", "reason": "Blocked", "blockedBy": "service:c"},
            {"resource": "file:/b", "reason": "Blocked", "blockedBy": "script:a"},
        ],
    });
    snapshot.assign("web", "n1", report);
    snapshot
}

#[test]
fn a_failure_shows_its_output_what_it_blocks_and_the_next_step() {
    let expected = r"NAME     STATE     NODES   REASON          DEPENDS ON
base     Ready     3/3     Converged
└─ web   Stalled   0/3     RolloutHalted   base

web: 1 node failed
  ✗ n1  ScriptFailed
    script:a (ScriptFailed, attempt 3, next retry in 4s)
      exit 3
      | one
      | \u{1b}[2Jtwo
    └─ blocks file:/b
       └─ blocks service:c
    Next: fix the config or the host. The node keeps retrying; to retry now, run: kubectl hostconfig retry web
  · n2, n3  WaitingForBudget
    is held back
";
    assert_eq!(shown(&halted()), expected);
}

#[test]
fn a_dead_agent_is_not_shown_as_ready() {
    let mut snapshot = converged(3);
    snapshot.pods.agents.get_mut("n2").unwrap().fault = Some("CrashLoopBackOff".into());
    snapshot.pods.agents.remove("n3");
    let text = shown(&snapshot);
    for words in ["3/3, 2 unknown", "? n2  AgentDown", "kubectl -n ops logs pod-n2", "no agent pod"]
    {
        assert!(text.contains(words), "{words} in {text}");
    }
}

#[test]
fn a_rollback_is_still_named_while_the_agents_pod_is_not_ready() {
    let mut snapshot = fleet(1);
    snapshot.add_config("base", json!({"allNodes": true}), json!({}));
    let cause = condition("Ready", "RolledBack", "kubelet did not start");
    snapshot.assign("base", "n1", json!({"phase": "Failed", "conditions": [cause]}));
    snapshot.pods.agents.get_mut("n1").unwrap().fault = Some("CrashLoopBackOff".into());
    let text = shown(&snapshot);
    for words in ["✗ n1  RolledBack", "kubelet did not start", "CrashLoopBackOff"] {
        assert!(text.contains(words), "{words} in {text}");
    }
}

/// The controller has this note about `n1`.
fn noted(note: Value, counts: Value) -> Snapshot {
    let mut snapshot = converged(2);
    let state = condition("Reconciling", note["reason"].as_str().unwrap(), "not all ready");
    let status = json!({"conditions": [state], "nodes": counts, "waits": [note]});
    snapshot.add_config("base", json!({"allNodes": true}), status);
    snapshot
}

#[test]
fn the_controller_tells_of_a_dead_agent_where_the_pods_cannot_be_seen() {
    let note = json!({"node": "n1", "reason": "AgentDown", "message": "its agent is down"});
    let mut snapshot = noted(note, json!({"selected": 2, "ready": 1, "unknown": 1}));
    snapshot.pods = crate::pods::Pods { forbidden: true, ..Default::default() };
    let text = shown(&snapshot);
    assert!(text.contains("1/2, 1 unknown") && text.contains("? n1  AgentDown"), "{text}");
    let config = &json!(view(&snapshot, None, None))["configs"][0];
    assert_eq!(
        [&config["counts"]["unknown"], &config["nodes"][0]["state"]],
        [&json!(1), &json!("Unknown")]
    );
}

#[test]
fn a_node_that_a_change_took_down_is_told_to_correct_that_change() {
    for (reason, mark) in [("NodeLost", "✗"), ("NodeDown", "?"), ("NodeUnreachable", "?")] {
        let note = json!({"node": "n1", "reason": reason, "suspects": ["kubelet"]});
        let mut snapshot = noted(note, json!({}));
        snapshot.add_config("kubelet", json!({"allNodes": true}), json!({}));
        snapshot.assign("kubelet", "n1", ready());
        snapshot.nodes.get_mut("n1").unwrap().ready = false;
        let text = render::page(&view(&snapshot, Some("base"), None)).render(false);
        let next =
            "Next: correct the change that came just before, to config kubelet (revision r2)";
        assert!(text.contains(&format!("{mark} n1  {reason}")) && text.contains(next), "{text}");
        assert!(!text.contains("delete the Node"), "{text}");
    }
}

#[test]
fn a_service_that_another_config_has_killed_points_to_that_change_after_it_is_replaced_too() {
    let note = json!({"node": "n1", "reason": "UnitFailed", "suspects": ["update"]});
    let mut snapshot = noted(note, json!({}));
    snapshot.add_config("update", json!({"allNodes": true}), json!({}));
    snapshot.assign("update", "n1", ready());
    let node = snapshot.nodes.get_mut("n1").unwrap();
    node.status.configs[0].phase = Phase::Failed;
    node.spec.assignments[1].suspected = serde_json::from_value(json!({"revision": "r1"})).unwrap();
    let text = render::page(&view(&snapshot, Some("base"), None)).render(false);
    let change = "config update (revision r2, which replaced r1)\n";
    let next = format!("Next: correct the change that came just before, to {change}");
    assert!(text.contains(&next), "{text}");
}

#[test]
fn a_planned_reboot_is_no_dead_agent_and_no_node_to_repair() {
    let mut snapshot = converged(1);
    snapshot.pods.agents.get_mut("n1").unwrap().fault = Some("not Ready".into());
    let node = snapshot.nodes.get_mut("n1").unwrap();
    node.status.configs[0].conditions[0].reason = "Rebooting".into();
    let drain = json!({"assignments": ["1"], "granted": true, "startedAt": snapshot.now});
    node.spec.drain = serde_json::from_value(drain).unwrap();
    for ready in [true, false] {
        snapshot.nodes.get_mut("n1").unwrap().ready = ready;
        let text = shown(&snapshot);
        assert!(text.contains("planned reboot") && text.contains("Next: wait"), "{text}");
    }
}

#[test]
fn pods_that_cannot_be_seen_are_not_taken_for_dead() {
    let mut snapshot = converged(1);
    snapshot.pods = crate::pods::Pods { forbidden: true, ..Default::default() };
    let text = shown(&snapshot);
    assert!(text.contains("may not list pods") && !text.contains("AgentDown"), "{text}");
}

#[test]
fn nothing_is_ready_on_the_word_of_an_earlier_spec() {
    let mut snapshot = converged(1);
    snapshot.configs.get_mut("base").unwrap().generation += 1;
    assert_eq!(outcome::of(&view(&snapshot, None, None)), ConfigState::Reconciling);
    assert_eq!(outcome::of(&view(&snapshot, None, Some("n1"))), ConfigState::Reconciling);

    let mut snapshot = converged(1);
    snapshot.nodes.get_mut("n1").unwrap().spec.assignments[0].id = "2".into();
    assert_eq!(outcome::of(&view(&snapshot, None, Some("n1"))), ConfigState::Reconciling);
}

#[test]
fn a_watch_ends_by_what_was_asked_for() {
    assert_eq!(outcome::of(&view(&halted(), None, None)), ConfigState::Stalled);
    assert_eq!(outcome::of(&view(&halted(), Some("base"), None)), ConfigState::Ready);
}

/// How a watch of the config ends: on every node, and on `n1` alone.
fn outcomes(snapshot: &Snapshot, config: &str) -> [ConfigState; 2] {
    [None, Some("n1")].map(|node| outcome::of(&view(snapshot, Some(config), node)))
}

/// `base` is undone from `r3` to `r2`. Its node has this report, and its `Undone` condition this reason.
fn undone(reason: &str, report: Value) -> Snapshot {
    let mut progress = condition("Undone", reason, "");
    progress["status"] = if reason == "Converged" { "True" } else { "False" }.into();
    let status = json!({"conditions": [condition("Stalled", "Undone", ""), progress]});
    let mut snapshot = fleet(1);
    snapshot.add_config("base", json!({"allNodes": true}), status);
    snapshot.assign("base", "n1", report);
    set_undo(&mut snapshot, Some("r2"));
    snapshot
}

fn set_undo(snapshot: &mut Snapshot, to: Option<&str>) {
    snapshot.configs.get_mut("base").unwrap().undo =
        to.map(|to| Undo { to: to.into(), from: "r3".into() });
}

#[test]
fn a_watch_waits_for_the_end_of_a_rollback() {
    for (reason, expected) in
        [("RollingBack", ConfigState::Reconciling), ("RolledBack", ConfigState::Stalled)]
    {
        let mut snapshot = halted();
        snapshot.configs.get_mut("web").unwrap().status.failures[0].reason = reason.into();
        let reports = &mut snapshot.nodes.get_mut("n1").unwrap().status.configs;
        reports.last_mut().unwrap().conditions[0].reason = reason.into();
        assert_eq!(outcomes(&snapshot, "web"), [expected; 2], "{reason}");
    }
}

#[test]
fn the_advice_after_an_undo_names_the_config() {
    let text = shown(&undone("Converged", ready()));
    assert!(text.contains("kubectl hostconfig undo base --cancel"), "{text}");
}

#[test]
fn a_watch_follows_an_undo_to_its_end() {
    for (reason, report, expected) in [
        ("Progressing", Value::Null, ConfigState::Reconciling),
        ("Converged", ready(), ConfigState::Ready),
        ("RolloutHalted", json!({"phase": "Failed"}), ConfigState::Stalled),
    ] {
        assert_eq!(outcomes(&undone(reason, report), "base"), [expected; 2], "{reason}");
    }
}

#[test]
fn a_watch_does_not_end_on_the_status_from_before_a_change() {
    type Change = fn(&mut Snapshot);
    let changes: [(Snapshot, Change); 7] = [
        (converged(1), |it| set_undo(it, Some("r1"))),
        (undone("Converged", ready()), |it| set_undo(it, Some("r1"))),
        (undone("Converged", ready()), |it| set_undo(it, None)),
        (converged(1), |it| it.configs.get_mut("base").unwrap().changed_source = Some("a".into())),
        (converged(1), |it| drop(it.pods.agents.remove("n1"))),
        (converged(1), |it| {
            it.nodes.get_mut("n1").unwrap().status.configs[0].phase = Phase::Retrying
        }),
        // The node has just been given the label that the config selects.
        (converged(1), |it| it.nodes.get_mut("n1").unwrap().spec.assignments.clear()),
    ];
    for (number, (mut snapshot, change)) in changes.into_iter().enumerate() {
        assert_eq!(outcomes(&snapshot, "base"), [ConfigState::Ready; 2], "{number}");
        change(&mut snapshot);
        assert_eq!(outcomes(&snapshot, "base"), [ConfigState::Reconciling; 2], "{number}");
    }
}

#[test]
fn a_watch_skips_a_node_that_the_rollout_has_skipped() {
    let mut snapshot = converged(2);
    snapshot.nodes.get_mut("n2").unwrap().ready = false;
    assert_eq!(outcomes(&snapshot, "base"), [ConfigState::Ready; 2]);
}

#[test]
fn a_watch_of_one_node_waits_for_a_fix_and_for_a_missing_source() {
    let mut snapshot = halted();
    let status = |reason| json!({"conditions": [condition("Reconciling", reason, "")]});
    snapshot.add_config("web", json!({"allNodes": true}), status("Progressing"));
    snapshot.configs.get_mut("web").unwrap().status.update_revision = Some("r3".into());
    assert_eq!(outcomes(&snapshot, "web"), [ConfigState::Reconciling; 2]);
    snapshot.add_config("base", json!({"allNodes": true}), status("MissingSource"));
    assert_eq!(outcomes(&snapshot, "base"), [ConfigState::Reconciling; 2]);
}

#[test]
fn a_watch_waits_for_the_result_of_a_retry() {
    let (mut snapshot, request) = (halted(), Some(Timestamp::UNIX_EPOCH.to_string()));
    snapshot.configs.get_mut("web").unwrap().retry = request.clone();
    assert_eq!(
        outcomes(&snapshot, "web"),
        [ConfigState::Reconciling; 2],
        "the node has not been told"
    );
    snapshot.nodes.get_mut("n1").unwrap().spec.assignments[1].retry = request;
    assert_eq!(outcomes(&snapshot, "web"), [ConfigState::Stalled; 2], "the node has failed again");
    snapshot.now = Timestamp::from_second(5).unwrap();
    assert_eq!(
        outcomes(&snapshot, "web"),
        [ConfigState::Reconciling; 2],
        "an attempt is under way"
    );
}

#[test]
fn a_pod_that_is_not_ready_just_after_a_restart_of_kubelet_or_a_reboot_is_no_dead_agent() {
    let second = |count| Timestamp::from_second(count).unwrap();
    let running = json!({"running": {}});
    for (state, unready_since, node_is_back, is_down) in [
        (&running, 595, 0, false),
        (&running, 300, 595, false),
        (&json!({"terminated": {"exitCode": 255, "reason": "Unknown"}}), 300, 595, false),
        (&running, 300, 0, true),
        (&json!({"terminated": {"exitCode": 1, "reason": "Error"}}), 595, 595, true),
        (&json!({"waiting": {"reason": "CrashLoopBackOff"}}), 595, 595, true),
    ] {
        let pod = serde_json::from_value(json!({"status": {
            "conditions": [{"type": "Ready", "status": "False", "lastTransitionTime": second(unready_since)}],
            "containerStatuses": [{"state": state}],
        }}));
        let mut snapshot = converged(1);
        snapshot.pods.listed_at = second(600);
        snapshot.pods.agents.insert("n1".into(), Pod::from(&pod.unwrap()));
        snapshot.nodes.get_mut("n1").unwrap().ready_changed = second(node_is_back);
        assert_eq!(
            shown(&snapshot).contains("AgentDown"),
            is_down,
            "{state} since {unready_since}"
        );
    }
}

#[test]
fn a_large_fleet_fits_on_a_screen() {
    let mut snapshot = converged(5000);
    snapshot.pods.agents.values_mut().for_each(|pod| pod.fault = Some("Evicted".into()));
    let text = shown(&snapshot);
    assert!(text.lines().count() < 20 && text.contains("4997 more nodes"), "{text}");
}

#[test]
fn plan_copies_are_hidden() {
    let mut snapshot = halted();
    snapshot.configs.get_mut("web").unwrap().is_plan = true;
    assert_eq!(shown(&snapshot), shown(&converged(3)));
}

#[test]
fn the_json_only_adds_to_what_each_release_printed() {
    for release in released::releases() {
        let mut snapshot = Snapshot::recorded(&release);
        let old = released::json(&release, "status.json");
        released::assert_says_the_same(&old, &json!(view(&snapshot, None, None)));

        snapshot.nodes.retain(|name, _| name == "node-1");
        let new = json!(view(&snapshot, Some("waiting"), Some("node-1")));
        released::assert_says_the_same(&released::json(&release, "status-node.json"), &new);
    }
}
