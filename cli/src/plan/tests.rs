use hostconfig_crds::{
    host_config::HostConfig, plan_copy::PlanCopy, revision::SourceKind, values::Duration,
};
use serde_json::{Value, from_value, json};

use super::{
    copy::{Sources, TempCopy},
    outcome::Outcome,
    render,
};
use crate::{
    fixture::{condition, fleet},
    released,
    snapshot::Snapshot,
};

fn copy(spec: Value, sources: Sources) -> TempCopy {
    let mark = PlanCopy {
        of: "web".into(),
        diff: false,
        validate: false,
        lifetime: Duration::from_secs(1),
    };
    TempCopy::new(&HostConfig::new("web", from_value(spec).unwrap()), mark, sources)
}

fn asked(nodes: usize, copy: &TempCopy) -> Snapshot {
    let mut snapshot = fleet(nodes);
    let status = json!({"conditions": [condition("Reconciling", "Progressing", "")]});
    snapshot.add_config(&copy.name, copy.config().data["spec"].take(), status);
    snapshot
}

fn audited(plan: Value) -> Value {
    let drifted = plan.get(0).map(|_| condition("Drifted", "DriftFound", ""));
    json!({"phase": "Ready", "conditions": Vec::from_iter(drifted), "plan": plan})
}

#[test]
fn like_nodes_are_grouped_and_no_node_is_left_out() {
    let others = json!({"key": "name", "operator": "NotIn", "values": ["n5"]});
    let spec = json!({"nodeSelector": {"matchExpressions": [others]}, "removalPolicy": "Revert"});
    let copy = copy(spec, Sources::new());
    let mut snapshot = asked(5, &copy);
    snapshot.add_config("web", json!({"allNodes": true, "packages": [{"name": "a"}]}), json!({}));
    snapshot.assign("web", "n5", Value::Null);
    let plan = json!([
        {"resource": "file:/a", "action": "update content", "diff": "-a\r\n+a\n"},
        {"resource": "service:a", "action": "restart", "disruption": "Reboot"},
    ]);
    snapshot.assign(&copy.name, "n1", audited(plan.clone()));
    snapshot.assign(&copy.name, "n2", audited(json!([])));
    snapshot.assign(&copy.name, "n3", audited(plan));
    snapshot.nodes.get_mut("n4").unwrap().ready = false;

    let outcome = Outcome::of(&snapshot, &[copy]).unwrap();
    let expected = r"web
  ► n1, n3  would change
    ~ file:/a     update content
        -a\r
        +a
    ~ service:a   restart [drain, reboot]
  ► n5  no longer selected
    the config would revert any of these that it has changed; the host was not asked
    - package:a   revert
  ✔ n2  no change
  ? n4  no answer
    the Node is not Ready

Plan: 3 of 5 nodes to change, 2 to drain, 2 to reboot, 1 no longer selected, 1 did not answer.
";
    assert_eq!(render::page(&outcome).render(false), expected);
    assert_eq!((outcome.is_awaited(), outcome.exit_code()), (false, 3));
}

#[test]
fn the_exit_code_tells_a_whole_plan_from_a_partial_one() {
    let change = |action| audited(json!([{"resource": "file:/a", "action": action}]));
    for (report, omitted, code, words) in [
        (audited(json!([])), 0, 0, "no change"),
        (change("create"), 0, 2, "would change"),
        (change("create"), 7, 3, "there may be more"),
        (change("fail"), 0, 1, "would fail"),
        (json!({"phase": "Failed"}), 0, 1, "would fail"),
        (Value::Null, 0, 3, "did not answer in time"),
    ] {
        let copy = copy(json!({"allNodes": true}), Sources::new());
        let (mut snapshot, silent) = (asked(1, &copy), report.is_null());
        snapshot.assign(&copy.name, "n1", report);
        snapshot.nodes.get_mut("n1").unwrap().status.omitted = omitted;
        let outcome = Outcome::of(&snapshot, &[copy]).unwrap();
        assert_eq!((outcome.exit_code(), outcome.is_awaited()), (code, silent), "{words}");
        assert!(render::page(&outcome).render(false).contains(words), "{words}");
    }
}

#[test]
fn a_copy_can_neither_enforce_nor_wait_and_uses_the_changed_sources() {
    let key = json!({"name": "s", "key": "k"});
    let spec = json!({
        "allNodes": true, "readyLabel": "a/b", "dependsOn": [{"name": "base"}],
        "files": [
            {"path": "/a", "contentFrom": {"secretKeyRef": key}},
            {"path": "/b", "contentFrom": {"configMapKeyRef": key}},
        ],
    });
    let copy = copy(spec, [((SourceKind::Secret, "s".to_owned()), Default::default())].into());
    let source = format!("{}-0", copy.name);
    let expected = json!({
        "allNodes": true, "mode": "Audit", "suspend": true,
        "files": [
            {"path": "/a", "contentFrom": {"secretKeyRef": {"name": source, "key": "k"}}},
            {"path": "/b", "contentFrom": {"configMapKeyRef": key}},
        ],
    });
    assert_eq!(copy.config().data["spec"], expected);
    assert_eq!(copy.reword(&format!("{source} of {}", copy.name)), "s of web");
}

#[test]
fn the_json_only_adds_to_what_each_release_printed() {
    for release in released::releases() {
        let mut old = released::json(&release, "plan.json");
        old["configs"][0]["name"] = json!("web");
        let group = &mut old["configs"][0]["groups"][0];
        group["nodes"] = json!(["n1"]);
        let copy = copy(json!({"allNodes": true}), Sources::new());
        let mut snapshot = asked(1, &copy);
        snapshot.assign(&copy.name, "n1", audited(group["changes"].clone()));
        released::assert_says_the_same(&old, &json!(Outcome::of(&snapshot, &[copy]).unwrap()));
    }
}
