//! Merging keys into a structured file, and taking them back.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{
    document::Document,
    error::Error,
    format::MergeFormat,
    parse::{parse, syntax},
    syntax::{Borrowed, dotted, get},
    yaml,
};

/// Each key is a claim of its own, under its whole path, and is written and checked on its own.
pub(super) const MAX_KEYS: usize = 2000;
const MAX_PATH_BYTES: usize = 1 << 20;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Key {
    pub(super) format: MergeFormat,
    pub(super) path: Vec<String>,
    /// Null removes the key, and an empty table only asks that there be a table.
    pub(super) value: Value,
    raw: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Undo {
    format: MergeFormat,
    path: Vec<String>,
    was: Option<Was>,
    ours: Value,
    /// How many of the tables around it were there before.
    existing_depth: usize,
    /// What stood in place of the first that was not: a null, or an alias.
    displaced_null: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Was {
    value: Value,
    raw: String,
}

pub(super) fn keys(format: MergeFormat, content: &str) -> Result<Vec<Key>, Error> {
    let text = content.replace("\r\n", "\n");
    let root = parse(format, &text)?;
    let (count, path_bytes) = leaves(&root);
    if count > MAX_KEYS || path_bytes > MAX_PATH_BYTES {
        return Err(Error::Refused(format!(
            "is over the limit of {MAX_KEYS} keys, or {} MiB for their paths; split the edit",
            MAX_PATH_BYTES >> 20
        )));
    }
    let content = syntax(format).content(&text)?;
    let (mut keys, mut pending) = (Vec::new(), vec![Vec::new()]);
    while let Some(path) = pending.pop() {
        match get(&root, &path) {
            Some(Value::Object(table)) if !table.is_empty() || path.is_empty() => {
                let (mut names, mut seen) = (content.keys(&path)?, HashSet::new());
                names.retain(|name| table.contains_key(name) && seen.insert(name.clone()));
                if names.len() < table.len() {
                    let message = "has a key that is not plain text or a number; put it in quotes";
                    return Err(Error::Refused(message.into()));
                }
                pending
                    .extend(names.into_iter().rev().map(|key| [path.clone(), vec![key]].concat()));
            }
            Some(value) => {
                keys.push(Key { format, raw: content.raw(&path)?, value: value.clone(), path })
            }
            None => {}
        }
    }
    if keys.is_empty() { Err(Error::Refused("has no key to merge".into())) } else { Ok(keys) }
}

/// How many keys a value sets, and the length of their paths together.
fn leaves(value: &Value) -> (usize, usize) {
    let Some(table) = value.as_object().filter(|table| !table.is_empty()) else { return (1, 0) };
    table.iter().fold((0, 0), |(count, bytes), (key, value)| {
        let (more, below) = leaves(value);
        (count + more, bytes + below + more * key.len())
    })
}

/// The keys are of one format. `original` is the file before any part of the same edit.
pub(super) fn apply(
    keys: &[&Key],
    text: &mut Vec<u8>,
    original: &[u8],
) -> Result<Vec<Option<Undo>>, Error> {
    let Some(format) = keys.first().map(|key| key.format) else { return Ok(Vec::new()) };
    let mut file = Document::open(format, text)?;
    if keys.iter().all(|key| key.holds(&file)) {
        return Ok(vec![None; keys.len()]);
    }
    let original = Document::open(format, original)?;
    let undos = keys.iter().map(|key| key.apply(&mut file, &original)).collect::<Result<_, _>>()?;
    *text = file.finish();
    Ok(undos)
}

impl Key {
    pub(super) fn empty_list(format: MergeFormat, path: &[String]) -> Self {
        let raw = match format {
            MergeFormat::Toml => "value = []",
            _ => " []",
        };
        Self { format, path: path.to_owned(), value: Value::Array(Vec::new()), raw: raw.to_owned() }
    }

    pub(super) fn apply_alone(
        &self,
        text: &mut Vec<u8>,
        original: &[u8],
    ) -> Result<Option<Undo>, Error> {
        let mut file = Document::open(self.format, text)?;
        let undo = self.apply(&mut file, &Document::open(self.format, original)?)?;
        if undo.is_some() {
            *text = file.finish();
        }
        Ok(undo)
    }

    pub(super) fn dotted(&self) -> String {
        dotted(&self.path)
    }

    pub(super) fn contradicts(&self, other: &Self) -> bool {
        self.format != other.format || self.excludes(other)
    }

    /// Whether the two values can't both hold, whatever the format.
    pub(super) fn excludes(&self, other: &Self) -> bool {
        let (outer, inner) =
            if self.path.len() <= other.path.len() { (self, other) } else { (other, self) };
        let compatible = match outer.path.len() == inner.path.len() {
            true => outer.value == inner.value,
            false => {
                is_empty_table(&outer.value) || (outer.value.is_null() && inner.value.is_null())
            }
        };
        inner.path.starts_with(&outer.path) && !compatible
    }

    pub(super) fn holds(&self, file: &Document) -> bool {
        match file.get(&self.path) {
            Some(found) => {
                *found == self.value || (is_empty_table(&self.value) && found.is_object())
            }
            None => self.value.is_null(),
        }
    }

    /// `original` is the file before any key of the same edit, which decides what tables are ours.
    fn apply(&self, file: &mut Document, original: &Document) -> Result<Option<Undo>, Error> {
        if self.holds(file) {
            return Ok(None);
        }
        let path = &self.path[..];
        let was = match file.get(path) {
            Some(value) if file.borrowed(path)? != Some(Borrowed::Inherited(path.len() - 1)) => {
                Some(Was { value: value.clone(), raw: file.raw(path)? })
            }
            _ => None,
        };
        let borrowed = original.borrowed(path)?;
        let written = borrowed.map_or(path.len() - 1, |borrowed| match borrowed {
            Borrowed::Inherited(depth) | Borrowed::Alias(depth) => depth,
        });
        let existing_depth = (1..=written)
            .take_while(|depth| original.get(&path[..*depth]).is_some_and(Value::is_object))
            .count();
        let first_made = Some(&path[..=existing_depth]).filter(|made| {
            made.len() < path.len()
                && original.get(made).is_some()
                && borrowed != Some(Borrowed::Inherited(existing_depth))
        });
        let displaced_null = first_made.map(|made| original.raw(made)).transpose()?;

        file.put(path, Some((&self.value, self.raw.as_str())).filter(|_| !self.value.is_null()))?;
        Ok(Some(Undo {
            format: self.format,
            path: self.path.clone(),
            was,
            ours: self.value.clone(),
            existing_depth,
            displaced_null,
        }))
    }
}

impl Undo {
    pub(super) fn revert(&self, text: &[u8]) -> Result<Vec<u8>, Error> {
        let (mut file, path) = (Document::open(self.format, text)?, &self.path[..]);
        let is_yaml = self.format == MergeFormat::Yaml;
        // A stored table may have its `<<` unresolved.
        let was =
            self.was.as_ref().map(|Was { value, raw }| match is_yaml && raw.contains("<<:") {
                true => (yaml::inherit(value.clone()), raw.as_str()),
                false => (value.clone(), raw.as_str()),
            });
        let (found, is_borrowed) = (file.get(path), file.borrowed(path)?.is_some());
        if found == was.as_ref().map(|(value, _)| value) || (is_borrowed && was.is_none()) {
            return Ok(text.to_owned());
        }
        if found.filter(|_| !is_borrowed).unwrap_or(&Value::Null) != &self.ours {
            return Err(Error::ChangedSince);
        }
        match &was {
            Some((value, raw)) => file.put(path, Some((value, raw)))?,
            None => file.release(path, None)?,
        }
        self.remove_our_tables(&mut file)?;
        Ok(file.finish())
    }

    /// Those that we made go once they are empty, and our copy of a borrowed one once it is the same.
    fn remove_our_tables(&self, file: &mut Document) -> Result<(), Error> {
        let Some(top) = self.path[..self.path.len() - 1].get(..=self.existing_depth) else {
            return Ok(());
        };
        let displaced = self.displaced_null.as_deref();
        let can_borrow = self.format == MergeFormat::Yaml;
        let copied = can_borrow.then(|| file.underlying(top, displaced)).flatten();
        for depth in (top.len() + 1..self.path.len()).rev() {
            let table = &self.path[..depth];
            if file.get(table).is_some_and(is_empty_table) {
                match copied.as_ref().and_then(|copied| get(copied, &table[top.len()..])) {
                    Some(Value::Null) => file.put(table, Some((&Value::Null, " null")))?,
                    Some(was) if is_empty_table(was) => {}
                    _ => file.release(table, None)?,
                }
            }
        }
        match file.get(top) {
            Some(ours) if is_empty_table(ours) || Some(ours) == copied.as_ref() => {
                file.release(top, displaced)
            }
            _ => Ok(()),
        }
    }

    pub(super) fn and(self, later: Self) -> Self {
        Self { ours: later.ours, ..self }
    }
}

fn is_empty_table(value: &Value) -> bool {
    value.as_object().is_some_and(Map::is_empty)
}
