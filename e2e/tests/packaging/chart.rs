//! The chart's options and alerts.

use std::fs;

use hostconfig_e2e::{objects, render_chart, repo_path, tool};
use serde_json::{Value, json};

use crate::read;

fn render(set: &str) -> Vec<Value> {
    objects(&render_chart(&["--set=crds.install=false", "--set", set]).expect_success())
}

fn of_kind<'a>(objects: &'a [Value], kind: &str) -> &'a Value {
    objects.iter().find(|object| object["kind"] == kind).unwrap_or(&Value::Null)
}

#[test]
fn every_pod_takes_the_image_pull_secrets_resources_and_tolerations() {
    let all = render(
        "image.repository=example.com/hc,image.tag=v9,imagePullSecrets[0].name=pull,\
         controller.resources.limits.memory=1Gi,agent.resources.limits.memory=1Gi,\
         controller.tolerations[0].key=mine,agent.tolerations[0].key=mine",
    );
    assert_eq!(of_kind(&all, "Deployment")["spec"]["replicas"], 2);
    for kind in ["Deployment", "DaemonSet", "Job"] {
        let pod = &of_kind(&all, kind)["spec"]["template"]["spec"];
        let container = &pod["containers"][0];
        assert_eq!(container["image"], "example.com/hc:v9", "{kind}");
        assert_eq!(pod["imagePullSecrets"], json!([{"name": "pull"}]), "{kind}");
        assert_eq!(container["resources"]["limits"]["memory"], "1Gi", "{kind}");
        assert!(pod["tolerations"].as_array().unwrap().contains(&json!({"key": "mine"})), "{kind}");
        assert_eq!(container["securityContext"]["readOnlyRootFilesystem"], true, "{kind}");
        assert_eq!(pod["securityContext"]["runAsNonRoot"] == true, kind != "DaemonSet", "{kind}");
    }
}

#[test]
fn monitoring_objects_are_optional_and_options_that_cannot_work_are_refused() {
    let plain = render("metrics.enabled=true");
    for kind in ["PodMonitor", "PrometheusRule", "ConfigMap"] {
        assert!(of_kind(&plain, kind).is_null(), "{kind}");
    }
    let all = render("metrics.dashboard.enabled=true,metrics.dashboard.namespace=grafana");
    let map = of_kind(&all, "ConfigMap");
    assert_eq!(map["metadata"]["namespace"], "grafana");
    assert_eq!(map["metadata"]["labels"]["grafana_dashboard"], "1");
    assert_eq!(map["data"]["hostconfig.json"], read("charts/hostconfig/files/dashboard.json"));

    for (set, named) in [
        ("metrics.podMonitor.enabled=true", "metrics.enabled=true"),
        ("metrics.enabled=true,agent.probePort=0", "agent.probePort"),
        ("metrics.podMonitor.interval=often", "interval"),
        ("gates.rules[0].apiGroups[0]=,gates.rules[0].resources[0]=secrets", "every Secret"),
        ("gates.rules[0].apiGroups[0]=*,gates.rules[0].resources[0]=*", "every Secret"),
        (
            "gates.rules[0].apiGroups[0]=a,gates.rules[0].resources[0]=b,gates.rules[0].verbs[0]=patch",
            "verbs",
        ),
    ] {
        let refusal = render_chart(&["--set", set]).expect_failure();
        assert!(refusal.contains(named), "{refusal}");
    }
}

#[test]
fn promtool_accepts_the_rules_and_each_alert_fires_only_when_it_should() {
    let all = render("metrics.prometheusRule.enabled=true");
    let dir = tempfile::tempdir().unwrap();
    let [rules, cases] = ["rules.json", "alerts.yaml"].map(|name| dir.path().join(name));
    fs::write(&rules, of_kind(&all, "PrometheusRule")["spec"].to_string()).unwrap();
    fs::copy(repo_path("e2e/tests/packaging/alerts.yaml"), &cases).unwrap();
    tool("promtool", &["check", "rules", rules.to_str().unwrap()], "").expect_success();
    tool("promtool", &["test", "rules", cases.to_str().unwrap()], "").expect_success();
}
