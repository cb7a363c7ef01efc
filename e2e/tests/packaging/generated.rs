//! The files in `deploy/` match their sources. `UPDATE=1 make test-packaging` rewrites them.

use std::fs;

use hostconfig_e2e::{objects, render_chart, repo_path, tool};
use serde_json::{Value, json};

use crate::read;

const PREAMBLE: &str = "\
# Generated from charts/hostconfig. Apply it with: kubectl apply --server-side
apiVersion: v1
kind: Namespace
metadata:
  name: hostconfig
  labels:
    pod-security.kubernetes.io/enforce: privileged
";

fn assert_current(path: &str, expected: &str) {
    if std::env::var_os("UPDATE").is_some() {
        fs::write(repo_path(path), expected).unwrap();
    }
    assert!(read(path) == expected, "{path} is stale: run UPDATE=1 make test-packaging");
}

#[test]
fn the_install_manifest_is_current() {
    let rendered = render_chart(&["--no-hooks"]).expect_success();
    assert!(!rendered.contains("helm.sh/hook"));
    let lines = rendered.lines().filter(|line| line.trim() != "app.kubernetes.io/managed-by: Helm");
    let manifest = lines.collect::<Vec<_>>().join("\n");
    assert_current("deploy/install.yaml", &format!("{PREAMBLE}{manifest}\n"));
}

/// From Kubernetes' dialect to plain JSON Schema, in which unknown fields must be refused by name.
fn translate(schema: &mut Value) {
    let Some(keywords) = schema.as_object_mut() else { return };
    if keywords.contains_key("x-kubernetes-int-or-string") {
        keywords.insert("type".into(), json!(["integer", "string"]));
    }
    keywords.retain(|key, _| !key.starts_with("x-kubernetes-") && key != "format");
    if let Some(Value::Object(fields)) = keywords.get_mut("properties") {
        fields.values_mut().for_each(translate);
        keywords.insert("additionalProperties".into(), false.into());
    }
    keywords.get_mut("items").into_iter().for_each(translate);
}

fn editor_schema() -> String {
    let crd = objects(&read("crds/yaml/hostconfigs.yaml")).remove(0)["spec"].take();
    let version = &crd["versions"][0];
    let mut schema = version["schema"]["openAPIV3Schema"].clone();
    translate(&mut schema);
    let api = [&crd["group"], &version["name"]].map(|part| part.as_str().unwrap()).join("/");
    schema["$schema"] = "http://json-schema.org/draft-07/schema#".into();
    schema["required"] = json!(["apiVersion", "kind", "metadata", "spec"]);
    let fields = &mut schema["properties"];
    fields["apiVersion"] = json!({"const": api});
    fields["kind"] = json!({"const": crd["names"]["kind"]});
    fields["metadata"] = json!({"type": "object"});
    fields["status"] = json!({"type": "object"});
    schema.sort_all_objects();
    format!("{schema:#}\n")
}

#[test]
fn the_editor_schema_is_current_and_tells_good_configs_from_bad() {
    let schema = editor_schema();
    assert_current("deploy/hostconfig.schema.json", &schema);

    // Helm has a JSON Schema validator, for a chart's values.
    let chart = tempfile::tempdir().unwrap();
    fs::write(chart.path().join("Chart.yaml"), "{apiVersion: v2, name: a, version: 1.0.0}")
        .unwrap();
    fs::write(chart.path().join("values.schema.json"), schema).unwrap();
    let validate = |yaml: &str| {
        tool("helm", &["template", chart.path().to_str().unwrap(), "--values=-"], yaml)
    };
    let good = read("examples/haproxy.yaml");
    validate(&good).expect_success();
    for (right, wrong, named) in [
        ("reloadOn", "reloadsOn", "reloadsOn"),
        ("\"0640\"", "0640", "mode"),
        ("Running", "Started", "state"),
    ] {
        let refusal = validate(&good.replace(right, wrong)).expect_failure();
        assert!(refusal.contains(named), "{refusal}");
    }
}
