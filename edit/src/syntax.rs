//! What a merge needs of a format.

use serde_json::Value;

use super::error::Error;

/// A replaced value goes into the ledger, which can't be read back beyond 128 levels.
pub const MAX_DEPTH: usize = 64;

/// A parser needs up to two kilobytes for each, so this bounds the memory that an edit takes.
pub const MAX_VALUES: usize = 100_000;

/// A path, and the raw value to put there. With no value, the key is removed.
pub type Put<'a> = (&'a [String], Option<&'a str>);

/// The one key of a document that holds a list's item.
pub const ITEM: &str = "value";

/// Texts have LF line ends here. A `raw` value is a value's text, in a form of the format's choosing.
/// Every method but `parse` takes only a text that parses.
pub trait Syntax {
    /// The meaning. An empty text is an empty table.
    fn parse(&self, text: &str) -> Result<Value, Error>;
    fn content<'a>(&self, text: &'a str) -> Result<Box<dyn Content + 'a>, Error>;
    fn spelling<'a>(&self, text: &'a str) -> Result<Box<dyn Spelling + 'a>, Error>;
    /// Makes the tables on the way too. No path may lead through another.
    fn put(&self, text: &str, puts: &[Put<'_>]) -> Result<String, Error>;
    /// An item of the list at `path`, as a document with the one key [`ITEM`].
    fn item(&self, text: &str, path: &[String], index: usize) -> Result<String, Error>;
    /// Puts such a document's item in place of that at `index`, or with no index at the end.
    fn put_item(
        &self,
        text: &str,
        path: &[String],
        index: Option<usize>,
        item: Option<&str>,
    ) -> Result<String, Error>;
    /// Why a change at `path` went wrong, if the format knows.
    fn hindrance(&self, _text: &str, _path: &[String], _removes: bool) -> Option<String> {
        None
    }
}

/// How a file's values are written.
pub trait Spelling {
    /// To put back in the same text.
    fn raw(&self, path: &[String]) -> Result<String, Error>;
    fn borrowed(&self, _path: &[String]) -> Option<Borrowed> {
        None
    }
}

/// An edit's own text.
pub trait Content {
    /// The keys of the table at `path`, as they are ordered in the text.
    fn keys(&self, path: &[String]) -> Result<Vec<String>, Error>;
    /// To put in another text.
    fn raw(&self, path: &[String]) -> Result<String, Error>;
}

/// The first key of a path, by index, whose value is written somewhere else.
#[derive(Clone, Copy, PartialEq)]
pub enum Borrowed {
    Inherited(usize),
    /// Never the last key, whose value is simply replaced.
    Alias(usize),
}

pub fn get<'a>(root: &'a Value, path: &[String]) -> Option<&'a Value> {
    path.iter().try_fold(root, |value, key| value.get(key))
}

pub fn dotted(path: &[String]) -> String {
    let plain = |key: &String| {
        !key.is_empty() && key.chars().all(|c| c.is_ascii_alphanumeric() || c == '_' || c == '-')
    };
    path.iter()
        .map(|key| if plain(key) { key.clone() } else { format!("{key:?}") })
        .collect::<Vec<_>>()
        .join(".")
}

/// For a path that the parsed meaning has, and the text's own structure doesn't.
pub fn lost(path: &[String]) -> Error {
    Error::Refused(format!("{} can't be found in the text", dotted(path)))
}

pub fn too_deep() -> Error {
    Error::Refused(format!("is nested deeper than the limit of {MAX_DEPTH} levels"))
}

pub fn too_many_values() -> Error {
    Error::Refused(format!("is over the limit of {MAX_VALUES} keys and values"))
}
