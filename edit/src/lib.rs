//! Editing part of someone else's file. An edit is made of parts (a key, a list's item, a setting,
//! a block or a line), each owned and undone on its own.

mod block;
mod bytes;
mod contradictions;
mod document;
mod error;
mod format;
mod holding;
mod item;
mod json;
mod line;
mod matching;
mod merge;
mod parse;
mod part;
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
    line::{Anchor, Line},
    merge::Key,
    part::{Part, Undo, apply, apply_to, merge_parts, merge_parts_by, revert_all},
    yaml::has_empty_value,
};

#[cfg(test)]
mod tests;
