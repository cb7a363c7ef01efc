//! Replacements for Jinja's filters and tests, which understand flags, numbers and versions in text.

use std::net::IpAddr;

use minijinja::{
    Environment, Error, State, Value, filters, tests,
    value::{Kwargs, Rest, ValueOrKwargs},
};

use crate::{attributes::add_strict, compare, error::invalid, operators, text};

const COMPARISONS: [(&str, &[&str]); 7] = [
    ("==", &["eq", "equalto"]),
    ("!=", &["ne"]),
    ("<", &["lt", "lessthan"]),
    ("<=", &["le"]),
    (">", &["gt", "greaterthan"]),
    (">=", &["ge"]),
    ("in", &[]),
];

pub fn add_to(environment: &mut Environment<'_>) {
    environment.add_filter("bool", flag);
    environment.add_filter("quote", |text: String| format!("'{}'", text.replace('\'', r"'\''")));
    add_strict(environment, "join", Some(2), Value::from_function(join));
    add_strict(environment, "min", None, Value::from_function(min));
    add_strict(environment, "max", None, Value::from_function(max));
    add_strict(environment, "sort", None, Value::from_function(sort));

    for (operator, names) in COMPARISONS {
        for name in names.iter().chain([&operator]) {
            environment.add_test(*name, move |state: &State, left: &Value, right: &Value| {
                compare::holds(state, left, operator, right)
            });
        }
    }
    for (name, wanted) in [("true", true), ("false", false)] {
        environment.add_test(name, move |value: &Value| match value.as_str() {
            Some(text) => text::flag(text) == Some(wanted),
            None => tests::is_boolean(value) && value.is_true() == wanted,
        });
    }
    environment.add_test("even", |value: &Value| number(value).map(tests::is_even));
    environment.add_test("odd", |value: &Value| number(value).map(tests::is_odd));
    environment.add_test("divisibleby", is_divisible);
    environment.add_test("version", is_version);
}

fn flag(state: &State, value: &Value) -> Result<bool, Error> {
    let Some(text) = value.as_str().filter(|it| !it.trim().is_empty()) else {
        return Ok(value.as_str().is_none() && filters::bool(state, value)?);
    };
    text::flag(text).ok_or_else(|| {
        let text = hostconfig_text::head(text, 60);
        invalid(format!("`bool` can't read {text:?}; use true, false, yes, no, on, off, 1 or 0"))
    })
}

pub fn join(state: &mut State, all: Value, rest: Rest<ValueOrKwargs>) -> Result<Value, Error> {
    let arguments = [vec![operators::items(all)?], rest.into_values()].concat();
    Value::from_function(filters::join).call(state, &arguments)
}

fn min(state: &State, all: Value, options: Kwargs) -> Result<Value, Error> {
    let Some(all) = sorted(&all, &options)? else { return filters::min(state, all, options) };
    Ok(all.first().cloned().unwrap_or_default())
}

fn max(state: &State, all: Value, options: Kwargs) -> Result<Value, Error> {
    let Some(all) = sorted(&all, &options)? else { return filters::max(state, all, options) };
    Ok(all.last().cloned().unwrap_or_default())
}

fn sort(state: &State, all: Value, options: Kwargs) -> Result<Value, Error> {
    let Some(mut all) = sorted(&all, &options)? else { return filters::sort(state, all, options) };
    if options.get::<Option<bool>>("reverse")? == Some(true) {
        all.reverse();
    }
    Ok(Value::from(all))
}

/// Sorts items that are all numbers or versions, with at least one given as text. Returns `None` for other
/// items, or for options other than `reverse`. Jinja's own filter handles those.
fn sorted(all: &Value, options: &Kwargs) -> Result<Option<Vec<Value>>, Error> {
    let is_ordered = |it: &Value| {
        let is_version = |text: &str| text::is_version(text) && text.parse::<IpAddr>().is_err();
        compare::number(it).is_some() || it.as_str().is_some_and(is_version)
    };
    let Ok(items) = all.try_iter() else { return Ok(None) };
    let items: Option<Vec<Value>> = items.map(|it| is_ordered(&it).then_some(it)).collect();
    let Some(mut items) = items else { return Ok(None) };
    if items.iter().all(Value::is_number) || options.args().any(|name| name != "reverse") {
        return Ok(None);
    }
    if items.iter().all(|it| compare::number(it).is_some()) {
        items.sort_by_cached_key(compare::number);
    } else {
        items.sort_by(|one, other| text::order_of_versions(&one.to_string(), &other.to_string()));
    }
    // Fail if two neighbours have one order as numbers and another as versions.
    items.windows(2).try_for_each(|pair| compare::order(&pair[0], &pair[1]).map(drop))?;
    Ok(Some(items))
}

fn number(value: &Value) -> Result<Value, Error> {
    compare::require_defined(value)?;
    compare::number(value).ok_or_else(|| invalid("this test takes a number"))
}

fn is_divisible(value: &Value, divisor: &Value) -> Result<bool, Error> {
    let divisor = number(divisor)?;
    if !divisor.is_true() {
        return Err(invalid("`divisibleby` can't divide by 0"));
    }
    Ok(tests::is_divisibleby(&number(value)?, &divisor))
}

/// Compares versions with Ansible's syntax: `x is version("1.9", ">=")`.
fn is_version(value: &Value, other: &Value, operator: Option<&str>) -> Result<bool, Error> {
    let version = |it: &Value| {
        compare::require_defined(it)?;
        let text = it.to_string();
        if (it.as_str().is_some() || it.is_integer()) && text::is_version(&text) {
            return Ok(text);
        }
        let text = hostconfig_text::head(&text, 60);
        Err(invalid(format!(
            "`version` can't read {text:?}; write one such as \"1.10\", in quotes"
        )))
    };
    let order = text::order_of_versions(&version(value)?, &version(other)?);
    compare::satisfies(order, operator.unwrap_or("=="))
}
