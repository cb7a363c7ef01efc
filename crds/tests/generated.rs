//! Generated files match the types. `UPDATE=1 cargo test -p hostconfig-crds --test generated` rewrites them.

use std::{fs, path::Path};

use hostconfig_crds::schema;
use serde_json::{Value, json};

fn assert_current(path: &str, expected: &str) {
    let file = Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path);
    if std::env::var_os("UPDATE").is_some() {
        fs::create_dir_all(file.parent().expect("a folder")).expect("make the folder");
        fs::write(&file, expected).expect("write the file");
    }
    let current = fs::read_to_string(&file).is_ok_and(|found| found == expected);
    assert!(
        current,
        "{path} is stale: run UPDATE=1 cargo test -p hostconfig-crds --test generated"
    );
}

fn crds() -> [(&'static str, Value); 2] {
    [("hostconfigs", schema::host_config()), ("hoststates", schema::host_state())]
}

#[test]
fn the_crds_and_the_charts_copies_are_current() {
    for (name, mut crd) in crds() {
        let yaml = |crd: &Value| {
            format!(
                "# Generated from the types in crds/src.\n{}",
                serde_yaml::to_string(crd).unwrap()
            )
        };
        assert_current(&format!("crds/yaml/{name}.yaml"), &yaml(&crd));
        // Deleting a CRD would delete every config with it.
        crd["metadata"]["annotations"] = json!({"helm.sh/resource-policy": "keep"});
        assert_current(&format!("charts/hostconfig/files/{name}.yaml"), &yaml(&crd));
    }
}

#[test]
fn every_field_has_a_description() {
    fn visit(schema: &Value, path: &str) {
        for (name, field) in schema["properties"].as_object().into_iter().flatten() {
            let path = format!("{path}.{name}");
            assert!(field["description"].is_string(), "{path} has no description");
            visit(field, &path);
            visit(&field["items"], &path);
        }
    }
    for (name, crd) in crds() {
        visit(&crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"], name);
    }
}

/// A table for the fields of `schema`, then one for each object among them that has not had its own.
fn reference(schema: &Value, path: &str, seen: &mut Vec<(Value, String)>, page: &mut String) {
    let object = |field: &Value| {
        if field["items"].is_object() { field["items"].clone() } else { field.clone() }
    };
    let (mut rows, mut children) = (String::new(), Vec::new());
    for (name, field) in schema["properties"].as_object().into_iter().flatten() {
        let inner = object(field);
        let mut kind = match inner["type"].as_str() {
            Some(kind) => kind.to_owned(),
            None if inner["x-kubernetes-int-or-string"] == true => "integer or string".to_owned(),
            None => "any".to_owned(),
        };
        if inner["properties"].is_object() && name != "conditions" {
            let shape = json!([inner["properties"], inner["required"]]);
            if !seen.iter().any(|(known, _)| *known == shape) {
                seen.push((shape.clone(), format!("{path}.{name}")));
                children.push((inner, format!("{path}.{name}")));
            }
            let title = seen.iter().find(|(known, _)| *known == shape).map(|(_, title)| title);
            kind = format!(
                "[object](#{})",
                title.expect("just added").replace('.', "").to_lowercase()
            );
        }
        let list = if field["type"] == "array" { "list of " } else { "" };
        let required =
            schema["required"].as_array().is_some_and(|names| names.contains(&json!(name)));
        let description = field["description"].as_str().unwrap_or_default().replace('\n', " ");
        rows += &format!(
            "| `{name}` | {list}{kind}{} | {description} |\n",
            if required { ", required" } else { "" }
        );
    }
    *page += &format!("\n### {path}\n\n| field | type | meaning |\n| --- | --- | --- |\n{rows}");
    children.iter().for_each(|(child, path)| reference(child, path, seen, page));
}

#[test]
fn the_api_reference_is_current() {
    let mut page = "# API reference\n\n`hostconfig.dev/v1alpha1`, generated from the types. Both kinds are cluster-scoped.\n".to_owned();
    for (_, crd) in crds() {
        let (kind, root) = (
            crd["spec"]["names"]["kind"].as_str().unwrap(),
            &crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"],
        );
        page += &format!("\n## {kind}\n\n{}\n", root["description"].as_str().unwrap());
        let mut seen = Vec::new();
        for part in ["spec", "status"] {
            reference(&root["properties"][part], &format!("{kind}.{part}"), &mut seen, &mut page);
        }
    }
    assert_current("docs/api.md", &page);
}
