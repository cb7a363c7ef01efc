//! The parts of an edit: making them, applying them and taking them back.

use std::path::Path;

use serde::{Deserialize, Serialize};

use super::{
    block::{self, Block},
    bytes::split_bom,
    error::Error,
    format::MergeFormat,
    item::{self, Item, Merged},
    line::{self, Line},
    merge::{self, Key},
    setting::{self, Setting},
    ssh::Ssh,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Part {
    Key(Key),
    Block(Block),
    Line(Line),
    Item(Item),
    Setting(Setting),
}

/// How to take one part back.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Undo {
    Key(merge::Undo),
    Block(block::BlockUndo),
    Line(line::LineUndo),
    Item(item::ItemUndo),
    Setting(setting::SettingUndo),
}

/// One part for each value in `content` that is not itself a table with entries.
pub fn merge_parts(format: MergeFormat, content: &str) -> Result<Vec<Part>, Error> {
    merge_parts_by(format, content, &[])
}

/// The same, but with `list_keys` a list of tables merges by the first of those that all its items
/// have, and a list of flags by their names.
pub fn merge_parts_by(
    format: MergeFormat,
    content: &str,
    list_keys: &[String],
) -> Result<Vec<Part>, Error> {
    let content = content.strip_prefix('\u{feff}').unwrap_or(content);
    if matches!(format, MergeFormat::Ini | MergeFormat::Env) {
        return Ok(setting::settings(format, content)?.into_iter().map(Part::Setting).collect());
    }
    let part = |merged: Merged| match merged {
        Merged::Key(key) => Part::Key(key),
        Merged::Item(item) => Part::Item(item),
    };
    let parts = Vec::from_iter(item::merged(format, content, list_keys)?.into_iter().map(part));
    if parts.len() > merge::MAX_KEYS {
        let limit = merge::MAX_KEYS;
        return Err(Error::Refused(format!("is over the limit of {limit} keys; split the edit")));
    }
    Ok(parts)
}

/// [`apply_to`] for a text that is no file in particular.
pub fn apply(parts: &[Part], text: &str) -> Result<(String, Vec<Option<Undo>>), Error> {
    let (edited, undos) = apply_to(parts, Path::new(""), text.as_bytes())?;
    Ok((utf8(edited)?, undos))
}

/// The new content, and for each part that changed anything, how to take it back. The path only
/// tells what kind of file it is.
pub fn apply_to(
    parts: &[Part],
    path: &Path,
    content: &[u8],
) -> Result<(Vec<u8>, Vec<Option<Undo>>), Error> {
    let ((bom, original), ssh) = (split_bom(content)?, Ssh::of(path));
    let (mut text, mut undos) = (original.to_vec(), Vec::new());
    let alike = |one: &Part, next: &Part| {
        one.key().zip(next.key()).is_some_and(|(one, next)| one.format == next.format)
    };
    for run in parts.chunk_by(alike) {
        match run {
            [Part::Block(block)] => undos.push(block.apply(&mut text, ssh)?.map(Undo::Block)),
            [Part::Line(line)] => undos.push(line.apply(&mut text, ssh)?.map(Undo::Line)),
            [Part::Item(item)] => undos.push(item.apply(&mut text, original)?.map(Undo::Item)),
            [Part::Setting(it)] => undos.push(it.apply(&mut text, original)?.map(Undo::Setting)),
            keys => {
                let merged = merge::apply(
                    &Vec::from_iter(keys.iter().flat_map(Part::key)),
                    &mut text,
                    original,
                )?;
                undos.extend(merged.into_iter().map(|undo| undo.map(Undo::Key)));
            }
        }
    }
    Ok(([bom, &text].concat(), undos))
}

impl Part {
    fn key(&self) -> Option<&Key> {
        if let Self::Key(key) = self { Some(key) } else { None }
    }

    /// Tells it from the other parts of the same file.
    pub fn label(&self) -> String {
        match self {
            Self::Key(key) => format!("key {}", key.dotted()),
            Self::Item(item) => format!("key {}", item.label()),
            Self::Setting(setting) => format!("key {}", setting.label()),
            Self::Block(block) => format!("block {}", block.name),
            Self::Line(line) => format!(
                "line {}",
                line.pattern.as_ref().or(line.value.as_ref()).map_or("", String::as_str)
            ),
        }
    }

    /// Whether the two can't both hold in one file.
    pub fn contradicts(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Key(one), Self::Key(other)) => one.contradicts(other),
            (Self::Block(one), Self::Block(other)) => one.name == other.name && one != other,
            (Self::Line(one), Self::Line(other)) => {
                one.would_change_line_of(other) || other.would_change_line_of(one)
            }
            (Self::Line(line), Self::Block(block)) | (Self::Block(block), Self::Line(line)) => {
                line.would_change(block.lines())
            }
            (Self::Item(one), Self::Item(other)) => one.contradicts(other),
            (Self::Item(item), Self::Key(key)) | (Self::Key(key), Self::Item(item)) => {
                item.is_replaced_by(key)
            }
            (Self::Setting(one), Self::Setting(other)) => one.contradicts(other),
            _ => false,
        }
    }
}

impl Undo {
    /// [`Self::revert_in`] for a text that is no file in particular.
    pub fn revert(&self, text: &str) -> Result<String, Error> {
        utf8(self.revert_in(Path::new(""), text.as_bytes())?)
    }

    /// Content that is as it was already stays so.
    pub fn revert_in(&self, path: &Path, content: &[u8]) -> Result<Vec<u8>, Error> {
        let (bom, text) = split_bom(content)?;
        let reverted = match self {
            Self::Key(undo) => undo.revert(text)?,
            Self::Block(undo) => undo.revert(text)?,
            Self::Item(undo) => undo.revert(text)?,
            Self::Setting(undo) => undo.revert(text)?,
            Self::Line(undo) => undo.revert(text, Ssh::of(path)),
        };
        Ok([bom, &reverted].concat())
    }

    /// After a further change to the same part: what was there first, and what is there now.
    pub fn and(self, later: Self) -> Self {
        match (self, later) {
            (Self::Key(first), Self::Key(later)) => Self::Key(first.and(later)),
            (Self::Block(first), Self::Block(later)) => Self::Block(first.and(later)),
            (Self::Line(first), Self::Line(later)) => Self::Line(first.and(later)),
            (Self::Item(first), Self::Item(later)) => Self::Item(first.and(later)),
            (Self::Setting(first), Self::Setting(later)) => Self::Setting(first.and(later)),
            (_, later) => later,
        }
    }
}

fn utf8(bytes: Vec<u8>) -> Result<String, Error> {
    String::from_utf8(bytes).map_err(|_| Error::Refused("the result is not UTF-8 text".into()))
}
