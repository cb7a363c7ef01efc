//! Edits JSON, and keeps its key order and layout.

use std::ops::Range;

use jsonc_parser::{
    CollectOptions, ParseOptions,
    common::Ranged,
    cst::{CstInputValue, CstObject, CstRootNode},
    parse_to_ast,
};
use serde_json::Value;

use super::{
    error::Error,
    syntax::{
        Content, ITEM, ItemPut, MAX_DEPTH, MAX_VALUES, Put, RawValues, Syntax, dotted, get,
        not_in_text, too_deep, too_many_values,
    },
};

pub struct Json;

impl Syntax for Json {
    fn parse(&self, text: &str) -> Result<Value, Error> {
        check_limits(text)?;
        serde_json::from_str(if text.trim().is_empty() { "{}" } else { text }).map_err(|error| {
            let message =
                error.to_string().split(" at line ").next().unwrap_or_default().to_owned();
            Error::Syntax { line: error.line(), column: error.column(), message }
        })
    }

    fn content<'a>(&self, text: &'a str) -> Result<Box<dyn Content + 'a>, Error> {
        Ok(Box::new((tree(text)?, self.parse(text)?)))
    }

    fn spelling<'a>(&self, text: &'a str) -> Result<Box<dyn RawValues + 'a>, Error> {
        Ok(Box::new(self.parse(text)?))
    }

    fn put(&self, text: &str, puts: &[Put<'_>]) -> Result<String, Error> {
        let root = tree(text)?;
        for (path, raw) in puts {
            let (key, parents) = path.split_last().ok_or_else(|| not_in_text(path))?;
            let table = table(&root, parents);
            match (table.get(key), raw.map(|raw| self.parse(raw)).transpose()?) {
                (Some(property), Some(value)) => property.set_value(input(value)),
                (Some(property), None) => property.remove(),
                (None, Some(value)) => {
                    table.append(key, input(value));
                }
                (None, None) => {}
            }
        }
        Ok(root.to_string())
    }

    fn item(&self, text: &str, path: &[String], index: usize) -> Result<String, Error> {
        Ok(format!("{{\"{ITEM}\": {}}}", &text[span(text, path, Some(index))?]))
    }

    fn put_item(&self, text: &str, (path, index, item): ItemPut<'_>) -> Result<String, Error> {
        let root = tree(text)?;
        let (key, parents) = path.split_last().ok_or_else(|| not_in_text(path))?;
        let list = table(&root, parents).array_value(key).ok_or_else(|| not_in_text(path))?;
        match (index, item) {
            (Some(index), Some(item)) => {
                let (mut text, new) = (text.to_owned(), span(item, &[ITEM.to_owned()], None)?);
                text.replace_range(span(&text, path, Some(index))?, &item[new]);
                return Ok(text);
            }
            (None, Some(item)) => {
                list.append(input(self.parse(item)?[ITEM].take()));
            }
            (index, None) => {
                let found = index.and_then(|index| list.elements().into_iter().nth(index));
                found.ok_or_else(|| not_in_text(path))?.remove();
            }
        }
        Ok(root.to_string())
    }

    fn explain_failure(&self, text: &str, path: &[String], _removes: bool) -> Option<String> {
        written_twice(&tree(text).ok()?, path)
    }
}

impl Content for (CstRootNode, Value) {
    fn keys(&self, path: &[String]) -> Result<Vec<String>, Error> {
        // With a duplicate table, the keys would come from the first copy and the values from the last.
        match written_twice(&self.0, path) {
            Some(message) => Err(Error::Refused(message)),
            None => Ok(names(&table(&self.0, path))),
        }
    }

    fn raw(&self, path: &[String]) -> Result<String, Error> {
        self.1.raw(path)
    }
}

impl RawValues for Value {
    fn raw(&self, path: &[String]) -> Result<String, Error> {
        Ok(get(self, path).ok_or_else(|| not_in_text(path))?.to_string())
    }
}

/// Estimates size and depth before parsing, by counting the punctuation outside strings.
fn check_limits(text: &str) -> Result<(), Error> {
    let (mut bytes, mut in_string, mut values, mut depth) = (text.bytes(), false, 0, 0_usize);
    while let Some(byte) = bytes.next() {
        match byte {
            b'"' => in_string = !in_string,
            b'\\' => {
                bytes.next();
            }
            _ if in_string => {}
            b',' | b':' => values += 1,
            b'[' | b'{' => (values, depth) = (values + 1, depth + 1),
            b']' | b'}' => depth = depth.saturating_sub(1),
            _ => {}
        }
        if depth > MAX_DEPTH {
            return Err(too_deep());
        } else if values > MAX_VALUES {
            return Err(too_many_values());
        }
    }
    Ok(())
}

/// Returns the byte range of the value at `path`, or of its item at `index`.
fn span(text: &str, path: &[String], index: Option<usize>) -> Result<Range<usize>, Error> {
    let parsed = parse_to_ast(text, &CollectOptions::default(), &ParseOptions::default());
    let find = || {
        let root = parsed.as_ref().ok()?.value.as_ref()?;
        let value = path.iter().try_fold(root, |it, key| Some(&it.as_object()?.get(key)?.value))?;
        let value = index.map_or(Some(value), |index| value.as_array()?.elements.get(index))?;
        Some(value.start()..value.end())
    };
    find().ok_or_else(|| not_in_text(path))
}

fn names(table: &CstObject) -> Vec<String> {
    table.properties().iter().filter_map(|property| property.name()?.decoded_value().ok()).collect()
}

fn written_twice(root: &CstRootNode, path: &[String]) -> Option<String> {
    let mut table = root.object_value()?;
    for (depth, key) in path.iter().enumerate() {
        if names(&table).iter().filter(|name| *name == key).count() > 1 {
            return Some(format!("{} is written twice; keep one", dotted(&path[..=depth])));
        }
        table = table.object_value(key)?;
    }
    None
}

fn tree(text: &str) -> Result<CstRootNode, Error> {
    CstRootNode::parse(text, &ParseOptions::default())
        .map_err(|it| Error::at(it.line_display(), it.column_display(), it.kind().to_string()))
}

fn table(root: &CstRootNode, path: &[String]) -> CstObject {
    path.iter().fold(root.object_value_or_set(), |table, key| table.object_value_or_set(key))
}

fn input(value: Value) -> CstInputValue {
    match value {
        Value::Null => CstInputValue::Null,
        Value::Bool(flag) => CstInputValue::Bool(flag),
        Value::Number(number) => CstInputValue::Number(number.to_string()),
        Value::String(text) => CstInputValue::String(text),
        Value::Array(values) => CstInputValue::Array(values.into_iter().map(input).collect()),
        Value::Object(table) => CstInputValue::Object(
            table.into_iter().map(|(key, value)| (key, input(value))).collect(),
        ),
    }
}
