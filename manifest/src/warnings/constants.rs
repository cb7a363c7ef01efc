//! Renders what is the same on every node, and so finds wrong types, missing attributes and repeated keys.

use std::collections::HashMap;

use hostconfig_crds::{
    for_each::{self, ForEach},
    host_config::Var,
    reference::ResourceId,
    revision::{Resolved, Revision},
    validate::{Issue, TemplateField},
};
use hostconfig_template::{Constant, Constants, Known, Shared, Templates, has_markup};
use hostconfig_text::head;
use serde_json::Value;

use super::{facts::FACTS, names};
use crate::{diagnostic::Severity, vars_from};

/// `apply` lints too, so a large config is checked only in part.
const MAX_RUNS: usize = 3000;

/// A resource, an assertion or a check.
struct Entry<'a> {
    place: String,
    /// The name of the entry's list. Keys must differ within a list.
    list: &'a str,
    key: &'a str,
    when: Option<&'a str>,
    for_each: Option<ForEach<'a>>,
    /// The entry's templates, without its `when` and `forEach`.
    fields: Vec<&'a TemplateField>,
}

#[derive(Default)]
struct Finder {
    constants: Constants,
    templates: Templates,
    known: Known,
    runs: usize,
    /// Names the current element of a `forEach`, for messages.
    item_label: String,
    /// Whether only some nodes render the current entry.
    is_conditional: bool,
    /// The place of the entry or element that has each key of each list.
    keys: HashMap<(String, String), String>,
    found: Vec<(Severity, Issue)>,
}

pub fn find(resolved: &Resolved, fields: &[TemplateField]) -> Vec<(Severity, Issue)> {
    if fields.is_empty() {
        return Vec::new();
    }
    let (revision, mut finder) = (&resolved.revision, Finder::default());
    // A map that is not in the files may replace the vars of any map before it.
    let lacking = revision.vars_from.iter().rposition(|it| !names::has_map(resolved, it));
    let vars_from = revision.vars_from[lacking.map_or(0, |at| at + 1)..].to_vec();
    let maps =
        Revision { vars_from, config_maps: revision.config_maps.clone(), ..Revision::default() };
    for (name, var) in vars_from::read(&maps, &resolved.secrets).unwrap_or_default() {
        finder.define(&name, var.secret_key.is_none().then_some(var.value));
    }
    for (index, var) in revision.vars.iter().enumerate() {
        let value = finder.var(&format!("spec.vars[{index}]"), var, revision);
        finder.define(&var.name, value);
    }

    let mut by_entry: HashMap<&str, Vec<&TemplateField>> = HashMap::new();
    for field in fields.iter().filter(|it| !it.is_secret && !it.is_expression) {
        by_entry.entry(names::entry_of(&field.field)).or_default().push(field);
    }
    let resources = revision.resources();
    let of_resources = resources.iter().map(|it| {
        let ResourceId { kind, key } = &it.id;
        (kind.list_field(), it.index, key.as_str(), it.when, it.for_each)
    });
    let of_assertions = revision.assertions.iter().enumerate().map(|(index, it)| {
        ("assertions", index, it.name.as_str(), it.when.as_deref(), it.for_each.as_deref())
    });
    let health_checks = revision.health_checks.iter().enumerate();
    let of_checks = health_checks.map(|(index, it)| ("healthChecks", index, &it.name, &it.when));
    let preconditions = revision.preconditions.iter().enumerate();
    let of_checks = of_checks
        .chain(preconditions.map(|(index, it)| ("preconditions", index, &it.name, &it.when)))
        .map(|(list, index, name, when)| (list, index, name.as_str(), when.as_deref(), None));
    for (list, index, key, when, for_each) in of_resources.chain(of_assertions).chain(of_checks) {
        let place = format!("spec.{list}[{index}]");
        let fields = by_entry.remove(place.as_str()).unwrap_or_default();
        let for_each = for_each.map(ForEach::parse);
        finder.entry(&Entry { place, list, key, when, for_each, fields });
    }
    finder.found
}

impl Finder {
    fn define(&mut self, name: &str, value: Option<Value>) {
        self.known.vars.remove(name);
        self.known.vars.extend(value.map(|it| (name.to_owned(), Shared::new(&it))));
    }

    /// Reports only the first mistake in a field, since the other elements tend to repeat it.
    fn report(&mut self, field: &str, message: &str) {
        if self.found.iter().all(|(_, it)| it.field != field) {
            let severity = if self.is_conditional { Severity::Warning } else { Severity::Error };
            self.found.push((severity, Issue::new(field, format!("{message}{}", self.item_label))));
        }
    }

    fn run<T>(
        &mut self,
        field: &str,
        run: impl FnOnce(&Constants, &Known) -> Constant<T>,
    ) -> Option<T> {
        self.runs += 1;
        if self.runs > MAX_RUNS {
            return None;
        }
        let result = run(&self.constants, &self.known);
        result.map_err(|error| self.report(field, &error.describe(true))).ok().flatten()
    }

