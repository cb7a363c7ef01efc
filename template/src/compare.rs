//! Compares text by the flag, number or version that it holds. An ambiguous comparison is an error.

use std::cmp::Ordering;

use minijinja::{
    Error, ErrorKind, State, Value,
    value::{Object, ValueKind},
};

use crate::{error::invalid, text};

/// Wraps the version of the OS or the kernel during a comparison, so that it is compared as a version.
#[derive(Debug)]
pub struct Release(pub Value);

impl Object for Release {}

fn release(value: &Value) -> Option<&Value> {
    value.downcast_object_ref::<Release>().map(|it| &it.0)
}

fn plain(value: &Value) -> &Value {
    release(value).unwrap_or(value)
}

pub fn require_defined(value: &Value) -> Result<(), Error> {
    if value.is_undefined() { Err(ErrorKind::UndefinedError.into()) } else { Ok(()) }
}

pub fn holds(state: &State, left: &Value, operator: &str, right: &Value) -> Result<bool, Error> {
    require_defined(plain(left))?;
    require_defined(plain(right))?;
    match operator {
        "==" => Ok(is_equal(left, right)),
        "!=" => Ok(!is_equal(left, right)),
        "in" => contains(state, plain(right), left),
        "not in" => contains(state, plain(right), left).map(|it| !it),
        _ => satisfies(order(left, right)?, operator),
    }
}

pub fn satisfies(order: Ordering, operator: &str) -> Result<bool, Error> {
    Ok(match operator {
        "==" | "=" | "eq" => order.is_eq(),
        "!=" | "ne" => order.is_ne(),
        "<" | "lt" => order.is_lt(),
        "<=" | "le" => order.is_le(),
        ">" | "gt" => order.is_gt(),
        ">=" | "ge" => order.is_ge(),
        _ => return Err(invalid(format!("{operator:?} is no operator; write one such as \">=\""))),
    })
}

/// Returns the value as a number, if it is a number or text that holds one.
pub fn number(value: &Value) -> Option<Value> {
    if value.is_number() { Some(value.clone()) } else { text::number(value.as_str()?) }
}

fn is_equal(left: &Value, right: &Value) -> bool {
    if let Some(order) = order_of_release(left, right) {
        return order.is_eq();
    }
    let (left, right) = (plain(left), plain(right));
    let spells = |text: &Value, other: &Value| match (text.as_str(), other.kind()) {
        (Some(text), ValueKind::Number) => text::number(text).as_ref() == Some(other),
        (Some(text), ValueKind::Bool) => text::flag(text) == Some(other.is_true()),
        // A var that is rendered from a boolean is "True" or "False".
        (Some("True"), _) => other.as_str() == Some("true"),
        (Some("False"), _) => other.as_str() == Some("false"),
        // A value from a file, as in a ConfigMap, often ends with a line break.
        (Some(text), ValueKind::String) => {
            text.len() > 1 && text.strip_suffix('\n') == other.as_str()
        }
        _ => false,
    };
    left == right || spells(left, right) || spells(right, left)
}

fn contains(state: &State, all: &Value, item: &Value) -> Result<bool, Error> {
    if matches!(all.kind(), ValueKind::Seq | ValueKind::Iterable | ValueKind::Map) {
        if all.kind() == ValueKind::Map && minijinja::tests::is_in(state, plain(item), all)? {
            return Ok(true);
        }
        // Text must equal a key of the map exactly, unless it is a release or a number.
        let is_exact = all.kind() == ValueKind::Map && item.as_str().is_some();
        if is_exact && number(item).is_none() {
            return Ok(false);
        }
        for candidate in all.try_iter()? {
            state.consume_fuel(1)?;
            if is_equal(item, &candidate) {
                return Ok(true);
            }
        }
        return Ok(false);
    }
    let Some(whole) = all.as_str() else {
        return Err(invalid(format!("`in` can't search {}", all.kind())));
    };
    let (is_found, part) =
        (minijinja::tests::is_in(state, plain(item), all)?, plain(item).to_string());
    let is_digit = |it: char| it.is_ascii_digit();
    let splits_number = |(at, _)| {
        (part.starts_with(is_digit) && whole[..at].ends_with(is_digit))
            || (part.ends_with(is_digit) && whole[at + part.len()..].starts_with(is_digit))
    };
    if is_found && whole.match_indices(&part).all(splits_number) {
        return Err(invalid(format!(
            "`in` finds {part:?} only inside a longer number; to search a list, write `x in (y | split(\",\"))`"
        )));
    }
    Ok(is_found)
}

