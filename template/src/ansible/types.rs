//! Checks the types of the values that filters are given.

use minijinja::{Error, Value, value::ValueKind};

use crate::{compare::require_defined, error::invalid};

/// Names the type of a value in the words of the manual.
fn type_of(value: &Value) -> &'static str {
    match value.kind() {
        ValueKind::String => "text",
        ValueKind::Number => "a number",
        ValueKind::Bool => "true or false",
        ValueKind::Map => "a map",
        ValueKind::Seq | ValueKind::Iterable => "a list",
        _ => "nothing",
    }
}

/// Returns the error for a value of the wrong type, or for an undefined value.
pub fn wrong_type(name: &str, wanted: &str, value: &Value) -> Error {
    let message = || invalid(format!("`{name}` takes {wanted}, but got {}", type_of(value)));
    require_defined(value).err().unwrap_or_else(message)
}

/// Returns a scalar as text. `name` is the filter that needs it.
pub fn text_for(name: &str, value: &Value) -> Result<String, Error> {
    match value.kind() {
        ValueKind::String | ValueKind::Number => Ok(value.to_string()),
        ValueKind::Bool => Ok(value.is_true().to_string()),
        _ => Err(wrong_type(name, "text", value)),
    }
}
