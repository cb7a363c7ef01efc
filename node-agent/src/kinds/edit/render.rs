//! Makes the parts of an edit from its spec, and refuses what a template has made unsafe.

use std::collections::HashSet;

use hostconfig_crds::{
    resources::{self as spec, MergeFormat},
    validate,
};
use hostconfig_edit::{self as edit, Block, Line, Part, Replace};

use crate::model::{Failure, Renderer};

pub fn parts(
    spec: &spec::FileEdit,
    name: &str,
    path: &str,
    renderer: &mut Renderer<'_>,
) -> Result<Vec<Part>, Failure> {
    let mut parts = Vec::new();
    if let Some(merge) = &spec.merge {
        parts = merged(merge, path, spec.template, renderer)?;
    }
    if let Some(content) = &spec.block {
        let content = renderer.text("block", Some(content), None, spec.template)?;
        let block = Block { name: name.to_owned(), content };
        block.check().map_err(|error| renderer.refuse("block", &error))?;
        parts.push(Part::Block(block));
    }
    if let Some(line) = &spec.line {
        let mut line = line.clone();
        if line.has_template_in_match(spec.for_each.is_some()) {
            line.pattern = line.pattern.map(|it| pattern(&it, renderer)).transpose()?;
        }
        let value = line.value.as_deref().map(|value| line_value(value, &line, renderer));
        parts.push(match (&line.pattern, &line.replace) {
            (Some(pattern), Some(new)) => Part::Replace(replacement(pattern, new, renderer)?),
            _ => line.part(value.transpose()?),
        });
    }
    Ok(parts)
}

fn pattern(source: &str, renderer: &mut Renderer<'_>) -> Result<String, Failure> {
    let check = |text: &str| Line::check_match(text).map_err(|it| it.to_string());
    let escape = |text: &str| match text {
        "" => Err(
            "a value is empty, so the pattern would match other lines too; give it a value, or skip it with `when`",
        ),
        _ => Ok(Replace::text_in_pattern(text)),
    };
    renderer.escaping(escape, |it| it.field("line.match", source, check))
}

fn replacement(pattern: &str, new: &str, renderer: &mut Renderer<'_>) -> Result<Replace, Failure> {
    const FIELD: &str = "line.replace";
    let escape = |text: &str| Ok(Replace::text_in_replacement(text));
    let new = renderer.escaping(escape, |it| it.text(FIELD, Some(new), None, true))?;
    if renderer.is_secret_fed() {
        let message = "uses a Secret, but a line that no longer matches would keep the old value after a rotation; use `value`, or a `merge`";
        return Err(renderer.invalid(FIELD, message));
    }
    validate::one_line(&new).map_err(|error| renderer.refuse(FIELD, &error))?;
    Replace::new(pattern, &new).map_err(|error| renderer.refuse(FIELD, &error))
}

fn line_value(
    source: &str,
    line: &spec::LineEdit,
    renderer: &mut Renderer<'_>,
) -> Result<String, Failure> {
    const FIELD: &str = "line.value";
    let value = renderer.text(FIELD, Some(source), None, true)?;
    if value.is_empty() {
        return Err(renderer.invalid(FIELD, "is empty once rendered; give its vars a value"));
    }
    validate::one_line(&value).map_err(|error| renderer.refuse(FIELD, &error))?;
    if let Some(pattern) = &line.pattern {
        Line::check_match(pattern).map_err(|it| renderer.invalid("line.match", &it.to_string()))?;
        // A Secret is no backreference, whatever characters it has.
        let written = if renderer.is_secret_fed() { source } else { &value };
        Line::check_value(pattern, written)
            .map_err(|it| renderer.invalid(FIELD, &it.to_string()))?;
    }
    Ok(value)
}

fn merged(
    merge: &spec::Merge,
    path: &str,
    is_template: bool,
    renderer: &mut Renderer<'_>,
) -> Result<Vec<Part>, Failure> {
    const FIELD: &str = "merge.content";
    let source = &merge.content;
    let content = renderer.text(FIELD, Some(source), None, is_template)?;
    let parts = merge.parts(path, &content);
    let secrets = renderer.secret_vars().map(str::trim).filter(|it| !source.contains(it));
    // A Secret of several lines is a piece of the file, and no single value.
    let mut secrets = secrets.filter(|it| renderer.is_secret_fed() && !it.contains('\n'));
    let is_altered = |secret: &str| match &parts {
        Ok(parts) => !parts.iter().any(|it| it.has_in_value(secret) || it.label().contains(secret)),
        // The merge is refused in any case, and quoting is the likely fix.
        Err(_) => true,
    };
    let has_quoting = !matches!(merge.format, MergeFormat::Ini | MergeFormat::KeyValue);
    if has_quoting && secrets.any(|it| content.contains(it) && is_altered(it)) {
        let filter = if merge.format == MergeFormat::Env { "quote" } else { "tojson" };
        let message = format!(
            "is malformed, or does not keep a Secret whole in one value; write the value as `{{{{ vars.NAME | {filter} }}}}`, with no quotes around it"
        );
        return Err(renderer.invalid(FIELD, &message));
    }
    let parts = parts.map_err(|error| renderer.refuse(FIELD, &error))?;
    if content == *source {
        return Ok(parts);
    }
    if merge.format == MergeFormat::KeyValue && edit::has_key_with_empty_value(&content) {
        let message = "has a key whose value is empty once rendered; give its vars a value, or write the key with no space after it";
        return Err(renderer.invalid(FIELD, message));
    }
    let says_null = source.to_lowercase().contains("null") || source.contains(" ~");
    if (merge.format == MergeFormat::Yaml && edit::has_empty_value(&content))
        || (!says_null && parts.iter().any(Part::removes_key))
    {
        let message = "has an empty value once rendered, which would remove its key; put the template in quotes for an empty string, or write `null` to remove the key";
        return Err(renderer.invalid(FIELD, message));
    }
    if renderer.is_secret_fed() {
        let other =
            merge.parts(path, &renderer.with_other_secrets(FIELD, source)?).unwrap_or_default();
        let public: HashSet<String> = other.iter().map(Part::label).collect();
        let is_public = |label: String| {
            let mut words = label.split(|c: char| !c.is_alphanumeric()).skip(1);
            public.contains(&label) || words.all(|word| source.contains(word))
        };
        if !parts.iter().map(Part::label).all(is_public) {
            let message = "has a key that comes from a Secret, but keys show in status; use the Secret only in values, or use `block`";
            return Err(renderer.invalid(FIELD, message));
        }
    }
    Ok(parts)
}
