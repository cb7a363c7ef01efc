//! Values that a merge can't compare by equality alone.

use serde_json::{Map, Value};

use crate::{format::MergeFormat, yaml};

pub fn depends_on_quotes(format: MergeFormat, value: &Value) -> bool {
    format == MergeFormat::Yaml && value.as_str().is_some_and(yaml::depends_on_quotes)
}

pub fn is_empty_table(value: &Value) -> bool {
    value.as_object().is_some_and(Map::is_empty)
}

/// Returns true if a string in the value contains `text`, or if `text` parses as JSON to the value itself.
pub fn has_text(value: &Value, text: &str) -> bool {
    serde_json::from_str::<Value>(text).is_ok_and(|it| it == *value)
        || match value {
            Value::String(own) => own.contains(text),
            Value::Array(all) => all.iter().any(|it| has_text(it, text)),
            Value::Object(all) => all.values().any(|it| has_text(it, text)),
            _ => false,
        }
}
