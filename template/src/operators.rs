//! The functions that a [rewritten](crate::rewrite) template calls in place of Jinja's operators.

use minijinja::{
    Environment, Error, State, Value, context,
    value::{Rest, ValueKind},
};

use crate::{
    compare::{self, Release},
    error::invalid,
    text,
};

pub const ADD: &str = "__add";
pub const ALTERNATIVE: &str = "__alternative";
pub const COMPARE: &str = "__compare";
pub const CONDITION: &str = "__condition";
pub const FACTOR: &str = "__factor";
pub const ITEMS: &str = "__items";
pub const LONE_LITERAL: &str = "__lone_literal";
pub const PRINTED: &str = "__printed";
pub const PRINTED_ITEMS: &str = "__printed_items";
pub const RELEASE: &str = "__release";

pub fn add_to(environment: &mut Environment<'_>) {
    environment.add_function(ADD, add);
    environment.add_function(ALTERNATIVE, alternative);
    environment.add_function(COMPARE, chain);
    environment.add_function(CONDITION, condition);
    environment.add_function(FACTOR, factor);
    environment.add_function(ITEMS, items);
    environment.add_function(LONE_LITERAL, lone_literal);
    environment.add_function(PRINTED, printed);
    environment.add_function(PRINTED_ITEMS, |all: Value| match all.try_iter() {
        Ok(items) if all.kind() == ValueKind::Seq => items.map(printed).collect(),
        _ => all,
    });
    environment.add_function(RELEASE, |fact: Value| Value::from_object(Release(fact)));
}

/// Evaluates a chain such as `1 < x <= 9`. The arguments alternate between operands and operators.
fn chain(state: &State, all: Rest<Value>) -> Result<bool, Error> {
    for link in all.windows(3).step_by(2) {
        if !compare::holds(state, &link[0], link[1].as_str().unwrap_or_default(), &link[2])? {
            return Ok(false);
        }
    }
    Ok(true)
}

pub fn printed(value: Value) -> Value {
    match value.kind() {
        ValueKind::Bool => value.is_true().to_string().into(),
        ValueKind::None => "".into(),
        _ => value,
    }
}

pub fn condition(value: Value) -> Result<Value, Error> {
    let is_false = value.as_str().is_some_and(|it| it.trim().eq_ignore_ascii_case("false"));
    if is_false { Ok(Value::from(false)) } else { alternative(value) }
}

/// Refuses text such as "no" or "0" as a condition. The author may mean "is it on" or "is it set".
fn alternative(value: Value) -> Result<Value, Error> {
    if value.as_str().and_then(text::flag) == Some(false) {
        return Err(invalid(format!(
            "the text {value:?} is set, but spells false; write `x | bool` for a flag, or `x != \"\"` to ask whether it is set"
        )));
    }
    Ok(value)
}

fn lone_literal(value: Value) -> Result<Value, Error> {
    Err(invalid(format!(
        "{value:?} beside `or` is compared with nothing, so it always holds; write `x in [\"a\", \"b\"]`"
    )))
}

fn is_numeric_text(value: &Value) -> bool {
    value.as_str().and_then(text::number).is_some()
}

fn factor(value: Value) -> Result<Value, Error> {
    if is_numeric_text(&value) {
        return Err(invalid(format!(
            "{value:?} is text, which * would repeat; write `x | int` to multiply it"
        )));
    }
    Ok(value)
}

fn add(state: &State, terms: Rest<Value>) -> Result<Value, Error> {
    terms.iter().try_for_each(compare::require_defined)?;
    if terms.iter().all(is_numeric_text) {
        return Err(invalid(
            "these numbers are text, which + would join; write `x | int` to add them, or ~ to join them",
        ));
    }
    let plus = state.env().compile_expression("left + right")?;
    let mut terms = terms.0.into_iter();
    let first = terms.next().unwrap_or_default();
    terms.try_fold(first, |left, right| {
        // A new error has no position, so the engine gives it the position of this call.
        plus.eval(context! { left, right })
            .map_err(|error| Error::new(error.kind(), error.detail().unwrap_or("+").to_owned()))
    })
}

pub fn items(value: Value) -> Result<Value, Error> {
    if value.as_str().is_some_and(|it| it.chars().nth(1).is_some()) {
        return Err(invalid(
            "this is text, whose items are single letters; write `x | split(\",\")` or `x | lines` for a list, or `x | list` for its letters",
        ));
    }
    Ok(value)
}
