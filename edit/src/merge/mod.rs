//! Merges keys into a structured file.

mod exact;
pub mod undo;
mod value;

use std::collections::HashSet;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use self::{
    exact::ReplacedLines,
    undo::Was,
    value::{depends_on_quotes, is_empty_table},
};
pub use self::{undo::Undo, value::has_text};
use super::{
    document::{Change, Document},
    error::Error,
    format::MergeFormat,
    parse::{parse, syntax},
    syntax::{Borrowed, RawValues, dotted, get},
    yaml,
};

/// Limits the agent's records, which hold each key separately, with its whole path.
pub(super) const MAX_KEYS: usize = 2000;
const MAX_PATH_BYTES: usize = 1 << 20;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Key {
    pub(super) format: MergeFormat,
    pub(super) path: Vec<String>,
    /// The wanted value. Null removes the key, and an empty table only requires that a table exists.
    pub(super) value: Value,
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

/// Returns how many keys a value sets, and the total length of their paths.
fn leaves(value: &Value) -> (usize, usize) {
    let Some(table) = value.as_object().filter(|table| !table.is_empty()) else { return (1, 0) };
    table.iter().fold((0, 0), |(count, bytes), (key, value)| {
        let (more, below) = leaves(value);
        (count + more, bytes + below + more * key.len())
    })
}

/// The keys must have one format. `original` is the file before any part of this edit was applied.
pub(super) fn apply(
    keys: &[&Key],
    text: &mut Vec<u8>,
    original: &[u8],
) -> Result<Vec<Option<Undo>>, Error> {
    let Some(format) = keys.first().map(|key| key.format) else { return Ok(Vec::new()) };
    let mut file = Document::open(format, text)?;
    let due = due(keys, &file)?;
    if due.iter().all(Option::is_none) {
        return Ok(vec![None; keys.len()]);
    }
    let earlier = (text != original).then(|| Document::open(format, original)).transpose()?;
    // The earlier text is needed only for its nulls and aliases. TOML has neither, so save the memory.
    let earlier_spelling = match &earlier {
        Some(earlier) if format != MergeFormat::Toml => Some(earlier.spelling()?),
        _ => None,
    };
    let spelling = file.spelling()?;
    let now = (&file, &*spelling);
    let first =
        (earlier.as_ref().unwrap_or(&file), earlier_spelling.as_deref().unwrap_or(&*spelling));
    let undos = due.iter().map(|key| key.map(|key| key.undo(now, first)).transpose());
    let mut undos = undos.collect::<Result<Vec<_>, _>>()?;
    drop((spelling, earlier_spelling));
    drop(earlier);

    let changed = || due.iter().flatten().zip(undos.iter().flatten());
    let raws = Vec::from_iter(changed().map(|(key, undo)| match &undo.was {
        Some(was) if format == MergeFormat::Yaml => yaml::with_comment_of(&was.raw, &key.raw),
        _ => key.raw.clone(),
    }));
    let changes = changed().zip(&raws).map(|((key, _), raw)| {
        let is_removal = key.value.is_null();
        (&key.path[..], if is_removal { Change::Remove } else { Change::Set(&key.value, raw) })
    });
    file.change(&Vec::from_iter(changes))?;
    let before = std::mem::replace(text, file.finish());
    // Parsed values don't show quotes, so putting the lines back could change such a key unnoticed.
    if !keys.iter().any(|key| depends_on_quotes(format, &key.value)) {
        record_lines_if_needed(&mut undos, &before, text);
    }
    Ok(undos)
}

/// Adds the replaced lines to the first undo, if reverting the values would not give the same bytes.
fn record_lines_if_needed(undos: &mut [Option<Undo>], before: &[u8], after: &[u8]) {
    let all = Vec::from_iter(undos.iter().flatten());
    if before.len().max(after.len()) > exact::MAX_BYTES
        || undo::revert(&all, after).is_ok_and(|(reverted, _)| reverted == before)
    {
        return;
    }
    if let (Some(first), Ok(before), Ok(after)) =
        (undos.iter_mut().flatten().next(), str::from_utf8(before), str::from_utf8(after))
    {
        first.lines = ReplacedLines::between(before, after);
    }
}

/// Returns, for each key, `Some` if the file must change, and `None` if the file has it already.
fn due<'a>(keys: &[&'a Key], file: &Document) -> Result<Vec<Option<&'a Key>>, Error> {
    let needs_spelling = keys.iter().any(|key| depends_on_quotes(key.format, &key.value));
    let spelling = needs_spelling.then(|| file.spelling()).transpose()?;
    // In JSON syntax all strings are quoted, so quotes make no difference.
    let is_json = needs_spelling && yaml::is_json(file.text());
    let is_quoted_alike = |key: &Key| {
        let found = || spelling.as_ref()?.raw(&key.path).ok();
        file.get(&key.path) == Some(&key.value)
            && (is_json || found().is_some_and(|raw| !yaml::differ_in_quotes(&raw, &key.raw)))
    };
    let holds = |key: &Key| key.holds(file.root()) || is_quoted_alike(key);
    Ok(keys.iter().map(|key| (!holds(key)).then_some(*key)).collect())
}

/// A parsed file, and access to the raw text of its values.
type ParsedFile<'a> = (&'a Document, &'a dyn RawValues);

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
        Ok(apply(&[self], text, original)?.pop().flatten())
    }

    pub(super) fn dotted(&self) -> String {
        dotted(&self.path)
    }

    pub(super) fn contradicts(&self, other: &Self) -> bool {
        self.format != other.format || self.excludes(other)
    }

    /// Returns true if the two values can't both be set. The formats are not compared.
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

    /// Returns true if the parsed file already has the value. False may mean that the text must be checked.
    pub(super) fn holds(&self, root: &Value) -> bool {
        match get(root, &self.path) {
            _ if depends_on_quotes(self.format, &self.value) => false,
            Some(found) => {
                *found == self.value || (is_empty_table(&self.value) && found.is_object())
            }
            None => self.value.is_null(),
        }
    }

    /// Records how to revert this key. Tables that `original` lacks count as created by this edit.
    fn undo(
        &self,
        (file, spelling): ParsedFile<'_>,
        (original, first_spelling): ParsedFile<'_>,
    ) -> Result<Undo, Error> {
        let path = &self.path[..];
        let was = match file.get(path) {
            Some(value) if spelling.borrowed(path) != Some(Borrowed::Inherited(path.len() - 1)) => {
                Some(Was { value: value.clone(), raw: spelling.raw(path)? })
            }
            _ => None,
        };
        let borrowed = first_spelling.borrowed(path);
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
        let displaced_null = first_made.map(|made| first_spelling.raw(made)).transpose()?;
        let (format, path, ours) = (self.format, self.path.clone(), self.value.clone());
        let lines = ReplacedLines::default();
        Ok(Undo { format, path, was, ours, existing_depth, displaced_null, lines })
    }
}
