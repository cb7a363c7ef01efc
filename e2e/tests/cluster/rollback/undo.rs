//! `history` and `undo`, beside a GitOps tool.

use std::{
    sync::atomic::{AtomicBool, Ordering},
    thread,
};

use hostconfig_e2e::{Cluster, consistently, eventually_eq};
use serde_json::{Value, json};

use crate::{
    config::{Config, IN_NAMESPACE, QUIET, assert_mentions, items, text},
    plugin::{plugin, plugin_json},
};

const SECRETS: [&str; 2] = ["first-s3cret", "second-s3cret"];

/// Flux first makes its own whatever a manager named like kubectl has set, so that the apply drops it.
fn apply_as_flux(cluster: &Cluster, object: &Value) {
    let name = text(&object["metadata"]["name"]);
    let live = cluster.try_kubectl(&[
        "get",
        "hc",
        &name,
        "--show-managed-fields",
        "--output=jsonpath={.metadata.managedFields[*].manager}",
    ]);
    assert!(!live.stdout.split(' ').any(|manager| manager.starts_with("kubectl")), "{live}");
    let apply = [
        "apply",
        "--server-side",
        "--force-conflicts",
        "--field-manager=kustomize-controller",
        "--filename=-",
    ];
    cluster.try_kubectl_with_input(&apply, &object.to_string()).expect_success();
}

#[test]
fn undo_brings_back_a_revision_with_its_sources_while_the_manifest_is_applied_again_and_again() {
    let cluster = Cluster::get();
    let config = Config::everywhere(&cluster, "undone");
    let name = config.name.as_str();
    let commit = |version: u32| {
        let mut object = config.object(json!({
            "revisionHistoryLimit": 3,
            "rollout": {"maxUnavailable": 3},
            "vars": [{"name": "word", "valueFrom": {"secretKeyRef": {"name": name, "key": "word"}}}],
            "files": [{"path": config.file, "template": true, "content": format!("same\nv{version} {{{{ vars.word }}}}")}],
        }));
        object["metadata"]["annotations"] =
            json!({"kubernetes.io/change-cause": format!("commit {version}")});
        object
    };
    let holds = |version: u32, secret: usize| {
        let content = format!("same\nv{version} {}", SECRETS[secret]);
        eventually_eq("every node has it", [&*content; 3], || config.contents());
    };
    let watch_until = |version: u32, secret: usize| {
        plugin(&["status", name, "--watch", "--timeout=90s"]).expect_success();
        let content = format!("same\nv{version} {}", SECRETS[secret]);
        assert_eq!(config.contents(), [&*content; 3]);
    };
    config.source("Secret", json!({"stringData": {"word": SECRETS[0]}}));
    apply_as_flux(&cluster, &commit(1));
    holds(1, 0);
    assert_mentions(plugin(&["undo", name]).expect_failure(), &["no earlier revision"]);
    apply_as_flux(&cluster, &commit(2));
    watch_until(2, 0);
    config.source("Secret", json!({"stringData": {"word": SECRETS[1]}}));
    watch_until(2, 1);

    let (_, history) = plugin_json(&["history", name]);
    let listed = items(&history["revisions"])
        .iter()
        .map(|it| format!("{} {}", it["number"], text(&it["manager"])));
    assert_eq!(
        Vec::from_iter(listed),
        ["1 kustomize-controller", "2 kustomize-controller", "3 kubectl-client-side-apply"]
    );
    let shown = [
        &["history", name][..],
        &["history", name, "--revision=1"],
        &["history", name, "--revision=2"],
        &["history", name, "--revision=3"],
        &["history", "--node=node-1", "--since=1h"],
    ]
    .map(|words| plugin(words).expect_success() + &plugin_json(words).1.to_string());
    assert_mentions(&shown[0], &["commit 1", "commit 2", "RolledOut"]);
    assert_mentions(&shown[2], &["-    v1 {{ vars.word }}\n+    v2 {{ vars.word }}"]);
    assert_mentions(&shown[3], &["Only a Secret's value differs"]);
    assert_mentions(&shown[4], &[&format!("file:{}", config.file), "update content"]);
    assert!(!shown.concat().contains("s3cret") && !shown.concat().contains("ciphertext"));

    let (is_over, generation) =
        (AtomicBool::new(false), cluster.object("hc", name)["metadata"]["generation"].take());
    thread::scope(|scope| {
        scope.spawn(|| {
            while !is_over.load(Ordering::Relaxed) {
                apply_as_flux(&cluster, &commit(2))
            }
        });
        let undoing = scope.spawn(|| {
            assert_mentions(plugin(&["undo", name]).expect_success(), &["undone to revision 2"]);
            watch_until(2, 0);
            assert_mentions(plugin(&["undo", name]).expect_success(), &["already undone"]);
            plugin(&["undo", name, "--to-revision=1"]).expect_success();
            holds(1, 0);
            assert_mentions(config.wait_reason("Stalled", "Undone"), &["undone to revision 1"]);
            consistently(QUIET, "it stays undone", || {
                config.contents().iter().all(|it| it.contains("v1"))
            });
            plugin(&["undo", name, "--cancel"]).expect_success();
            watch_until(2, 1);
            plugin(&["undo", name, "--to-revision=1"]).expect_success();
            holds(1, 0);
        });
        let outcome = undoing.join();
        is_over.store(true, Ordering::Relaxed);
        outcome.unwrap();
    });
    assert_eq!(cluster.object("hc", name)["metadata"]["generation"], generation);

    plugin(&["pause", name]).expect_success();
    let mut hurried = commit(2);
    hurried["spec"]["rollout"]["maxUnavailable"] = "100%".into();
    apply_as_flux(&cluster, &hurried);
    assert_eq!(cluster.object("hc", name)["spec"]["suspend"], true);
    plugin(&["resume", name]).expect_success();
    watch_until(1, 0);

    apply_as_flux(&cluster, &commit(3));
    holds(3, 1);
    config.wait_ready();
    assert!(cluster.object("hc", name)["metadata"]["annotations"]["hostconfig.dev/undo"].is_null());
    assert_mentions(
        plugin(&["undo", name, "--to-revision=1"]).expect_failure(),
        &["no revision 1", "revisionHistoryLimit"],
    );
    eventually_eq("three revisions are kept", 3, || {
        cluster
            .kubectl(&["get", "controllerrevisions", IN_NAMESPACE, "--output=name"])
            .matches(name)
            .count()
    });
}
