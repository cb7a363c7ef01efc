use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::selector::{Selector, allow_empty};
use crate::resources::KeyRef;

/// A template value.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
// CEL can't see a field that has no type, so the controller checks `value`.
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "!(has(self.valueFrom) && has(self.cases))",
    "message": "set exactly one of value, valueFrom and cases",
}]))]
pub struct Var {
    /// The name of the var: letters, digits and `_`, not starting with a digit.
    #[schemars(length(max = 255), regex(pattern = "^[A-Za-z_][A-Za-z0-9_]*$"))]
    pub name: String,
    /// The value: a string, boolean, number, list or map. Each string in it is rendered as a template.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "any_value")]
    pub value: Option<Value>,
    /// The ConfigMap, Secret or field of the Node to take the value from.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub value_from: Option<VarSource>,
    /// Alternative values. The first case whose `when` is true wins. If none is, the var is undefined.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(min = 1, max = 100))]
    pub cases: Vec<Case>,
}

/// Where a var comes from: exactly one source, and optionally a default.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "[has(self.configMapKeyRef), has(self.secretKeyRef), has(self.nodeLabel), has(self.nodeAnnotation), has(self.nodeAddress), has(self.nodes)].exists_one(set, set)",
    "message": "set exactly one of configMapKeyRef, secretKeyRef, nodeLabel, nodeAnnotation, nodeAddress and nodes",
}]))]
pub struct VarSource {
    /// A key of a ConfigMap in the operator's namespace.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub config_map_key_ref: Option<KeyRef>,
    /// A key of a Secret in the operator's namespace. Everything that uses the var is treated as secret.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub secret_key_ref: Option<KeyRef>,
    /// The key of a label on the Node.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node_label: Option<String>,
    /// The key of an annotation on the Node.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node_annotation: Option<String>,
    /// The Node's first address of this type, such as `InternalIP`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node_address: Option<AddressType>,
    /// A selector of Nodes, which may be empty to select them all. The value is a list of `{name, internalIP}`,
    /// sorted by name, of at most 500 nodes. A change to the list rolls out as a new revision.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(transform = allow_empty)]
    pub nodes: Option<Selector>,
    /// The value to use if the source is missing, or if no Node matches. The value is not rendered.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "any_value")]
    pub default: Option<Value>,
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
pub enum AddressType {
    InternalIP,
    ExternalIP,
    InternalDNS,
    ExternalDNS,
    Hostname,
}

/// An alternative value for a var.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Case {
    /// A template expression. If it is left out, the case always matches.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub when: Option<String>,
    /// The value: a string, boolean, number, list or map. Each string in it is rendered as a template.
    #[schemars(schema_with = "any_value")]
    pub value: Value,
}

/// A YAML map of vars, in a ConfigMap or Secret.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "has(self.configMapKeyRef) != has(self.secretKeyRef)",
    "message": "set exactly one of configMapKeyRef and secretKeyRef",
}]))]
pub struct VarsSource {
    /// A key of a ConfigMap in the operator's namespace.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub config_map_key_ref: Option<KeyRef>,
    /// A key of a Secret in the operator's namespace. Everything that uses one of its vars is treated as secret.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub secret_key_ref: Option<KeyRef>,
}

/// An element of a var that has `valueFrom.nodes`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ListedNode {
    pub name: String,
    #[serde(rename = "internalIP")]
    pub internal_ip: String,
}

impl Var {
    /// Whether the var needs an agent that knows values other than text.
    pub(crate) fn is_typed(&self) -> bool {
        let from = self.value_from.as_ref();
        let cases = self.cases.iter().map(|case| &case.value);
        let mut values =
            self.value.iter().chain(cases).chain(from.and_then(|it| it.default.as_ref()));
        values.any(|it| !it.is_string()) || from.is_some_and(|it| it.nodes.is_some())
    }
}

fn any_value(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"x-kubernetes-preserve-unknown-fields": true})
}

/// Returns each string in a value, with its path below `field`, such as `value[0].name`.
pub fn strings_in<'a>(field: &str, value: &'a Value) -> Vec<(String, &'a str)> {
    let below = |(field, value): (String, &'a Value)| strings_in(&field, value);
    match value {
        Value::String(text) => vec![(field.to_owned(), text)],
        Value::Array(items) => items
            .iter()
            .enumerate()
            .map(|(at, it)| (format!("{field}[{at}]"), it))
            .flat_map(below)
            .collect(),
        Value::Object(map) => {
            map.iter().map(|(key, it)| (format!("{field}.{key}"), it)).flat_map(below).collect()
        }
        _ => Vec::new(),
    }
}
