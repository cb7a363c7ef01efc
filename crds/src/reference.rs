//! The ids of resources, and references between resources.

use std::{borrow::Cow, collections::BTreeMap, fmt, str::FromStr};

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

pub use crate::kinds::Kind;

/// A resource's identity, written `kind:key`, as in `file:/etc/motd`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct ResourceId {
    pub kind: Kind,
    pub key: String,
}

impl ResourceId {
    pub fn new(kind: Kind, key: impl Into<String>) -> Self {
        Self { kind, key: key.into() }
    }
}

impl fmt::Display for ResourceId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.kind.as_str(), self.key)
    }
}

impl FromStr for ResourceId {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        text.split_once(':')
            .and_then(|(kind, key)| Some(Self::new(kind.parse().ok()?, key)))
            .ok_or_else(|| format!("{text:?} is not a resource such as file:/etc/motd"))
    }
}

impl From<ResourceId> for String {
    fn from(id: ResourceId) -> Self {
        id.to_string()
    }
}

impl TryFrom<String> for ResourceId {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

/// A [`ResourceId`] as users write it: an object with exactly one key.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "BTreeMap<Kind, String>", try_from = "BTreeMap<Kind, String>")]
pub struct Reference(pub ResourceId);

impl From<Reference> for BTreeMap<Kind, String> {
    fn from(Reference(id): Reference) -> Self {
        Self::from([(id.kind, id.key)])
    }
}

impl TryFrom<BTreeMap<Kind, String>> for Reference {
    type Error = &'static str;

    fn try_from(mut keys: BTreeMap<Kind, String>) -> Result<Self, Self::Error> {
        match keys.pop_first() {
            Some((kind, key)) if keys.is_empty() => Ok(Self(ResourceId { kind, key })),
            _ => Err(
                "a reference has exactly one key, as in {package: haproxy}; give each its own list item",
            ),
        }
    }
}

impl JsonSchema for Reference {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        "Reference".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        let property = |kind: Kind| {
            let description = format!(
                "The `{}` of an entry in `{}`, as written.",
                kind.key_field(),
                kind.list_field()
            );
            (kind.as_str(), json_schema!({"type": "string", "description": description}))
        };
        json_schema!({
            "type": "object",
            "description": "Another resource of this config. Exactly one key.",
            "minProperties": 1,
            "maxProperties": 1,
            "properties": BTreeMap::from_iter(Kind::ALL.iter().copied().map(property)),
        })
    }
}
