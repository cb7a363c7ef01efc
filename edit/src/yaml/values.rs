//! Converts YAML to JSON values, for comparing them.

use serde_json::{Map, Value};
use serde_yaml::Value as YamlValue;

use super::{events::leniently, flow, limits};
use crate::error::Error;

/// Parses the text, and resolves `<<`. An empty text is an empty table.
pub fn parse(text: &str) -> Result<Value, Error> {
    let merges = leniently(text, limits::check)?;
    Ok(match load(text)? {
        YamlValue::Null => Value::Object(Map::new()),
        YamlValue::Tagged(_) => {
            let message = "has a tag at its top level, which a merge can't look into";
            return Err(Error::Refused(message.into()));
        }
        value if merges => inherit(to_json(&value)),
        value => to_json(&value),
    })
}

/// The text must have passed `limits::check`.
pub fn load(text: &str) -> Result<YamlValue, Error> {
    serde_yaml::from_str(text).map_err(|error| {
        let message = error.to_string().split(" at line ").next().unwrap_or_default().to_owned();
        match error.location() {
            Some(place) => Error::Syntax { line: place.line(), column: place.column(), message },
            None => Error::Refused(message),
        }
    })
}

/// Resolves `<<` in tables. Lists are left as written, because they are only compared whole.
pub fn inherit(value: Value) -> Value {
    let Value::Object(table) = value else { return value };
    let mut table: Map<_, _> =
        table.into_iter().map(|(key, value)| (key, inherit(value))).collect();
    let bases = match table.remove("<<") {
        Some(Value::Array(bases)) if bases.iter().all(Value::is_object) => bases,
        Some(base @ Value::Object(_)) => vec![base],
        other => {
            table.extend(other.map(|other| ("<<".to_owned(), other)));
            Vec::new()
        }
    };
    for base in bases {
        let Value::Object(base) = inherit(base) else { continue };
        for (key, value) in base {
            table.entry(key).or_insert(value);
        }
    }
    Value::Object(table)
}

pub fn find<'a>(root: &'a YamlValue, path: &[String]) -> Option<&'a YamlValue> {
    path.iter().try_fold(root, |value, wanted| {
        let table = value.as_mapping()?;
        let by_text = || table.iter().find(|(key, _)| key_text(key) == *wanted).map(|pair| pair.1);
        table.get(wanted).or_else(by_text)
    })
}

pub fn key_text(key: &YamlValue) -> String {
    key.as_str().map_or_else(|| to_json(key).to_string(), str::to_owned)
}

pub fn to_json(value: &YamlValue) -> Value {
    match value {
        YamlValue::Mapping(table) => Value::Object(
            table.iter().map(|(key, value)| (key_text(key), to_json(value))).collect(),
        ),
        YamlValue::Sequence(values) => values.iter().map(to_json).collect(),
        YamlValue::Tagged(tagged) => {
            Value::Array(vec![tagged.tag.to_string().into(), to_json(&tagged.value)])
        }
        YamlValue::Number(number) if !number.is_finite() => number.to_string().into(),
        scalar => serde_json::to_value(scalar).unwrap_or_default(),
    }
}

/// Writes the value on one line, with its keys in order and its strings in quotes.
pub fn one_line(value: &YamlValue) -> String {
    match value {
        YamlValue::Mapping(table) => flow::braces(table.iter().map(|(key, value)| {
            format!("{}: {}", flow::quoted_key(&key_text(key)), one_line(value))
        })),
        YamlValue::Sequence(values) => {
            format!("[{}]", values.iter().map(one_line).collect::<Vec<_>>().join(", "))
        }
        YamlValue::Tagged(tagged) => format!("{} {}", tagged.tag, one_line(&tagged.value)),
        scalar => to_json(scalar).to_string(),
    }
}
