use serde_json::{Value, json};

use super::{
    Arguments, render,
    view::{Verdict, View},
    watch,
};
use crate::{
    fixture::{condition, fleet},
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
        "nodes": {"selected": 3},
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
    Next: fix the config or the host; it retries by itself, or now with: kubectl hostconfig retry web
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
fn pods_that_cannot_be_seen_are_not_taken_for_dead() {
    let mut snapshot = converged(1);
    snapshot.pods = crate::agent::Pods { forbidden: true, ..Default::default() };
    let text = shown(&snapshot);
    assert!(text.contains("may not list pods") && !text.contains("AgentDown"), "{text}");
}

#[test]
fn nothing_is_ready_on_the_word_of_an_earlier_spec() {
    let mut snapshot = converged(1);
    snapshot.configs.get_mut("base").unwrap().generation += 1;
    assert_eq!(watch::verdict(&view(&snapshot, None, None)), Verdict::Reconciling);
    assert_eq!(watch::verdict(&view(&snapshot, None, Some("n1"))), Verdict::Reconciling);

    let mut snapshot = converged(1);
    snapshot.nodes.get_mut("n1").unwrap().orders.assignments[0].id = "2".into();
    assert_eq!(watch::verdict(&view(&snapshot, None, Some("n1"))), Verdict::Reconciling);
}

#[test]
fn a_watch_ends_by_what_was_asked_for() {
    assert_eq!(watch::verdict(&view(&halted(), None, None)), Verdict::Stalled);
    assert_eq!(watch::verdict(&view(&halted(), Some("base"), None)), Verdict::Ready);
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