    fn holds(&mut self, place: &str, when: Option<&str>) -> Option<bool> {
        let Some(when) = when else { return Some(true) };
        self.run(&format!("{place}.when"), |constants, known| constants.holds(when, known))
    }

    fn render(&mut self, field: &str, text: &str) -> Option<String> {
        if !has_markup(text) {
            return Some(text.to_owned());
        }
        self.run(field, |constants, known| constants.render(text, known))
    }

    fn var(&mut self, place: &str, var: &Var, revision: &Revision) -> Option<Value> {
        if let Some(value) = &var.value {
            return self.value(&format!("{place}.value"), value);
        }
        if let Some(from) = &var.value_from {
            let blob = revision.config_maps.get(&from.config_map_key_ref.as_ref()?.source_key())?;
            return str::from_utf8(blob.bytes()).ok().map(Value::from);
        }
        for (index, case) in var.cases.iter().enumerate() {
            let place = format!("{place}.cases[{index}]");
            if self.holds(&place, case.when.as_deref())? {
                return self.value(&format!("{place}.value"), &case.value);
            }
        }
        None
    }

    fn value(&mut self, field: &str, value: &Value) -> Option<Value> {
        match value {
            Value::String(text) => {
                let rendered = self.render(field, text)?;
                let Some(expression) = hostconfig_template::lone_expression(text) else {
                    return Some(rendered.into());
                };
                let typed = self.constants.evaluate(expression, &self.known).ok().flatten();
                Some(typed.filter(|it| it.is_array() || it.is_object()).unwrap_or(rendered.into()))
            }
            Value::Array(items) => {
                let items = items.iter().enumerate();
                items.map(|(at, it)| self.value(&format!("{field}[{at}]"), it)).collect()
            }
            Value::Object(map) => {
                let entry = |(key, it): (&String, _)| {
                    Some((key.clone(), self.value(&format!("{field}.{key}"), it)?))
                };
                map.iter().map(entry).collect::<Option<_>>().map(Value::Object)
            }
            other => Some(other.clone()),
        }
    }

    /// Evaluates the entry's `when`, and returns true if the rest of the entry is to be checked.
    fn is_reached(&mut self, entry: &Entry<'_>) -> bool {
        self.holds(&entry.place, entry.when).unwrap_or_else(|| {
            // A `when` that reads a var or the element may be there to prevent just the error that we would find.
            self.is_conditional = true;
            let reads =
                |name| entry.when.is_some_and(|it| self.templates.expression_reads(it, name));
            !reads("vars") && !entry.for_each.is_some_and(|it| reads(it.name))
        })
    }

    fn entry(&mut self, entry: &Entry<'_>) {
        (self.known.item, self.item_label, self.is_conditional) = (None, String::new(), false);
        let reads_item =
            |(it, when): (ForEach<'_>, &str)| self.templates.expression_reads(when, it.name);
        let is_per_item = entry.for_each.zip(entry.when).is_some_and(reads_item);
        if !is_per_item && !self.is_reached(entry) {
            return;
        }
        let Some(ForEach { name, expression }) = entry.for_each else { return self.element(entry) };
        let field = format!("{}.forEach", entry.place);
        if FACTS.contains(&expression.trim()) && expression.trim() != "host.interfaces" {
            return self.report(&field, "this fact is a single value; give it a list or a map");
        }
        let value = self.run(&field, |constants, known| constants.evaluate(expression, known));
        let items = match value.map(|it| for_each::elements(expression, it)) {
            Some(Ok(items)) => items,
            Some(Err(message)) => return self.report(&field, &message),
            None => return,
        };
        for (index, item) in items.iter().enumerate() {
            self.item_label = format!(" ({name} {index}, {})", head(&item.to_string(), 80));
            self.known.item = Some((name.to_owned(), Shared::new(item)));
            self.is_conditional &= !is_per_item;
            if item.is_null() {
                self.report(&field, "the element has no value; remove it");
            } else if !is_per_item || self.is_reached(entry) {
                self.element(entry);
            }
        }
    }

    fn element(&mut self, entry: &Entry<'_>) {
        let (mut key, mut key_field) = (None, entry.place.as_str());
        for field in &entry.fields {
            let rendered = self.render(&field.field, &field.source);
            if field.source == entry.key {
                (key, key_field) = (rendered, &field.field);
            }
        }
        let key = key.or_else(|| (!has_markup(entry.key)).then(|| entry.key.to_owned()));
        let Some(key) = key else { return };
        if key.contains(['[', '{'])
            && self.run(key_field, |it, known| it.prints_collection(entry.key, known)) == Some(true)
        {
            return self.report(key_field, hostconfig_template::PRINTS_COLLECTION);
        }
        // Two conditional entries may be for different nodes, but the elements of one entry never are.
        let list = if self.is_conditional { &entry.place } else { entry.list };
        let place = format!("{}{}", entry.place, self.item_label);
        if let Some(first) = self.keys.insert((list.to_owned(), key.clone()), place) {
            let message =
                format!("comes to {key:?}, as {first} does; merge the two, or tell them apart");
            self.report(key_field, &message);
        }
    }
}
