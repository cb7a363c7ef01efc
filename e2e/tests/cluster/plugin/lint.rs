//! `lint` reads manifests as kubectl, the API server and the controller do.

use std::process::Command;

use hostconfig_e2e::{Cluster, Host, eventually};
use serde_json::{Value, json};

use super::{built, plugin_json, save, utf8};
use crate::config::{Config, find, text};

const CORPUS: &str = include_str!("corpus.txt");

fn manifest(name: &str, lines: &str) -> String {
    let selects = lines.contains("nodeSelector") || lines.contains("allNodes");
    let selector = if selects { "" } else { "nodeSelector: {matchLabels: {corpus: no-node}} ;; " };
    let spec = format!("{selector}{lines}").replace(" ;; ", "\n  ").replace("SELF", name);
    format!(
        "apiVersion: hostconfig.dev/v1alpha1\nkind: HostConfig\nmetadata: {{name: {name}}}\nspec:\n  {spec}\n"
    )
}

#[test]
fn lint_agrees_with_the_api_server_and_the_controller_on_the_corpus() {
    let cases = CORPUS.lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
    let cases = cases.map(|line| line.split_once(' ').unwrap()).enumerate();
    let cases =
        Vec::from_iter(cases.map(|(at, (by, lines))| (format!("case-{at:03}"), by, lines.trim())));
    assert!(cases.len() >= 60);
    let folder = tempfile::tempdir().unwrap();
    let passes_lint = Vec::from_iter(cases.iter().map(|(name, _, lines)| {
        let file = save(folder.path(), &format!("{name}.yaml"), &manifest(name, lines));
        let lint = Command::new(built().join("kubectl-hostconfig")).args(["lint", &file]).output();
        let lint = lint.unwrap();
        let located = String::from_utf8_lossy(&lint.stdout).contains(&format!("{file}:"));
        assert!(
            lint.status.success() || (lint.status.code() == Some(1) && located),
            "{lines}: {lint:?}"
        );
        lint.status.success()
    }));

    let cluster = Cluster::get();
    let apply = ["apply", "--output=name", "--filename", utf8(folder.path())];
    let admitted = cluster.try_kubectl(&[&apply[..], &["--dry-run=server"]].concat());
    assert_eq!(cluster.try_kubectl(&apply).stdout, admitted.stdout);
    let configs = eventually("the controller has judged every config", || {
        let configs = cluster.list(&["hostconfigs"]);
        configs.iter().all(|config| config["status"]["observedGeneration"] == 1).then_some(configs)
    });
    // kubectl would delete them one by one.
    cluster.kubectl(&["delete", "--raw=/apis/hostconfig.dev/v1alpha1/hostconfigs"]);

    let mut disagreements = Vec::new();
    for ((name, expected, lines), passes_lint) in cases.iter().zip(passes_lint) {
        let stored = configs.iter().find(|config| config["metadata"]["name"] == *name);
        let ready =
            stored.map_or(&Value::Null, |it| find(&it["status"]["conditions"], "type", "Ready"));
        let found = match text(&ready["reason"]).as_str() {
            _ if !admitted.stdout.contains(name) => "api",
            "InvalidSpec" | "DependencyCycle" => "controller",
            _ => "ok",
        };
        if found != *expected || passes_lint != (found == "ok") {
            disagreements.push(format!(
                "{name} {lines}: {found}, not {expected}; lint passes: {passes_lint}"
            ));
        }
    }
    assert!(disagreements.is_empty(), "{}\n{}", disagreements.join("\n"), admitted.stderr);
}

#[test]
fn every_way_to_write_a_file_gives_the_same_lint_plan_and_apply() {
    let cluster = Cluster::get();
    let config = Config::on(&cluster, "spelt", &cluster.node(1));
    let clean = config.manifest(
        r#"
  files:
    - path: /srv/@/a
      mode: "0604"
      content: |
        héllo
    - {path: /srv/@/b, mode: "0604", content: "héllo\n"}"#,
    );
    let anchored = config.manifest(
        r#"
  files:
    - &first {path: /srv/@/a, mode: "0604", content: "héllo\n"}
    - {<<: *first, path: /srv/@/b}"#,
    );
    let as_json = ["create", "--dry-run=client", "--output=json", "--filename=-"];
    let object = cluster.try_kubectl_with_input(&as_json, &clean).expect_success();
    let other = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "other"}});
    let spellings = [
        clean.clone(),
        clean.replace('\n', "\r\n"),
        format!("\u{feff}{clean}"),
        anchored,
        format!("---\n# nothing\n---\n{clean}---\n\n---\n"),
        format!("---\n{other}\n{clean}"),
        format!("apiVersion: v1\nkind: List\nitems:\n- {other}\n- {}\n", object.replace('\n', "")),
        object,
    ];

    let (folder, host) = (tempfile::tempdir().unwrap(), Host::debian());
    let results = spellings.each_ref().map(|spelling| {
        let file = save(folder.path(), "a.yaml", spelling);
        let stored = r#"--output=go-template={{if .items}}{{(index .items 1).spec}}{{else}}{{.spec}}{{end}}"#;
        host.sh(&format!("rm -rf /srv/{config}"));
        host.apply(spelling);
        (
            plugin_json(&["lint", &file]),
            plugin_json(&["plan", "--diff", "-f", &file]),
            cluster.kubectl(&["apply", "--dry-run=server", stored, "-f", &file]),
            host.sh(&format!("cd /srv/{config}; stat -c %a a b; cat a b")),
        )
    });
    let (lint, plan, stored, on_host) = &results[0];
    assert_eq!((lint.0, plan.0, on_host.as_str()), (0, 2, "604\n604\nhéllo\nhéllo"));
    assert!(plan.1.to_string().contains("+héllo") && stored.contains("héllo"), "{results:?}");
    for (spelling, result) in spellings.iter().zip(&results) {
        assert_eq!(result, &results[0], "{spelling}");
    }
}
