//! How Helm and Argo CD's health check judge a config.

use std::{fs, thread};

use hostconfig_e2e::{Cluster, Output, consistently, eventually, tool};
use serde_json::{Value, json};

use crate::{config::*, traces::*};

/// `helm install --wait` of a chart that holds only this config.
fn install(cluster: &Cluster, app: &Config<'_>, spec: &str) -> Output {
    let chart = tempfile::tempdir().unwrap();
    fs::create_dir(chart.path().join("templates")).unwrap();
    fs::write(chart.path().join("Chart.yaml"), "{apiVersion: v2, name: a, version: 1.0.0}")
        .unwrap();
    fs::write(chart.path().join("templates/config.yaml"), app.manifest(spec)).unwrap();
    let chart = chart.path().to_str().unwrap();
    cluster.try_helm(&["install", &app.name, chart, "--wait", "--timeout=2m"])
}

fn lua_literal(value: &Value) -> String {
    let string =
        |text: &str| format!("'{}'", text.bytes().map(|b| format!("\\{b:03}")).collect::<String>());
    let table = |entries: Vec<String>| format!("{{{}}}", entries.join(","));
    match value {
        Value::Null => "nil".to_owned(),
        Value::String(text) => string(text),
        Value::Array(items) => table(items.iter().map(lua_literal).collect()),
        Value::Object(fields) => table(
            fields.iter().map(|(k, v)| format!("[{}]={}", string(k), lua_literal(v))).collect(),
        ),
        other => other.to_string(),
    }
}

/// The health check has no library within reach, as in Argo CD.
#[track_caller]
fn assert_health(object: &Value, start: &str) {
    let program = format!(
        "local check = assert(loadfile('examples/gitops/argocd/health.lua'))
        local health = setfenv(check, {{obj = {}, ipairs = ipairs}})()
        print(health.status .. ' ' .. health.message)",
        lua_literal(object)
    );
    let health = tool("lua", &["-"], &program).expect_success();
    assert!(health.starts_with(start), "{health:?} for {object:#}");
}

#[test]
fn helm_waits_for_convergence_and_the_lua_check_follows_each_state() {
    let cluster = Cluster::get();
    let node = cluster.node(1);
    let app = Config::on(&cluster, "waited", &node);
    let spec = format!("\n  scripts: [{{name: gate, run: '{GATE}'}}]");
    let live = || cluster.object("hc", &app.name);
    let parse = |json: String| serde_json::from_str::<Value>(&json).unwrap();

    let create = ["create", "--filename=-", "--dry-run=server", "--output=json"];
    let unseen = cluster.try_kubectl_with_input(&create, &app.manifest(&spec)).expect_success();
    assert_health(&parse(unseen), "Progressing Waiting for the hostconfig controller");

    thread::scope(|scope| {
        let helm = scope.spawn(|| install(&cluster, &app, &spec));
        eventually("the script runs", || node.exists(&app.path("entered")));
        app.wait_status("the node is counted", |status| status["nodes"]["progressing"] == 1);
        assert_health(&live(), "Progressing Progressing: 0 of 1");
        consistently(QUIET, "Helm waits", || !helm.is_finished());
        node.write(&app.path("open"), "");
        helm.join().unwrap().expect_success();
    });
    assert_health(&live(), "Healthy Converged");

    // The answer to an edit still holds the Ready of the generation before.
    let patch = r#"--patch={"spec":{"suspend":true}}"#;
    let edited =
        cluster.kubectl(&["patch", "hc", &app.name, "--type=merge", patch, "--output=json"]);
    assert_health(&parse(edited), "Progressing Waiting");
    app.wait_reason("Reconciling", "Suspended");
    assert_health(&live(), "Suspended");

    let files = json!([{"path": app.path("missing"), "content": "a"}]);
    app.patch(json!({"suspend": false, "mode": "Audit", "files": files}));
    app.wait_reason("Drifted", "DriftFound");
    app.wait_ready();
    assert_health(&live(), "Healthy DriftFound");
    cluster.helm(&["uninstall", &app.name]);
}

#[test]
fn helm_fails_on_stalled_and_the_lua_check_says_degraded() {
    let cluster = Cluster::get();
    let app = Config::on(&cluster, "stalled", &cluster.node(1));
    let refusal = install(&cluster, &app, "\n  scripts: [{name: broken, run: exit 1}]");
    let refusal = refusal.expect_failure();
    assert_mentions(&refusal, &[&app.name, "Failed"]);
    assert!(!refusal.contains("deadline"), "Helm only timed out: {refusal}");
    app.wait_reason("Stalled", "RolloutHalted");
    assert_health(&cluster.object("hc", &app.name), "Degraded RolloutHalted: 1 node failed");
    cluster.helm(&["uninstall", &app.name]);
}
