//! The examples in `examples/gitops`.

use std::fs;

use hostconfig_e2e::{objects, repo_path, tool};
use serde_json::Value;

use crate::read;

fn kustomize(dir: &str) -> Vec<Value> {
    objects(&tool("kubectl", &["kustomize", dir], "").expect_success())
}

/// Kustomizes these files together with copies of some from `examples/gitops`.
fn kustomize_with(copies: &[&str], files: &[(&str, &str)]) -> Vec<Value> {
    let dir = tempfile::tempdir().unwrap();
    for copy in copies {
        let target = dir.path().join(copy);
        fs::create_dir_all(target.parent().unwrap()).unwrap();
        fs::copy(repo_path("examples/gitops").join(copy), target).unwrap();
    }
    files.iter().for_each(|(name, text)| fs::write(dir.path().join(name), text).unwrap());
    kustomize(dir.path().to_str().unwrap())
}

#[test]
fn the_kustomize_example_points_its_config_at_the_generated_config_map() {
    let [map, config] = &kustomize("examples/gitops/kustomize")[..] else { panic!("not two") };
    let name = &map["metadata"]["name"];
    assert!(name.as_str().unwrap().starts_with("motd-"), "{name}");
    assert_eq!(map["metadata"]["namespace"], "hostconfig");
    assert_eq!(&config["spec"]["files"][0]["contentFrom"]["configMapKeyRef"]["name"], name);
}

#[test]
fn generated_names_reach_every_field_that_names_a_source() {
    let config = "
apiVersion: hostconfig.dev/v1alpha1
kind: HostConfig
metadata: {name: all}
spec:
  caCertificates: [{contentFrom: REFS}]
  repositories: [{keyFrom: REFS}]
  users: [{sshKeysFrom: REFS, passwordHashFrom: {secretKeyRef: {name: source}, secretRef: {name: source}}}]
  files: [{contentFrom: REFS}, {contentFrom: {configMapRef: {name: source}, secretRef: {name: source}}}]
  healthChecks: [{env: [{valueFrom: REFS}]}]
  scripts: [{runFrom: REFS, env: [{valueFrom: REFS}]}]
  varsFrom: [REFS]
  updates: {setFrom: {configMapKeyRef: {name: source}}}
  vars: [{valueFrom: REFS}]"
        .replace("REFS", "{configMapKeyRef: {name: source}, secretKeyRef: {name: source}}");
    let kustomization = "
resources: [config.yaml]
configurations: [kustomize/references.yaml]
configMapGenerator: [{name: source, literals: [a=b]}]
secretGenerator: [{name: source, literals: [a=b]}]";
    let files = [("config.yaml", config.as_str()), ("kustomization.yaml", kustomization)];
    let built = kustomize_with(&["kustomize/references.yaml"], &files);
    let spec = built.iter().find(|it| it["kind"] == "HostConfig").unwrap()["spec"].to_string();
    let crd = read("crds/yaml/hostconfigs.yaml");
    let fields = crd.lines().filter(|line| line.ends_with("Ref:")).count();
    assert_eq!(spec.matches("\"source-").count(), fields, "{spec}");
}

#[test]
fn the_argo_component_adds_the_health_check_to_argos_config_map() {
    let map = "{apiVersion: v1, kind: ConfigMap, metadata: {name: argocd-cm}, data: {url: kept}}";
    let built = kustomize_with(
        &["argocd/kustomization.yaml", "argocd/health.lua"],
        &[("cm.yaml", map), ("kustomization.yaml", "{resources: [cm.yaml], components: [argocd]}")],
    );
    assert_eq!(built[0]["metadata"]["name"], "argocd-cm");
    assert_eq!(built[0]["data"]["url"], "kept");
    let check = &built[0]["data"]["resource.customizations.health.hostconfig.dev_HostConfig"];
    assert_eq!(*check, read("examples/gitops/argocd/health.lua"));
}

#[test]
fn the_flux_and_argo_examples_parse_and_name_this_charts_version() {
    let chart = read("charts/hostconfig/Chart.yaml");
    let version = chart.lines().find_map(|line| line.strip_prefix("version: ")).unwrap();
    let example = |name: &str| objects(&read(&format!("examples/gitops/{name}.yaml")));
    assert_eq!(example("argocd/applications")[0]["spec"]["source"]["targetRevision"], version);
    assert_eq!(example("flux/operator")[1]["spec"]["ref"]["tag"], version);
    assert_eq!(example("flux/kustomizations")[1]["spec"]["wait"], true);
}
