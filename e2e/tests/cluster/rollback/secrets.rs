//! A rollback never opens a file in which another config keeps a secret.

use hostconfig_e2e::{Cluster, eventually_eq};
use serde_json::json;

use crate::config::Config;

#[test]
fn a_file_stays_closed_while_another_config_has_a_secret_in_it() {
    let cluster = Cluster::get();
    let [node, ..] = cluster.nodes();
    let [bad, other] = ["closes", "secret"].map(|prefix| Config::on(&cluster, prefix, &node));
    let [whole, edited] = ["whole", "edited"].map(|name| other.path(name));
    node.sh(&format!("mkdir /srv/{other}; echo public | tee {whole} {edited}"));
    let modes = || [&whole, &edited].map(|path| node.stat(path, "%a"));
    assert_eq!(modes(), ["644"; 2]);

    bad.roll_out(json!({
        "nodeSelector": {"matchLabels": {"kubernetes.io/hostname": node.name()}},
        "removalPolicy": "Revert",
        "rollout": {"onFailure": "RollBack"},
        "files": [{"path": whole, "mode": "0600"}, {"path": edited, "mode": "0600"}],
        "healthChecks": [{"name": "never", "run": "false", "timeout": "4m"}],
    }));
    eventually_eq("both files are closed", ["600"; 2].map(str::to_owned), modes);
    other.source("Secret", json!({"stringData": {"token": "hunter2"}}));
    other.converge(
        "
        vars: [{name: token, valueFrom: {secretKeyRef: {name: @, key: token}}}]
        files: [{path: /srv/@/whole, contentFrom: {secretKeyRef: {name: @, key: token}}}]
        fileEdits: [{name: token, path: /srv/@/edited, template: true, block: '{{ vars.token }}'}]",
    );

    // A config that is deleted before it is confirmed is rolled back first.
    bad.delete();
    assert!(node.read(&whole).contains("hunter2") && node.read(&edited).contains("hunter2"));
    assert_eq!(modes(), ["600"; 2]);
}

#[test]
fn a_file_stays_closed_while_a_rollback_may_bring_a_secret_back() {
    let cluster = Cluster::get();
    let [node, ..] = cluster.nodes();
    let [closes, app] = ["closes", "secret"].map(|prefix| Config::on(&cluster, prefix, &node));
    let path = app.path("edited");
    node.sh(&format!("mkdir /srv/{app}; echo public >{path}"));
    closes
        .converge(&format!("\n  removalPolicy: Revert\n  files: [{{path: {path}, mode: '0600'}}]"));
    app.source("Secret", json!({"stringData": {"token": "hunter2"}}));
    app.converge(
        "
        vars: [{name: token, valueFrom: {secretKeyRef: {name: @, key: token}}}]
        fileEdits: [{name: token, path: /srv/@/edited, template: true, block: '{{ vars.token }}'}]",
    );
    app.patch(json!({
        "rollout": {"onFailure": "RollBack"},
        "fileEdits": [{"name": "token", "path": path, "block": "none"}],
        "healthChecks": [{"name": "never", "run": "false", "timeout": "4m"}],
    }));
    eventually_eq("the secret is out of the file", false, || node.read(&path).contains("hunter2"));

    closes.delete();
    assert_eq!(node.stat(&path, "%a"), "600");
}
