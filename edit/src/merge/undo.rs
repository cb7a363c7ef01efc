use std::collections::{HashMap, HashSet};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    exact::ReplacedLines,
    value::{depends_on_quotes, is_empty_table},
};
use crate::{
    document::{Change, Document},
    error::Error,
    format::MergeFormat,
    syntax::get,
    yaml,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Undo {
    pub(crate) format: MergeFormat,
    pub(super) path: Vec<String>,
    pub(super) was: Option<Was>,
    pub(super) ours: Value,
    /// How many of the tables on the key's path existed before the edit.
    pub(super) existing_depth: usize,
    /// The raw null or alias that the first created table replaced, if any.
    pub(super) displaced_null: Option<String>,
    /// The lines that the whole merge replaced. Only its first key has them, and only if they are needed.
    #[serde(default, skip_serializing_if = "ReplacedLines::is_empty")]
    pub(super) lines: ReplacedLines,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Was {
    pub value: Value,
    pub raw: String,
}

/// Returns how many of the first undos can be reverted together, because no path is a prefix of another.
pub fn independent<'a>(undos: impl Iterator<Item = &'a Undo>) -> usize {
    let (mut paths, mut tables, mut format) = (HashSet::new(), HashSet::new(), None);
    let is_independent = |undo: &&'a Undo| {
        let around = || (1..undo.path.len()).map(|depth| &undo.path[..depth]);
        let is_apart = !tables.contains(&undo.path[..]) && !around().any(|it| paths.contains(it));
        tables.extend(around());
        is_apart
            && paths.insert(&undo.path[..])
            && *format.get_or_insert(undo.format) == undo.format
    };
    undos.take_while(is_independent).count()
}

/// Reverts undos that are [`independent`]. The flag is true if a key was kept because someone has changed it.
pub fn revert(undos: &[&Undo], text: &[u8]) -> Result<(Vec<u8>, bool), Error> {
    let Some(first) = undos.first() else { return Ok((text.to_owned(), false)) };
    let mut file = Document::open(first.format, text)?;
    let (spelling, mut is_changed, mut due) = (file.spelling()?, false, Vec::new());
    for undo in undos {
        let (found, was) = (file.get(&undo.path), undo.earlier_value());
        let is_borrowed = spelling.borrowed(&undo.path).is_some();
        let is_quoted_otherwise = |was: &Was| {
            depends_on_quotes(undo.format, &was.value)
                && spelling.raw(&undo.path).is_ok_and(|raw| yaml::differ_in_quotes(&raw, &was.raw))
        };
        let is_back = found == was.as_ref() && !undo.was.as_ref().is_some_and(is_quoted_otherwise);
        if is_back || (is_borrowed && was.is_none()) {
            continue;
        }
        let written = if is_borrowed { None } else { found };
        match written.unwrap_or(&Value::Null) == &undo.ours {
            true => due.push((*undo, was)),
            false => is_changed = true,
        }
    }
    drop(spelling);
    if due.is_empty() {
        return Ok((text.to_owned(), is_changed));
    }
    let changes = due.iter().map(|(undo, value)| match value.as_ref().zip(undo.was.as_ref()) {
        Some((value, was)) => (&undo.path[..], Change::Set(value, &was.raw)),
        None => (&undo.path[..], Change::Release(None)),
    });
    file.change(&Vec::from_iter(changes))?;
    remove_our_tables(&Vec::from_iter(due.iter().map(|(undo, _)| *undo)), &mut file)?;
    Ok((as_first_written(undos, text, &file).unwrap_or_else(|| file.finish()), is_changed))
}

/// Returns the file as it was written before our merges, if that means the same as `reverted`.
fn as_first_written(undos: &[&Undo], text: &[u8], reverted: &Document) -> Option<Vec<u8>> {
    let mut with_lines = undos.iter().filter(|it| !it.lines.is_empty()).peekable();
    let format = with_lines.peek()?.format;
    let text = str::from_utf8(text).ok()?.to_owned();
    let earlier = with_lines.try_fold(text, |text, undo| undo.lines.put_back(&text))?.into_bytes();
    (Document::open(format, &earlier).ok()?.root() == reverted.root()).then_some(earlier)
}

/// Removes each table that we created and that is now empty. Also removes our copy of an inherited or aliased
/// table, once the copy equals the original again.
fn remove_our_tables(undos: &[&Undo], file: &mut Document) -> Result<(), Error> {
    let undos = Vec::from_iter(undos.iter().filter(|it| it.existing_depth + 1 < it.path.len()));
    let mut copies = HashMap::new();
    for undo in &undos {
        let (top, displaced) = (&undo.path[..=undo.existing_depth], undo.displaced_null.as_deref());
        copies.entry(top).or_insert_with(|| file.underlying(top, displaced));
    }
    for depth in (1..undos.iter().map(|it| it.path.len()).max().unwrap_or(0)).rev() {
        let (mut changes, mut seen) = (Vec::new(), HashSet::new());
        for undo in undos.iter().filter(|it| it.existing_depth < depth && depth < it.path.len()) {
            let (top, table) = (&undo.path[..=undo.existing_depth], &undo.path[..depth]);
            let (Some(found), copy) = (file.get(table), copies[top].as_ref()) else { continue };
            let change = match copy.and_then(|copy| get(copy, &table[top.len()..])) {
                copy if table == top && (is_empty_table(found) || Some(found) == copy) => {
                    Change::Release(undo.displaced_null.as_deref())
                }
                _ if !is_empty_table(found) => continue,
                Some(Value::Null) => Change::Set(&Value::Null, " null"),
                Some(was) if is_empty_table(was) => continue,
                _ => Change::Release(None),
            };
            if seen.insert(table) {
                changes.push((table, change));
            }
        }
        file.change(&changes)?;
    }
    Ok(())
}

impl Undo {
    pub(crate) fn revert(&self, text: &[u8]) -> Result<Vec<u8>, Error> {
        match revert(&[self], text)? {
            (_, true) => Err(Error::ChangedSince),
            (reverted, false) => Ok(reverted),
        }
    }

    fn earlier_value(&self) -> Option<Value> {
        let Was { value, raw } = self.was.as_ref()?;
        // The recorded value of a table may still have an unresolved `<<`.
        let inherits = self.format == MergeFormat::Yaml && raw.contains("<<:");
        Some(if inherits { yaml::inherit(value.clone()) } else { value.clone() })
    }

    pub(crate) fn and(self, later: Self) -> Self {
        // The recorded lines hold the earlier value, which may be a secret that has been rotated.
        Self { ours: later.ours, lines: ReplacedLines::default(), ..self }
    }
}
