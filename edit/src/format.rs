//! The formats that can be merged. The type is part of the API, so a doc comment on it would be too.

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
}
