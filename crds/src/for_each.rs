//! The syntax of `forEach`, which is `EXPRESSION` or `NAME in EXPRESSION`.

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
