//! Values that a merge can't compare by equality alone.

use serde_json::{Map, Value};

use crate::{format::MergeFormat, yaml};

pub fn depends_on_quotes(format: MergeFormat, value: &Value) -> bool {
    format == MergeFormat::Yaml && value.as_str().is_some_and(yaml::depends_on_quotes)
}

pub fn is_empty_table(value: &Value) -> bool {
    value.as_object().is_some_and(Map::is_empty)
}
