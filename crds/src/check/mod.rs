//! Helpers for validation. The rules themselves are beside each resource kind, and in `validate`.

mod issue;
pub mod names;

use std::{
    collections::{BTreeSet, HashMap},
    fmt::Display,
    mem,
};

use hostconfig_template::{Templates, has_markup};

pub use self::issue::{Issue, ensure};
use crate::values::Duration;

/// A check of one value, which returns a message if the value is invalid. See [`names`].
pub type ValueCheck = fn(&str) -> Result<(), String>;

/// A field that holds a template or an expression.
pub struct TemplateField {
    pub field: String,
    pub source: String,
    pub is_expression: bool,
    /// True if the text comes from a Secret, so that no message may quote it.
    pub is_secret: bool,
}

/// Collects the issues of one config. Each `field` is relative to the object that is being checked.
#[derive(Default)]
pub struct Checker {
    pub issues: Vec<Issue>,
    /// The path of the object that is being checked, such as `spec.files[2]`. It is empty at the top level.
    path: String,
    templates: Templates,
    pub template_fields: Vec<TemplateField>,
    /// The names of the vars that use a Secret, among the vars that have been checked so far.
    pub secret_vars: BTreeSet<String>,
}

impl Checker {
    fn path_of(&self, field: impl Display) -> String {
        format!("{}.{field}", self.path).trim_matches('.').to_owned()
    }

    /// Runs `check` on the object in `field`.
    pub fn within(&mut self, field: impl Display, check: impl FnOnce(&mut Self)) {
        let inner = self.path_of(field);
        let outer = mem::replace(&mut self.path, inner);
        check(self);
        self.path = outer;
    }

    /// Runs `check` on each object in a list.
    pub fn each<T>(&mut self, list: &str, items: &[T], mut check: impl FnMut(&mut Self, &T)) {
        for (index, item) in items.iter().enumerate() {
            self.within(format_args!("{list}[{index}]"), |checker| check(checker, item));
        }
    }

    pub fn refuse(&mut self, field: impl Display, message: impl Into<String>) {
        self.issues.push(Issue::new(self.path_of(field), message));
    }

    pub fn require(&mut self, holds: bool, field: impl Display, message: &str) {
        self.record(field, ensure(holds, message));
    }

    /// Checks a rule about the object as a whole.
    pub fn rule(&mut self, holds: bool, message: &str) {
        self.require(holds, "", message);
    }

    /// Checks that exactly one of the object's `fields` is set.
    pub fn exactly_one(&mut self, set: &[bool], fields: &str) {
        let count = set.iter().filter(|set| **set).count();
        self.record("", ensure(count == 1, format_args!("set exactly one of {fields}")));
    }

    pub fn record(&mut self, field: impl Display, result: Result<(), String>) {
        if let Err(message) = result {
            self.refuse(field, message);
        }
    }

    pub fn optional(&mut self, field: impl Display, value: &Option<String>, form: ValueCheck) {
        self.record(field, value.as_deref().map_or(Ok(()), form));
    }

    pub fn at_most(&mut self, field: impl Display, length: usize, limit: usize) {
        let message =
            format_args!("has {length} items, and the limit is {limit}; split the config");
        self.record(field, ensure(length <= limit, message));
    }

    pub fn positive(&mut self, field: impl Display, duration: Option<Duration>) {
        self.require(duration.is_none_or(|it| !it.0.is_zero()), field, "must be at least 1s");
    }

    /// Checks the length of a list, and that the `key` field of each item is set and unique.
    pub fn keyed<'a>(
        &mut self,
        list: &str,
        key: &str,
        keys: impl ExactSizeIterator<Item = &'a String>,
        limit: usize,
    ) {
        self.at_most(list, keys.len(), limit);
        let mut seen = HashMap::new();
        for (index, value) in keys.enumerate() {
            let field = format_args!("{list}[{index}].{key}");
            self.require(!value.is_empty(), field, "is empty");
            if let Some(first) = seen.insert(value, index) {
                let list = self.path_of(list);
                let fix = match value.contains("item") && has_markup(value) {
                    true => {
                        "name one loop's element, as in `forEach: tool in vars.tools` with `{{ tool }}`"
                    }
                    false => "merge the two",
                };
                self.refuse(field, format!("{value:?} duplicates {list}[{first}]; {fix}"));
            }
        }
    }

    /// Checks a template's syntax, and returns true if the template uses a Secret.
    pub fn template(&mut self, field: impl Display, source: &str) -> bool {
        self.inspect(field, source, false, true)
    }

    /// Checks an expression's syntax, and returns true if the expression uses a Secret.
    pub fn condition(&mut self, field: impl Display, when: Option<&str>) -> bool {
        match when {
            Some(when) if when.trim_start().starts_with("{{") => {
                self.refuse(field, "is an expression; leave out the {{ }}");
                false
            }
            Some(when) => self.inspect(field, when, true, true),
            None => false,
        }
    }

    /// Checks a field that is always rendered. The result is shown in status, so it must not use a Secret.
    pub fn rendered(&mut self, field: impl Display, value: Option<&str>, form: ValueCheck) {
        match value {
            Some(value) if has_markup(value) => {
                let secret = self.template(&field, value);
                let message =
                    "uses a Secret, but shows in status; keep Secrets to content, commands and env";
                self.require(!secret, field, message);
            }
            Some(value) => self.record(field, form(value)),
            None => {}
        }
    }

    pub fn each_rendered(&mut self, list: &str, values: &[String], limit: usize, form: ValueCheck) {
        self.at_most(list, values.len(), limit);
        self.each(list, values, |checker, value| checker.rendered("", Some(value), form));
    }

    pub fn each_value(&mut self, list: &str, values: &[String], limit: usize, form: ValueCheck) {
        self.at_most(list, values.len(), limit);
        self.each(list, values, |checker, value| checker.record("", form(value)));
    }

    /// Checks a text that may be a template. Only a template's syntax is checked, because its result is known
    /// only on the node.
    pub fn text<E: ToString>(
        &mut self,
        field: &str,
        text: &str,
        template: bool,
        check: impl Fn(&str) -> Result<(), E>,
    ) {
        if template && has_markup(text) {
            self.template(field, text);
        } else {
            self.record(field, check(text).map_err(|error| error.to_string()));
        }
    }

    pub fn command(&mut self, field: impl Display, text: Option<&str>, template: bool) {
        let Some(text) = text else { return };
        self.record(&field, names::command(text));
        if template {
            self.template(field, text);
        }
    }

    /// Checks the syntax of a template. An error quotes the template only if `quotable` is true.
    pub fn sourced_template(&mut self, field: impl Display, source: &str, quotable: bool) {
        self.inspect(field, source, false, quotable);
    }

    fn inspect(
        &mut self,
        field: impl Display,
        source: &str,
        is_expression: bool,
        quotable: bool,
    ) -> bool {
        let inspected = match is_expression {
            true => self.templates.inspect_expression(source),
            false if has_markup(source) => self.templates.inspect(source),
            false => return false,
        };
        match inspected {
            Ok(used) => {
                let (field, source, is_secret) =
                    (self.path_of(field), source.to_owned(), !quotable);
                self.template_fields.push(TemplateField {
                    field,
                    source,
                    is_expression,
                    is_secret,
                });
                used.touches(&self.secret_vars)
            }
            Err(error) => {
                self.refuse(field, format!("template error at {}", error.describe(quotable)));
                false
            }
        }
    }
}
