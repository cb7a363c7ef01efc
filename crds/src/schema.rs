//! The CustomResourceDefinitions, generated from the types.

use kube::CustomResourceExt;
use serde_json::{Value, json};

use crate::{host_config::HostConfig, host_state::HostState};

pub fn host_config() -> Value {
    finish(json!(HostConfig::crd()))
}

pub fn host_state() -> Value {
    finish(json!(HostState::crd()))
}

fn finish(mut crd: Value) -> Value {
    if let Some(schema) = crd.pointer_mut("/spec/versions/0/schema/openAPIV3Schema") {
        tidy(schema);
    }
    crd.sort_all_objects();
    crd
}

/// Removes `nullable`, so that the API server prunes nulls and `has()` in CEL is false for them. Replaces the
/// unsigned formats, which the API server warns about. Joins the lines of each description.
fn tidy(schema: &mut Value) {
    let Some(schema) = schema.as_object_mut() else { return };
    schema.remove("nullable");
    if let Some(Value::String(description)) = schema.get_mut("description") {
        *description = description.replace('\n', " ");
    }
    if schema.get("additionalProperties") == Some(&Value::Bool(false)) {
        schema.remove("additionalProperties");
    }
    match schema.get("format").and_then(Value::as_str) {
        Some("uint32") => {
            schema.extend([("format".into(), json!("int64")), ("maximum".into(), json!(u32::MAX))])
        }
        Some("uint64") => schema.extend([("format".into(), json!("int64"))]),
        _ => {}
    }
    if let Some(Value::Array(values)) = schema.get_mut("enum") {
        values.retain(|value| !value.is_null());
    }
    if let Some(Value::Object(properties)) = schema.get_mut("properties") {
        properties.values_mut().for_each(tidy);
    }
    for child in ["items", "additionalProperties"] {
        if let Some(child) = schema.get_mut(child) {
            tidy(child);
        }
    }
}
