//! Parses TOML, YAML or JSON, and checks that the result can be merged.

use serde_json::Value;

use super::{
    error::Error,
    format::MergeFormat,
    json::Json,
    syntax::{MAX_DEPTH, Syntax, too_deep},
    toml::Toml,
    yaml::Yaml,
};

pub fn syntax(format: MergeFormat) -> &'static dyn Syntax {
    match format {
        MergeFormat::Toml => &Toml,
        MergeFormat::Yaml => &Yaml,
        MergeFormat::Json => &Json,
        MergeFormat::Ini | MergeFormat::Env | MergeFormat::KeyValue => {
            unreachable!("these have settings, not keys")
        }
    }
}

pub fn parse(format: MergeFormat, text: &str) -> Result<Value, Error> {
    match syntax(format).parse(text)? {
        root if depth(&root) > MAX_DEPTH => Err(too_deep()),
        root if root.is_object() => Ok(root),
        _ => Err(Error::Refused("is not a table of keys at its top level".into())),
    }
}

fn depth(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        Value::Object(table) => 1 + table.values().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}
