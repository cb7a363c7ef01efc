//! `mode: Audit`.

use hostconfig_e2e::Cluster;
use serde_json::{Value, json};

use crate::{config::*, traces::*};

#[test]
fn audit_changes_nothing_and_reports_exactly_what_enforce_then_does() {
    let cluster = Cluster::get();
    let node = cluster.node(1);
    let app = Config::on(&cluster, "audit", &node);
    node.package(&[&app.name, "1.0"]);
    node.run_service(&app);
    node.sh(&format!("mkdir /srv/{app}; cd /srv/{app}; printf a >right; printf b >wrong; : >gone"));
    let before = node.fingerprint(&app);
    app.converge(
        "
        mode: Audit
        packages: [{name: @}]
        files:
          - {path: /srv/@/right, content: a}
          - {path: /srv/@/wrong, content: a, mode: '0600'}
          - {path: /srv/@/gone, state: Absent}
        scripts: [{name: once, run: touch /srv/@/once}]
        services: [{name: @, state: Running, restartOn: [{file: /srv/@/wrong}]}]",
    );
    assert_mentions(app.wait_reason("Drifted", "DriftFound"), &["1 of 1"]);
    let step = |it: &Value| format!("{} {}", text(&it["resource"]), text(&it["action"]));
    let plan: Vec<_> = items(&app.report(&node)["plan"]).iter().map(step).collect();
    let expected = [
        "package:@ install",
        "file:/srv/@/wrong update content, mode",
        "file:/srv/@/gone remove",
        "script:once run",
        "service:@ restart",
    ];
    assert_eq!(plan, expected.map(|step| step.replace('@', &app.name)));
    assert_eq!(node.fingerprint(&app), before);

    app.patch(json!({"mode": "Enforce"}));
    app.wait_ready();
    assert!(node.has_package(&app.name));
    assert_eq!(node.sh(&format!("ls /srv/{app}")), "once\nright\nwrong");
    assert_eq!(node.stat(&app.path("wrong"), "%a"), "600");
    assert_eq!((node.read(&app.path("wrong")), node.starts(&app)), ("a".to_owned(), 2));
    let logs = cluster.agent_logs(&node);
    let done = logs.lines().filter(|line| line.contains(&app.name) && line.contains("repair="));
    let done: Vec<_> = done.collect();
    assert_eq!(done.len(), plan.len(), "{done:#?}");
    for (line, step) in done.iter().zip(&plan) {
        let (resource, action) = step.split_once(' ').expect("a resource and an action");
        assert_mentions(line, &[resource, action]);
    }

    app.patch(json!({"mode": "Audit"}));
    cluster.wait_condition(&app.name, "Drifted", "False");
    node.write(&app.path("right"), "drift");
    app.wait_reason("Drifted", "DriftFound");
    assert_eq!(node.read(&app.path("right")), "drift");
}
