//! Finds template variables in text that is not rendered, and so reaches the host unchanged.

use std::{collections::HashSet, sync::LazyLock};

use hostconfig_crds::{
    revision::{Blob, Revision},
    validate::{Issue, TemplateField},
};
use hostconfig_template::has_markup;
use regex::Regex;
use serde_json::{Value, json};

use super::facts::FACTS;

/// Fields that are not searched. A reference repeats a key as written, and the rest never reach a host.
const SKIPPED_FIELDS: [&str; 6] =
    ["requires", "restartOn", "reloadOn", "runOn", "description", "configMaps"];
/// The fields that `template: true` renders.
const RENDERABLE: [&str; 10] = [
    "content",
    "contentFrom",
    "block",
    "unit",
    "run",
    "runFrom",
    "check",
    "revert",
    "validate",
    "rebootIf",
];
const TAKING_TEMPLATE: [&str; 5] =
    ["spec.files[", "spec.fileEdits[", "spec.scripts[", "spec.services[", "spec.healthChecks["];

static OUR_VARIABLE: LazyLock<Regex> = LazyLock::new(|| {
    let facts = FACTS.map(regex::escape).join("|");
    Regex::new(&format!(r"\{{(?:\{{-?\s*|%[^%]*?\s)(vars\.[A-Za-z0-9_]+|{facts})(?-u:\b)"))
        .expect("the pattern is fixed")
});

pub fn find(revision: &Revision, rendered: &[TemplateField]) -> Vec<Issue> {
    let rendered: HashSet<&str> = rendered.iter().map(|it| it.field.as_str()).collect();
    let mut issues = Vec::new();
    let mut check = |field: &str, text: &str| {
        if has_markup(text)
            && !rendered.contains(field)
            && let Some(found) = OUR_VARIABLE.captures(text)
        {
            issues.push(Issue::new(field, advice(field, &found[1])));
        }
    };
    each_text(&json!(revision), "spec", &mut check);
    for (field, source) in
        revision.sourced_fields().filter(|(_, it)| it.text.is_none_or(|it| !it.template))
    {
        let Some(key) = source.config_map.map(|it| it.source_key()) else { continue };
        let is_used = |name: &str| name == key || (source.is_whole && name.starts_with(&key));
        for (_, blob) in revision.config_maps.iter().filter(|(name, _)| is_used(name)) {
            if let Blob::Text(text) = blob {
                check(&field, text);
            }
        }
    }
    issues
}

fn advice(field: &str, variable: &str) -> String {
    let name = field.rsplit('.').next().unwrap_or_default();
    let is_renderable =
        RENDERABLE.contains(&name) && TAKING_TEMPLATE.iter().any(|it| field.starts_with(it));
    let fix = match is_renderable {
        true => "set `template: true` on the resource",
        false => "this field is never rendered, so write the value out",
    };
    format!("uses {variable}, but reaches the host as it is written, braces and all; {fix}")
}

fn each_text(value: &Value, field: &str, check: &mut impl FnMut(&str, &str)) {
    match value {
        Value::String(text) => check(field, text),
        Value::Array(items) => items
            .iter()
            .enumerate()
            .for_each(|(at, it)| each_text(it, &format!("{field}[{at}]"), check)),
        Value::Object(entries) => {
            for (key, it) in
                entries.iter().filter(|(key, _)| !SKIPPED_FIELDS.contains(&key.as_str()))
            {
                each_text(it, &format!("{field}.{key}"), check);
            }
        }
        _ => {}
    }
}
