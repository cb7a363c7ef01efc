//! Carries lists and maps into and out of templates.

use minijinja::{
    Error, ErrorKind, State, Value,
    value::{Serde, ValueKind},
};
use serde::Serialize;
use serde_json::Value as Json;

pub const MAX_DEPTH: usize = 64;
/// A few steps can make a list that holds another list twice, and so on.
const MAX_VALUES: usize = 1_000_000;

/// A value that is converted once, and that any number of templates then read without copying it.
#[derive(Clone, Serialize)]
#[serde(transparent)]
pub struct Shared(Value);

impl Shared {
    pub fn new(value: &impl Serialize) -> Self {
        Self(Value::from(Serde(value)))
    }
}

/// Charges the template for a text, at the engine's own rate.
pub fn charged(state: &State, text: String) -> Result<String, Error> {
    state.consume_fuel(1 + text.len() as u64 / 64).map(|()| text)
}

pub fn to_json(value: &Value) -> Result<Json, Error> {
    expect_defined(value, 0, &mut 0)?;
    serde_json::to_value(value)
        .map_err(|it| Error::new(ErrorKind::InvalidOperation, it.to_string()))
}

/// A failed lookup would otherwise become `null`, and pass for data.
fn expect_defined(value: &Value, depth: usize, count: &mut usize) -> Result<(), Error> {
    *count += 1 + value.as_str().map_or(0, |it| it.len() / 64);
    if *count > MAX_VALUES {
        let message = format!("the value has over {MAX_VALUES} parts");
        return Err(Error::new(ErrorKind::InvalidOperation, message));
    }
    if depth > MAX_DEPTH {
        return Err(Error::new(
            ErrorKind::InvalidOperation,
            "the value is nested over 64 levels deep",
        ));
    }
    match value.kind() {
        ValueKind::Undefined => Err(ErrorKind::UndefinedError.into()),
        ValueKind::Map => value
            .try_iter()?
            .try_for_each(|key| expect_defined(&value.get_item(&key)?, depth + 1, count)),
        ValueKind::Seq | ValueKind::Iterable => {
            value.try_iter()?.try_for_each(|item| expect_defined(&item, depth + 1, count))
        }
        _ => Ok(()),
    }
}
