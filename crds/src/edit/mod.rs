//! Editing part of someone else's file. An edit is made of parts (a key, a block or a line), each
//! owned and undone on its own.

mod json;
mod lines;
mod merge;
mod toml;
mod yaml;

use serde::{Deserialize, Serialize};

pub use self::{
    lines::{Block, Line},
    merge::Key,
};
use crate::resources::MergeFormat;

/// No message quotes the file, which may hold secrets.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Error {
    #[error("line {line}, column {column}: {message}")]
    Syntax { line: usize, column: usize, message: String },
    #[error("{0}")]
    Refused(String),
    #[error("someone has changed it since it was last written")]
    ChangedSince,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Part {
    Key(Key),
    Block(Block),
    Line(Line),
}

/// How to take one part back.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Undo {
    Key(merge::Undo),
    Block(lines::BlockUndo),
    Line(lines::LineUndo),
}

/// One part for each value in `content` that is not itself a table with entries.
pub fn merge_parts(format: MergeFormat, content: &str) -> Result<Vec<Part>, Error> {
    Ok(merge::keys(format, split_bom(content).1)?.into_iter().map(Part::Key).collect())
}

/// The new text, and for each part that changed anything, how to take it back.
pub fn apply(parts: &[Part], text: &str) -> Result<(String, Vec<Option<Undo>>), Error> {
    let (bom, original) = split_bom(text);
    let (mut text, mut undos) = (original.to_owned(), Vec::new());
    for part in parts {
        let undo = match part {
            Part::Key(key) => key.apply(&mut text, original)?.map(Undo::Key),
            Part::Block(block) => block.apply(&mut text)?.map(Undo::Block),
            Part::Line(line) => line.apply(&mut text)?.map(Undo::Line),
        };
        undos.push(undo);
    }
    Ok((format!("{bom}{text}"), undos))
}

impl Part {
    /// Tells it from the other parts of the same file.
    pub fn label(&self) -> String {
        match self {
            Self::Key(key) => format!("key {}", key.dotted()),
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
                block.lines().any(|text| line.would_change(&text))
            }
            (Self::Key(_), _) | (_, Self::Key(_)) => false,
        }
    }
}

impl Undo {
    /// Text that is as it was already stays so.
    pub fn revert(&self, text: &str) -> Result<String, Error> {
        let (bom, text) = split_bom(text);
        let reverted = match self {
            Self::Key(undo) => undo.revert(text)?,
            Self::Block(undo) => undo.revert(text)?,
            Self::Line(undo) => undo.revert(text),
        };
        Ok(format!("{bom}{reverted}"))
    }

    /// After a further change to the same part: what was there first, and what is there now.
    pub fn and(self, later: Self) -> Self {
        match (self, later) {
            (Self::Key(first), Self::Key(later)) => Self::Key(first.and(later)),
            (Self::Block(first), Self::Block(later)) => Self::Block(first.and(later)),
            (Self::Line(first), Self::Line(later)) => Self::Line(first.and(later)),
            (_, later) => later,
        }
    }
}

fn split_bom(text: &str) -> (&str, &str) {
    text.split_at(if text.starts_with('\u{feff}') { '\u{feff}'.len_utf8() } else { 0 })
}

/// That of the file's first line.
fn line_end(text: &str) -> &'static str {
    if text.split_once('\n').is_some_and(|(first, _)| first.ends_with('\r')) {
        "\r\n"
    } else {
        "\n"
    }
}

#[cfg(test)]
mod tests;
