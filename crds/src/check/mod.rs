//! Helpers for validation. The rules themselves are beside each resource kind, and in `validate`.

mod issue;
pub mod names;

use std::{
    collections::{BTreeSet, HashMap},
    fmt,
};

use hostconfig_template::{Templates, has_markup};

pub use self::issue::Issue;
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

/// Collects the issues of one config.
#[derive(Default)]
pub struct Checker {
    pub issues: Vec<Issue>,
    templates: Templates,
    pub template_fields: Vec<TemplateField>,
    /// The names of the vars that use a Secret, among the vars that have been checked so far.
    pub secret_vars: BTreeSet<String>,
}

impl Checker {
    pub fn refuse(&mut self, field: impl fmt::Display, message: impl Into<String>) {
        self.issues.push(Issue::new(field.to_string(), message));
    }

    pub fn require(&mut self, holds: bool, field: impl fmt::Display, message: &str) {
        if !holds {
            self.refuse(field, message);
        }
    }

    pub fn record(&mut self, field: impl fmt::Display, result: Result<(), String>) {
        if let Err(message) = result {
            self.refuse(field, message);
        }
    }

    pub fn optional(&mut self, field: impl fmt::Display, value: &Option<String>, form: ValueCheck) {
        self.record(field, value.as_deref().map_or(Ok(()), form));
    }

    pub fn at_most(&mut self, field: impl fmt::Display, length: usize, limit: usize) {
        if length > limit {
            self.refuse(
                field,
                format!("has {length} items, and the limit is {limit}; split the config"),
            );
        }
    }

    pub fn positive(&mut self, field: impl fmt::Display, duration: Option<Duration>) {
        self.require(
            duration.is_none_or(|duration| !duration.0.is_zero()),
            field,
            "must be at least 1s",
        );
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
            self.require(!value.is_empty(), format_args!("{list}[{index}].{key}"), "is empty");
            if let Some(first) = seen.insert(value, index) {
                self.refuse(
                    format!("{list}[{index}].{key}"),
                    format!("{value:?} duplicates {list}[{first}]; merge the two"),
                );
            }
        }
    }

    /// Checks a template's syntax, and returns true if the template uses a Secret.
    pub fn template(&mut self, field: impl fmt::Display, source: &str) -> bool {
        self.inspect(field, source, false, true)
    }

    pub fn condition(&mut self, field: impl fmt::Display, when: Option<&str>) {
        match when {
            Some(when) if when.trim_start().starts_with("{{") => {
                self.refuse(field, "is an expression; leave out the {{ }}")
            }
            Some(when) => {
                self.inspect(field, when, true, true);
            }
            None => {}
        }
    }

    /// Checks a field that is always rendered. The result is shown in status, so it must not use a Secret.
    pub fn rendered(&mut self, field: impl fmt::Display, value: Option<&str>, form: ValueCheck) {
        match value {
            Some(value) if has_markup(value) => {
                let secret = self.template(&field, value);
                self.require(
                    !secret,
                    field,
                    "uses a Secret, but shows in status; keep Secrets to content, commands and env",
                );
            }
            Some(value) => self.record(field, form(value)),
            None => {}
        }
    }

    pub fn each_rendered(&mut self, list: &str, values: &[String], limit: usize, form: ValueCheck) {
        self.at_most(list, values.len(), limit);
        for (index, value) in values.iter().enumerate() {
            self.rendered(format_args!("{list}[{index}]"), Some(value), form);
        }
    }

    pub fn command(&mut self, field: impl fmt::Display, text: Option<&str>, template: bool) {
        let Some(text) = text else { return };
        self.record(&field, names::command(text));
        if template {
            self.template(field, text);
        }
    }

    /// Checks the syntax of a template. An error quotes the template only if `quotable` is true.
    pub fn sourced_template(&mut self, field: impl fmt::Display, source: &str, quotable: bool) {
        self.inspect(field, source, false, quotable);
    }

    fn inspect(
        &mut self,
        field: impl fmt::Display,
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
                let (field, source) = (field.to_string(), source.to_owned());
                self.template_fields.push(TemplateField {
                    field,
                    source,
                    is_expression,
                    is_secret: !quotable,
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

pub fn exactly_one(set: &[bool]) -> bool {
    set.iter().filter(|set| **set).count() == 1
}
