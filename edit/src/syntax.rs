//! The traits that TOML, YAML and JSON implement for merging.

use serde_json::Value;

use super::error::Error;

/// A replaced value is stored in the agent's JSON records, which can't be parsed beyond 128 levels.
pub const MAX_DEPTH: usize = 64;

/// Limits memory, because a parser needs up to 2 KB for each value.
pub const MAX_VALUES: usize = 100_000;

/// A path, and the raw value to put there. `None` removes the key.
pub type Put<'a> = (&'a [String], Option<&'a str>);

/// The path of a list, the index of the item to replace, and the new item. With no index the item is appended,
/// and with no new item the old one is removed.
pub type ItemPut<'a> = (&'a [String], Option<usize>, Option<&'a str>);

/// The only key of a document that holds a list item.
pub const ITEM: &str = "value";

/// A format that can be merged. All texts have LF line ends, and every method except `parse` needs a text that
/// parses. A raw value is the text of one value, in a form that the format chooses.
pub trait Syntax {
    /// Parses the text. An empty text is an empty table.
    fn parse(&self, text: &str) -> Result<Value, Error>;
    fn content<'a>(&self, text: &'a str) -> Result<Box<dyn Content + 'a>, Error>;
    fn spelling<'a>(&self, text: &'a str) -> Result<Box<dyn RawValues + 'a>, Error>;
    /// Sets or removes keys, and creates missing tables. No path may be a prefix of another.
    fn put(&self, text: &str, puts: &[Put<'_>]) -> Result<String, Error>;
    /// Returns an item of the list at `path`, as a document with the single key [`ITEM`].
    fn item(&self, text: &str, path: &[String], index: usize) -> Result<String, Error>;
    fn put_item(&self, text: &str, put: ItemPut<'_>) -> Result<String, Error>;
    /// Explains why a change at `path` failed, if the format can tell.
    fn explain_failure(&self, _text: &str, _path: &[String], _removes: bool) -> Option<String> {
        None
    }
}

/// Access to the raw text of the values in a host's file.
pub trait RawValues {
    /// Returns the raw value at `path`, in a form that can be restored to the same file.
    fn raw(&self, path: &[String]) -> Result<String, Error>;
    fn borrowed(&self, _path: &[String]) -> Option<Borrowed> {
        None
    }
}

/// Access to the content of an edit.
pub trait Content {
    /// Returns the keys of the table at `path`, in the order of the text.
    fn keys(&self, path: &[String]) -> Result<Vec<String>, Error>;
    /// Returns the raw value at `path`, in a form that can be put in another file.
    fn raw(&self, path: &[String]) -> Result<String, Error>;
}

/// The index of the first key in a path whose value is written elsewhere in a YAML file.
#[derive(Clone, Copy, PartialEq)]
pub enum Borrowed {
    Inherited(usize),
    /// An alias. This is never the path's last key, because an alias there is simply replaced.
    Alias(usize),
}

pub fn get<'a>(root: &'a Value, path: &[String]) -> Option<&'a Value> {
    path.iter().try_fold(root, |value, key| value.get(key))
}

pub fn dotted(path: &[String]) -> String {
    let plain = |key: &String| {
        !key.is_empty() && key.chars().all(|c| c.is_ascii_alphanumeric() || c == '_' || c == '-')
    };
    let keys = path.iter().map(|key| if plain(key) { key.clone() } else { format!("{key:?}") });
    Vec::from_iter(keys).join(".")
}

/// Returns the error for a path that is in the parsed value, but can't be located in the text.
pub fn not_in_text(path: &[String]) -> Error {
    Error::Refused(format!("{} can't be found in the text", dotted(path)))
}

pub fn too_deep() -> Error {
    Error::Refused(format!("is nested deeper than the limit of {MAX_DEPTH} levels"))
}

pub fn too_many_values() -> Error {
    Error::Refused(format!("is over the limit of {MAX_VALUES} keys and values"))
}
