//! Edits part of a file that another program owns. An edit consists of parts: keys, list items, settings,
//! blocks or lines. Each part is owned and undone separately.

mod block;
mod bytes;
mod contradictions;
mod document;
mod error;
mod format;
mod holding;
mod item;
mod json;
mod key_value;
mod line;
mod matching;
mod merge;
mod parse;
mod part;
mod replace;
mod setting;
mod ssh;
mod syntax;
mod toml;
mod words;
mod yaml;

pub use self::{
    block::Block,
    contradictions::contradictions,
    error::Error,
    format::MergeFormat,
    holding::holding,
    key_value::has_key_with_empty_value,
    line::{Anchor, Line},
    merge::Key,
    part::{Part, Undo, apply, apply_to, merge_parts, merge_parts_by, merge_parts_for, revert_all},
    replace::Replace,
    yaml::has_empty_value,
};

#[cfg(test)]
mod tests;
