//! A secret reaches its nodes, and no others.

use base64::prelude::{BASE64_STANDARD, Engine};
use hostconfig_e2e::{Cluster, Host, eventually, eventually_eq, unique};
use serde_json::{Value, json};

use crate::{config::*, token::AgentToken, traces::*};

#[test]
fn a_secret_reaches_only_its_nodes_rotates_and_reaches_a_node_that_joins() {
    let cluster = Cluster::get();
    let [first, second, outsider] = cluster.nodes();
    let app = Config::labelled(&cluster, "secret", "role", "db");
    let marker = unique("marker");
    cluster.kubectl(&["label", "nodes", "node-1", "node-2", "role=db"]);
    app.source("Secret", json!({"stringData": {"token": marker}}));
    app.converge(
        "
        files:
          - {path: /srv/@/token, contentFrom: {secretKeyRef: {name: @, key: token}}}
          - path: /run/systemd/system/@.service
            content: |
              [Service]
              ExecStartPre=/bin/sh -c 'echo start >>/run/%N.starts'
              ExecStart=/bin/sleep infinity
        services: [{name: @, state: Running, restartOn: [{file: /srv/@/token}]}]",
    );
    let path = app.path("token");
    let assert_has = |node: &Host, secret: &str, starts: usize| {
        assert_eq!((node.read(&path), node.starts(&app)), (secret.to_owned(), starts));
        assert_eq!(node.stat(&path, "%a %U"), "600 root");
    };
    assert_has(&first, &marker, 1);
    assert_has(&second, &marker, 1);
    assert!(!outsider.exists(&path));

    let revision = text(&app.status()["currentRevision"]);
    let plain = open(&cluster, &first, &revision).expect("an assigned node opens the revision");
    assert_mentions(plain, &[&marker]);
    assert_eq!(open(&cluster, &outsider, &revision), None);

    let rotated = unique("rotated");
    app.source("Secret", json!({"stringData": {"token": rotated}}));
    app.wait_status("it has rolled out", |status| status["currentRevision"] != revision);
    let late = cluster.add_node("late", &["--node-labels=role=db"]);
    eventually_eq("the new node is counted", "3/3", || app.status()["summary"].take());
    assert_has(&first, &rotated, 2);
    assert_has(&second, &rotated, 2);
    assert_has(&late, &rotated, 1);
    cluster.remove_node(&late);
}

/// A revision's secrets, if a node's private key opens them with any sealed key that its agent's
/// token can read.
fn open(cluster: &Cluster, node: &Host, revision: &str) -> Option<String> {
    let agent = AgentToken::of(cluster, node);
    let get = |args: &[&str]| -> Value {
        let json = agent.kubectl(&[&["get", "--output=json", IN_NAMESPACE], args].concat());
        serde_json::from_str(&json.expect_success()).expect("kubectl prints JSON")
    };
    let (states, revision) = (get(&["hoststates"]), get(&["controllerrevision", revision]));
    let secrets = &revision["data"]["secrets"];
    let assignments =
        items(&states["items"]).iter().flat_map(|it| items(&it["spec"]["assignments"]));
    let sealed_keys = assignments.map(|it| &it["sealedKey"]).chain([&secrets["controllerKey"]]);

    let identity = node.read("/var/lib/hostconfig/identity.json");
    let identity: Value = serde_json::from_str(&identity).expect("the identity is JSON");
    let own = text(&identity["data"]["key"]);
    let keys = sealed_keys.filter_map(|sealed| decrypt(&own, &sealed["ciphertext"]));
    keys.chain([own.clone()]).find_map(|key| decrypt(&key, &secrets["ciphertext"]))
}

fn decrypt(key: &str, ciphertext: &Value) -> Option<String> {
    let key: age::pq::Identity = key.parse().expect("an age key");
    let ciphertext = BASE64_STANDARD.decode(text(ciphertext)).expect("base64");
    String::from_utf8(age::decrypt(&key, &ciphertext).ok()?).ok()
}

#[test]
fn a_rotated_secret_gives_postgresql_a_new_password() {
    let cluster = Cluster::get();
    let node = cluster.add_node("database", &["--node-labels=example.com/role=database"]);
    node.sh("lab-extras; ip address add 10.244.255.1/32 dev lo");
    let rotate = |password: &str| {
        let metadata = json!({"name": "postgresql", "namespace": "hostconfig"});
        cluster.apply(&json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": {"password": password}}).to_string())
    };
    let log_in = |password: &str| {
        node.try_sh(&format!("PGPASSWORD={password} psql -h 10.244.255.1 -c 'select 1' app app"))
    };
    rotate("old");
    cluster.kubectl(&["apply", "--filename=examples/postgresql.yaml"]);
    cluster.wait_ready("postgresql");
    log_in("old").expect_success();
    rotate("new");
    eventually("the new password works", || log_in("new").result());
    assert_mentions(log_in("old").expect_failure(), &["password authentication failed"]);
    cluster.remove_node(&node);
}
