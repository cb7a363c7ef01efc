//! One `status` shows the cause and the next step, and the next step works.

use hostconfig_e2e::{Cluster, eventually_eq};
use serde_json::json;

use super::{page_with, plugin, plugin_json};
use crate::config::{Config, IN_NAMESPACE, assert_mentions};

/// The first page of the whole fleet that has all these words.
#[track_caller]
fn status_with(words: &[&str]) -> String {
    page_with(&["status"], words)
}

#[track_caller]
fn watch(config: &Config<'_>) {
    let page = plugin(&["status", &config.name, "--watch", "--timeout=90s"]).expect_success();
    assert_mentions(page, &["Converged"]);
}

#[test]
fn a_failed_script_shows_its_harmless_output_what_it_blocks_and_the_retry() {
    let cluster = Cluster::get();
    let node = cluster.node(2);
    let config = Config::on(&cluster, "fails", &node);
    config.apply(
        r"
  scripts:
    - name: prepare
      run: |
        printf '\033]0;title\007\033[2Jno disk found\n'
        test -e /run/@ || exit 3
  files: [{path: /srv/@/after, content: a, requires: [{script: prepare}]}]",
    );
    let watched = plugin(&["status", &config.name, "--watch", "--timeout=90s"]);
    assert!(watched.code == Some(1) && watched.stderr.contains("stalled"), "{watched}");

    let (blocked, retry) = (config.path("after"), format!("kubectl hostconfig retry {config}"));
    for scope in [&[][..], &[config.name.as_str()], &["--node=node-2"]] {
        let page = plugin(&[&["status"], scope].concat()).expect_success();
        assert_mentions(&page, &["node-2", "script:prepare (ScriptFailed", "next retry", &retry]);
        assert_mentions(&page, &["[2Jno disk found", &format!("└─ blocks file:{blocked}")]);
        assert!(!page.contains(|c: char| c.is_control() && c != '\n'), "{page:?}");
    }
    let (_, found) = plugin_json(&["status", &config.name]);
    assert_eq!(found["configs"][0]["nodes"][0]["resources"][1]["blockedBy"], "script:prepare");

    node.write(&format!("/run/{config}"), "");
    plugin(&["retry", &config.name]).expect_success();
    watch(&config);
    let asked =
        &cluster.object("hc", &config.name)["metadata"]["annotations"]["hostconfig.dev/retry"];
    assert!(asked.is_string());
    assert_eq!(cluster.object("hs", "node-2")["spec"]["assignments"][0]["retry"], *asked);
}

#[test]
fn a_watch_waits_for_a_changed_source_and_finds_no_dead_agent_after_a_restart_of_kubelet_or_a_reboot()
 {
    let cluster = Cluster::get();
    let node = cluster.node(2);
    let config = Config::on(&cluster, "restarts", &node);
    config.source("ConfigMap", json!({"data": {"a": "old"}}));
    config.converge(
        "
  files: [{path: /srv/@/a, contentFrom: {configMapKeyRef: {name: @, key: a}}}]
  services: [{name: kubelet, restartOn: [{file: /srv/@/a}]}]",
    );

    // With no controller, the old status stays for as long as the test needs it.
    let controllers = "app.kubernetes.io/component=controller";
    let deployment = "deployment/hostconfig-controller";
    let replicas =
        cluster.kubectl(&["get", IN_NAMESPACE, deployment, "--output=jsonpath={.spec.replicas}"]);
    let scale =
        |count: &str| cluster.kubectl(&["scale", IN_NAMESPACE, deployment, "--replicas", count]);
    scale("0");
    cluster.try_kubectl(&["wait", IN_NAMESPACE, "--for=delete", "pods", "--selector", controllers]);
    config.source("ConfigMap", json!({"data": {"a": "new"}}));
    let early = plugin(&["status", &config.name, "--watch", "--timeout=1s"]);
    let paused = plugin(&["pause", "--node=node-1"]);
    scale(replicas.trim());
    assert_mentions(paused.expect_success(), &["once the controller sees this"]);
    assert_mentions(early.expect_failure(), &["has not seen the change to ConfigMap"]);

    let watch_until = |content: &str| {
        let page = plugin(&["status", &config.name, "--watch", "--timeout=110s"]).expect_success();
        assert_eq!(node.read(&config.path("a")), content);
        assert!(!page.contains("AgentDown") && !page.contains("nothing is applied"), "{page}");
    };
    watch_until("new");
    config.apply("\n  files: [{path: /srv/@/a, content: booted, disruption: Reboot}]");
    watch_until("booted");
}

