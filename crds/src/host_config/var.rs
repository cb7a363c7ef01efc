use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::resources::KeyRef;

/// A template value.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "[has(self.value), has(self.valueFrom), has(self.cases)].exists_one(set, set)",
    "message": "set exactly one of value, valueFrom and cases",
}]))]
pub struct Var {
    /// The name of the var: letters, digits and `_`, not starting with a digit.
    #[schemars(length(max = 255), regex(pattern = "^[A-Za-z_][A-Za-z0-9_]*$"))]
    pub name: String,
    /// The value. Rendered as a template.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub value: Option<String>,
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
    "rule": "[has(self.configMapKeyRef), has(self.secretKeyRef), has(self.nodeLabel), has(self.nodeAnnotation), has(self.nodeAddress)].exists_one(set, set)",
    "message": "set exactly one of configMapKeyRef, secretKeyRef, nodeLabel, nodeAnnotation and nodeAddress",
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
    /// The value to use if the source is missing.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub default: Option<String>,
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
    /// The value. Rendered as a template.
    pub value: String,
}
