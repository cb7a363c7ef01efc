//! A field that has either a value of its own type, or a template that gives one on the node.

use std::{borrow::Cow, str::FromStr};

use hostconfig_template::has_markup;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{
    Deserialize, Deserializer, Serialize,
    de::{self, DeserializeOwned},
};
use serde_json::Value;

use crate::{check::Checker, values::FileMode};

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(untagged)]
pub enum Templated<T> {
    Value(T),
    Template(String),
}

impl<T> Templated<T> {
    pub fn value(&self) -> Option<&T> {
        if let Self::Value(value) = self { Some(value) } else { None }
    }

    pub fn template(&self) -> Option<&str> {
        if let Self::Template(text) = self { Some(text) } else { None }
    }
}

/// Returns true if the field is set to a template, which needs an agent that can render it.
pub(crate) fn is_template<T>(field: &Option<Templated<T>>) -> bool {
    matches!(field, Some(Templated::Template(_)))
}

impl Checker {
    pub(crate) fn templated<T>(&mut self, field: &str, value: &Option<Templated<T>>) {
        self.rendered(field, value.as_ref().and_then(Templated::template), |_| Ok(()));
    }
}

impl<'de, T: DeserializeOwned> Deserialize<'de> for Templated<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Value::deserialize(deserializer)? {
            Value::String(text) if has_markup(&text) => Ok(Self::Template(text)),
            other => T::deserialize(other).map(Self::Value).map_err(de::Error::custom),
        }
    }
}

/// The ID of a user or a group.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct AccountId(pub u32);

const ID_RANGE: &str = "must be a whole number from 0 to 4294967294";

impl FromStr for AccountId {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        text.parse().ok().filter(|id| *id != u32::MAX).map(Self).ok_or(ID_RANGE.to_owned())
    }
}

impl<'de> Deserialize<'de> for AccountId {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Value::deserialize(deserializer)? {
            Value::Number(number) => number.to_string().parse().map_err(de::Error::custom),
            _ => Err(de::Error::custom(format!("{ID_RANGE}, without quotes, or a template"))),
        }
    }
}

impl JsonSchema for Templated<AccountId> {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        "AccountId".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({
            "x-kubernetes-int-or-string": true,
            "minimum": 0,
            "maximum": u32::MAX - 1,
            "pattern": r"\{[{%]",
        })
    }
}

impl JsonSchema for Templated<FileMode> {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        "FileMode".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({
            "type": "string",
            "maxLength": 255,
            "x-kubernetes-validations": [{
                "rule": "self.matches('^[0-7]{3,4}$|[{][{%]')",
                "message": "must be an octal mode such as \"0644\"",
            }],
        })
    }
}