#[test]
fn a_blocked_drain_names_the_pod_and_its_budget() {
    let cluster = Cluster::get();
    cluster.apply(
        "
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: ledger}
spec:
  selector: {matchLabels: {app: ledger}}
  template:
    metadata: {labels: {app: ledger}}
    spec:
      nodeSelector: {kubernetes.io/hostname: node-3}
      terminationGracePeriodSeconds: 1
      containers: [{name: idle, image: 'lab.invalid/busybox:1'}]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: keep-one}
spec: {minAvailable: 1, selector: {matchLabels: {app: ledger}}}",
    );
    eventually_eq("the budget guards the pod", 1, || {
        cluster.object("pdb", "keep-one")["status"]["currentHealthy"].take()
    });
    let config = Config::on(&cluster, "drains", &cluster.node(3));
    config.apply("\n  files: [{path: /srv/@/a, content: a, disruption: Drain}]");
    status_with(&[
        "node-3  DrainBlocked",
        "ledger-0",
        "keep-one",
        "create [drain]",
        "Next: let that pod",
    ]);

    cluster.kubectl(&["delete", "pdb", "keep-one"]);
    watch(&config);
}

#[test]
fn a_conflict_and_a_missing_secret_each_say_what_to_do() {
    let cluster = Cluster::get();
    let [owner, rival, needy] =
        ["owner", "rival", "needy"].map(|it| Config::everywhere(&cluster, it));
    let path = owner.path("shared");
    owner.converge(&format!("\n  files: [{{path: {path}, content: one}}]"));
    rival.apply(&format!("\n  files: [{{path: {path}, content: two}}]"));
    needy.apply(&format!(
        "
  dependsOn: [{{name: {owner}}}]
  files: [{{path: /srv/@/key, contentFrom: {{secretKeyRef: {{name: @, key: key}}}}}}]"
    ));
    status_with(&[
        &format!("file:{path} (Conflict"),
        &format!("the configs {owner} and {rival} disagree on its content"),
        "Next: make the configs agree",
        &format!("└─ {needy}   Stalled"),
        &format!("there is no Secret {needy} in namespace hostconfig"),
        "Next: create the missing source",
    ]);

    rival.delete();
    needy.source("Secret", json!({"stringData": {"key": "k"}}));
    needy.wait_ready();
    watch(&needy);
}

#[test]
fn a_dead_agent_is_found_though_its_last_report_was_ready() {
    struct Broken<'a>(&'a Cluster, String);
    impl Drop for Broken<'_> {
        fn drop(&mut self) {
            self.0.try_kubectl(&["delete", "pod", IN_NAMESPACE, &self.1]);
        }
    }

    let cluster = Cluster::get();
    let config = Config::everywhere(&cluster, "idle");
    config.converge("\n  files: [{path: /srv/@/a, content: a}]");
    let broken = Broken(&cluster, cluster.agent_pod(&cluster.node(1)));
    let pod = &broken.1;
    // An image with no agent in it.
    cluster.kubectl(&["set", "image", IN_NAMESPACE, "pod", pod, "agent=lab.invalid/busybox:1"]);
    let next = format!("Next: kubectl -n hostconfig describe pod {pod}");
    status_with(&["3/3, 1 unknown", "node-1  AgentDown", "StartError", &next]);

    // Nor is a plan taken for whole without that node.
    let folder = tempfile::tempdir().unwrap();
    let file = super::save(folder.path(), "a.yaml", &config.manifest("\n  files: []"));
    let planned = plugin(&["plan", "-f", &file]);
    assert!(planned.code == Some(3) && planned.stdout.contains("node-1  no answer"), "{planned}");
}

#[test]
fn a_pause_holds_repairs_until_the_command_that_status_gives() {
    let cluster = Cluster::get();
    let node = cluster.node(1);
    let config = Config::on(&cluster, "held", &node);
    config.converge("\n  files: [{path: /srv/@/a, content: right}]");
    for scope in
        [config.name.clone(), "--node node-1".to_owned(), format!("{config} --node node-1")]
    {
        let steer = |verb| plugin(&Vec::from_iter([verb].into_iter().chain(scope.split(' '))));
        assert!(!steer("pause").expect_success().contains("once the controller"));
        config.wait_report(&node, "it is paused", |report| report["phase"] == "Paused");
        node.write(&config.path("a"), "wrong");
        status_with(&[&format!("Next: kubectl hostconfig resume {scope}")]);
        assert_eq!(node.read(&config.path("a")), "wrong");
        steer("resume").expect_success();
        watch(&config);
        assert_eq!(node.read(&config.path("a")), "right");
    }
    assert_mentions(plugin(&["pause", "--node=node-9"]).expect_failure(), &["Did you mean node-1"]);
    let refused = plugin(&["--as=nobody", "pause", &config.name]).expect_failure();
    assert_mentions(refused, &["User \"nobody\" cannot list"]);
}
