//! Carries lists and maps into and out of templates.

use minijinja::{
    Error, ErrorKind, Value,
    value::{Serde, ValueKind},
};
use serde::Serialize;
use serde_json::Value as Json;

const MAX_DEPTH: usize = 64;

/// A value that is converted once, and that any number of templates then read without copying it.
#[derive(Clone, Serialize)]
#[serde(transparent)]
pub struct Shared(Value);

impl Shared {
    pub fn new(value: &impl Serialize) -> Self {
        Self(Value::from(Serde(value)))
    }
}

pub fn to_json(value: &Value) -> Result<Json, Error> {
    expect_defined(value, 0)?;
    serde_json::to_value(value)
        .map_err(|it| Error::new(ErrorKind::InvalidOperation, it.to_string()))
}

/// A failed lookup would otherwise become `null`, and pass for data.
fn expect_defined(value: &Value, depth: usize) -> Result<(), Error> {
    if depth > MAX_DEPTH {
        return Err(Error::new(
            ErrorKind::InvalidOperation,
            "the value is nested over 64 levels deep",
        ));
    }
    match value.kind() {
        ValueKind::Undefined => Err(ErrorKind::UndefinedError.into()),
        ValueKind::Map => {
            value.try_iter()?.try_for_each(|key| expect_defined(&value.get_item(&key)?, depth + 1))
        }
        ValueKind::Seq | ValueKind::Iterable => {
            value.try_iter()?.try_for_each(|item| expect_defined(&item, depth + 1))
        }
        _ => Ok(()),
    }
}
