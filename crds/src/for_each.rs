//! The syntax of `forEach`, which is `EXPRESSION` or `NAME in EXPRESSION`.

use hostconfig_text::head;
use serde_json::{Value, json};

use crate::check::names;

/// The limit on the elements of one `forEach`.
pub const MAX_ITEMS: usize = 1000;
/// The limit on the resources and assertions that one config has on a node, with its loops unrolled.
pub const MAX_UNROLLED: usize = 15_000;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ForEach<'a> {
    /// The name under which templates read each element.
    pub name: &'a str,
    pub expression: &'a str,
}

impl<'a> ForEach<'a> {
    /// `a in b` is no list when it is read as an expression, so the two forms can't be confused.
    pub fn parse(text: &'a str) -> Self {
        match text.trim_start().split_once(" in ") {
            Some((name, expression)) if names::identifier(name).is_ok() => {
                Self { name, expression }
            }
            _ => Self { name: "item", expression: text },
        }
    }
}

/// Returns the elements of the value that `expression` has given, or the reason why a loop can't go over it.
pub fn elements(expression: &str, value: Value) -> Result<Vec<Value>, String> {
    let refuse = |found: &str| Err(format!("`{}` is {found}", head(expression, 80)));
    let items = match value {
        Value::Array(items) => items,
        Value::Object(map) => {
            map.into_iter().map(|(key, value)| json!({"key": key, "value": value})).collect()
        }
        Value::String(_) => {
            return refuse("text; write the var as a list, or add `| split` or `| from_yaml`");
        }
        Value::Null => return refuse("nothing; give it a list or a map"),
        Value::Bool(_) => return refuse("true or false; give it a list or a map"),
        Value::Number(_) => return refuse("a number; give it a list, such as `range(3)`"),
    };
    match items.len() {
        ..=MAX_ITEMS => Ok(items),
        count => Err(format!("has {count} elements, and the limit is {MAX_ITEMS}; split the list")),
    }
}