/// Compares a release on only as many parts as the other side has, so that 9.4 equals "9".
fn order_of_release(left: &Value, right: &Value) -> Option<Ordering> {
    let (is_left, is_right) = (release(left).is_some(), release(right).is_some());
    if !is_left && !is_right {
        return None;
    }
    let (left, right) = (plain(left).to_string(), plain(right).to_string());
    if !text::is_version(&left) || !text::is_version(&right) {
        return None;
    }
    let (mut left, mut right) = (text::parts(&left), text::parts(&right));
    if !is_right {
        left.truncate(right.len());
    } else if !is_left {
        right.truncate(left.len());
    }
    Some(text::order_of_parts(&left, &right))
}

pub fn order(left: &Value, right: &Value) -> Result<Ordering, Error> {
    let refuse = |advice: &str| {
        let shown = |it: &Value| hostconfig_text::head(&format!("{:?}", plain(it)), 60);
        invalid(format!("{} and {} {advice}", shown(left), shown(right)))
    };
    if release(left).or(release(right)).is_some() {
        let advice = "are not both versions, so they have no order; use == or `in`";
        return order_of_release(left, right).ok_or_else(|| refuse(advice));
    }
    let is_list = |it: &Value| matches!(it.kind(), ValueKind::Seq | ValueKind::Iterable);
    let is_scalar = |it: &Value| it.is_number() || it.as_str().is_some();
    let is_numeric = |it: &Value| it.is_number() || it.kind() == ValueKind::Bool;
    if is_numeric(left) && is_numeric(right) {
        Ok(left.cmp(right))
    } else if is_scalar(left) && is_scalar(right) {
        order_of_scalars(left, right).map_err(refuse)
    } else if is_list(left) && is_list(right) {
        let (left, right) = (Vec::from_iter(left.try_iter()?), Vec::from_iter(right.try_iter()?));
        let mut orders = left.iter().zip(&right).map(|(left, right)| order(left, right));
        orders
            .find(|it| !matches!(it, Ok(Ordering::Equal)))
            .unwrap_or(Ok(left.len().cmp(&right.len())))
    } else {
        Err(refuse("have no order; compare two numbers, versions or texts"))
    }
}

/// Orders two scalars, of which at least one is text.
fn order_of_scalars(left: &Value, right: &Value) -> Result<Ordering, &'static str> {
    let (one, other) = (left.to_string(), right.to_string());
    let as_versions = text::order_of_versions(&one, &other);
    let is_version = [text::is_version(&one), text::is_version(&other)];
    if let (Some(left), Some(right)) = (number(left), number(right)) {
        if is_version == [true; 2] && left.cmp(&right) != as_versions {
            return Err(
                "have one order as numbers and another as versions; write `x | float >= 1.5`, or `x is version(\"1.5\", \">=\")`",
            );
        }
        return Ok(left.cmp(&right));
    }
    match (text::quantity(&one), text::quantity(&other)) {
        (Some((left, unit)), Some((right, same))) if unit == same => return Ok(left.cmp(&right)),
        (None, None) => {}
        _ => return Err("are not in the same unit; compare plain numbers"),
    }
    let is_float = |it: &Value| it.is_number() && !it.is_integer();
    let has_digit = |it: &str| it.contains(|letter: char| letter.is_ascii_digit());
    match is_version {
        [true, true] if is_float(left) || is_float(right) => {
            Err("are a version and a decimal number; put the number in quotes")
        }
        [true, true] => Ok(as_versions),
        [false, false] if !left.is_number() && !right.is_number() => {
            let counts = has_digit(&one) && has_digit(&other);
            Ok(if counts { as_versions.then(one.cmp(&other)) } else { one.cmp(&other) })
        }
        _ => Err("have no order, as only one is a number or a version; check the other value"),
    }
}
