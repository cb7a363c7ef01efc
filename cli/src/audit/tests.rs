use serde_json::{Value, json};

use super::{
    render,
    results::Audit,
    table,
    view::{By, View},
};
use crate::{
    fixture::{condition, fleet},
    snapshot::Snapshot,
};

/// A node for each plan. Null stands for no answer.
fn audited(plans: &[Value]) -> Snapshot {
    let mut snapshot = fleet(plans.len());
    let spec = json!({
        "allNodes": true, "mode": "Audit",
        "files": [{"path": "/{{ os.id }}", "mode": "0600"}],
        "services": [{"name": "a", "restartOn": [{"file": "/{{ os.id }}"}]}],
        "assertions": [{"name": "a", "run": "a"}],
    });
    snapshot.add_config(
        "rules",
        spec,
        json!({"observedGeneration": 0, "conditions": [condition("Ready", "Audited", "")]}),
    );
    for (number, plan) in (1..).zip(plans) {
        let conditions =
            [condition("Ready", "Audited", ""), condition("Drifted", "DriftFound", "")];
        let report = if plan.is_null() {
            Value::Null
        } else {
            json!({"phase": "Ready", "conditions": conditions, "plan": plan})
        };
        snapshot.assign("rules", &format!("n{number}"), report);
    }
    snapshot
}

fn text(snapshot: &Snapshot) -> (u8, String) {
    let audits = Audit::all(snapshot, None).unwrap();
    (audits[0].exit_code(), render::page(&View::of(&audits, By::Rule, snapshot.now)).render(false))
}

#[test]
fn a_finding_is_listed_under_its_rule_and_what_it_triggers_is_none() {
    let missing = json!({"resource": "file:/debian", "rule": "file:/{{ os.id }}", "action": "fail", "found": "nothing"});
    let snapshot =
        audited(&[json!([missing, {"resource": "service:a", "action": "restart"}]), json!([])]);
    let expected = "rules: findings for 1 of 3 rules, on 1 of 2 nodes
  ✗ file:/{{ os.id }}  fails on 1, holds on 1
    n1 (file:/debian)
      found:  nothing
      wanted: mode 0600
  ✔ service:a  holds on 2
  ✔ assertion:a  holds on 2
";
    assert_eq!(text(&snapshot), (2, expected.to_owned()));
}

#[test]
fn what_another_list_omits_leaves_an_answer_whole() {
    let mut snapshot = audited(&[json!([])]);
    let status = &mut snapshot.nodes.get_mut("n1").unwrap().status;
    (status.omitted, status.omitted_retained, status.configs[0].omitted.resources) = (901, 900, 1);
    assert_eq!(text(&snapshot).0, 0);
    snapshot.nodes.get_mut("n1").unwrap().status.configs[0].omitted.plan = 1;
    assert_eq!(text(&snapshot).0, 3);
}

#[test]
fn no_rule_passes_on_a_node_without_a_whole_and_current_answer() {
    assert_eq!(text(&audited(&[json!([])])).0, 0);
    let spoilers: [fn(&mut Snapshot); 6] = [
        |it| it.nodes.get_mut("n1").unwrap().ready = false,
        |it| it.nodes.get_mut("n1").unwrap().status.omitted = 1,
        |it| it.nodes.get_mut("n1").unwrap().status.configs.clear(),
        |it| it.nodes.get_mut("n1").unwrap().spec.assignments[0].revision = "r1".into(),
        |it| it.configs.get_mut("rules").unwrap().generation = 1,
        |it| drop(it.pods.agents.remove("n1")),
    ];
    for spoil in spoilers {
        let mut snapshot = audited(&[json!([])]);
        spoil(&mut snapshot);
        let (code, page) = text(&snapshot);
        assert!(code == 3 && !page.contains('✔') && page.contains("? n1  "), "{page}");
    }
}

#[test]
fn an_older_agents_plan_is_read_as_findings() {
    let (code, page) = text(&audited(&[json!([{"resource": "service:a", "action": "start"}])]));
    assert!(code == 2 && page.contains("found:  something to start"), "{page}");
}

#[test]
fn no_cell_becomes_a_formula() {
    let texts = [
        "=1+1", "+1", "-1", "@a", " =1", "\t=1", "\r=1", "a\n=1", "a;=1", "a;\"=1", "＝1", "\",=1",
    ];
    let plans = texts.map(|it| json!([{"resource": "assertion:a", "action": "a", "found": it, "wanted": it, "output": it}]));
    let table = table::csv(&Audit::all(&audited(&plans), None).unwrap(), By::Node);
    assert_eq!(table.lines().count(), texts.len() + 1);
    for delimiter in *b",;\t" {
        let mut reader = csv::ReaderBuilder::new()
            .delimiter(delimiter)
            .flexible(true)
            .from_reader(table.as_bytes());
        for cell in
            reader.records().flat_map(|row| Vec::from_iter(row.unwrap().iter().map(str::to_owned)))
        {
            assert!(!cell.trim_start().starts_with(['=', '+', '-', '@', '＝']), "{cell:?}");
        }
    }
}
