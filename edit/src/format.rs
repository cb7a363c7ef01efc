//! The formats that can be merged. The type has no doc comment, because that would appear in the CRD.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
pub enum MergeFormat {
    Toml,
    Yaml,
    Json,
    Ini,
    #[serde(rename = "Env")]
    Env,
    #[serde(rename = "KeyValue")]
    KeyValue,
}
