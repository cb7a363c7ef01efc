//! Finds a list or a map that a template prints whole, which makes no sense in a name or a path.

use minijinja::{
    Error, State, Value,
    value::{Rest, ValueKind, ValueOrKwargs},
};
use serde::Serialize;

use crate::{builtins, error::invalid, operators, templates::Templates};

pub const PRINTS_COLLECTION: &str =
    "prints a whole list or map; pick an attribute, as in `item.name`, or use `join`";

impl Templates {
    /// Returns true if the template prints a list or a map, by itself or through `~` or `join`.
    pub fn prints_collection(&self, source: &str, context: &impl Serialize) -> bool {
        let mut environment = self.environment.clone();
        environment.set_formatter(|output, state, value| {
            require_scalar(value)?;
            minijinja::escape_formatter(output, state, value)
        });
        environment.add_function(operators::PRINTED, |value: Value| {
            require_scalar(&value).map(|()| operators::printed(value))
        });
        environment.add_filter("join", join);
        let rendered = Self { environment }.render(source, context);
        rendered.is_err_and(|it| it.detail.as_deref() == Some(PRINTS_COLLECTION))
    }
}

fn join(state: &mut State, all: Value, rest: Rest<ValueOrKwargs>) -> Result<Value, Error> {
    // A further argument, or one with a name, picks an attribute.
    if rest.len() < 2 && !rest.iter().any(|it| it.is_kwargs()) {
        all.try_iter()?.try_for_each(|it| require_scalar(&it))?;
    }
    builtins::join(state, all, rest)
}

fn require_scalar(value: &Value) -> Result<(), Error> {
    match value.kind() {
        ValueKind::Seq | ValueKind::Iterable | ValueKind::Map => Err(invalid(PRINTS_COLLECTION)),
        _ => Ok(()),
    }
}
