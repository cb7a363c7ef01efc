//! Finds the settings of an INI file, in any ASCII-compatible encoding.
//!
//! systemd continues a line that ends in a backslash. Python's configparser, which dnf uses, continues a line
//! if the next is indented further. A row is ambiguous if the two would find different settings.

use std::ops::Range;

use crate::{
    bytes::{bare, end_of_line, ends_in_backslash, indent, start_of_line, syntax_error},
    error::Error,
};

const INDENT_DIFFERS: &str = "this line and a setting next to it are indented differently, so some programs read them as one value; give them the same indent";
const BACKSLASH: &str = "this value has a line that ends in a backslash, and some programs read the next line as a setting; indent the next line, or remove the backslash";
const PADDED: &str = "programs differ on whether the spaces inside these brackets are part of the section's name; remove them";

/// A line together with its continuation lines.
pub struct Row<'a> {
    pub section: Option<&'a [u8]>,
    pub kind: Kind<'a>,
    /// The bytes of the row, including its line end.
    pub whole: Range<usize>,
    /// The indent that a following setting must have to not continue this row.
    pub margin: &'a [u8],
    /// If programs read the row in different ways, a message with the cause and the fix.
    pub ambiguity: Option<&'static str>,
}

pub enum Kind<'a> {
    Header,
    /// A key, and its value if it has one.
    Setting {
        key: &'a [u8],
        value: Option<Range<usize>>,
    },
    /// A comment, with its key if it looks like a commented-out setting.
    Comment(Option<&'a [u8]>),
    Blank,
}

pub fn scan(text: &[u8]) -> Result<Vec<Row<'_>>, Error> {
    let (mut rows, mut section, mut start) = (Vec::<Row<'_>>::new(), None, 0);
    // The last setting that configparser doesn't read as a continuation of another.
    let mut open: Option<usize> = None;
    while start < text.len() {
        let (mut end, mut ambiguity) = (end_of_line(text, start), None);
        let line = bare(&text[start..end]);
        let kind = match line.trim_ascii() {
            [] => Kind::Blank,
            [b'#' | b';', rest @ ..] => Kind::Comment(key_of(rest.trim_ascii())),
            [b'[', rest @ ..] => {
                let unclosed = || syntax_error(text, start, "this section's name has no closing ]");
                let name = section_name(rest).ok_or_else(unclosed)?;
                section = Some(name.trim_ascii());
                ambiguity = (name.trim_ascii() != name).then_some(PADDED);
                Kind::Header
            }
            _ => match delimiter(line) {
                None => Kind::Setting { key: line.trim_ascii(), value: None },
                Some(at) => {
                    (end, ambiguity) = continuation(text, start)?;
                    let from = start + at + 1 + indent(&line[at + 1..]);
                    // A blank line after a backslash ends the value, and is part of it.
                    let value = bare(&text[from..end]);
                    let last = &value[start_of_line(value, value.len())..];
                    let ends_blank = last.trim_ascii().is_empty();
                    let value =
                        from..from + if ends_blank { value } else { value.trim_ascii_end() }.len();
                    Kind::Setting { key: line[..at].trim_ascii(), value: Some(value) }
                }
            },
        };
        let mut margin = &line[..indent(line)];
        if matches!(kind, Kind::Header | Kind::Setting { .. }) {
            match open.filter(|above| margin.len() > rows[*above].margin.len()) {
                Some(above) => {
                    (ambiguity, rows[above].ambiguity) =
                        (Some(INDENT_DIFFERS), Some(INDENT_DIFFERS));
                    margin = rows[above].margin;
                }
                None => open = (!matches!(kind, Kind::Header)).then_some(rows.len()),
            }
        }
        rows.push(Row { section, kind, whole: start..end, margin, ambiguity });
        start = end;
    }
    Ok(rows)
}

/// Returns the section's name from the text after `[`. The name may contain brackets, and a comment may follow.
fn section_name(rest: &[u8]) -> Option<&[u8]> {
    let first = rest.iter().position(|it| *it == b']')?;
    let header = rest[first..].split(|it| matches!(it, b'#' | b';')).next()?;
    Some(&rest[..first + header.iter().rposition(|it| *it == b']')?])
}

/// Finds the `=` or `:` after the key. A colon counts only after one word, because some keys contain colons.
fn delimiter(line: &[u8]) -> Option<usize> {
    let equals = line.iter().position(|it| *it == b'=');
    let is_delimiter = |at: &usize| {
        is_word(line[..*at].trim_ascii())
            && (equals.is_none() || line.get(at + 1).is_some_and(u8::is_ascii_whitespace))
    };
    line.iter().position(|it| *it == b':').filter(is_delimiter).or(equals)
}

/// Returns the end of the setting that starts at `start`, and a message if programs disagree about it.
fn continuation(text: &[u8], start: usize) -> Result<(usize, Option<&'static str>), Error> {
    let mut end = end_of_line(text, start);
    let first = bare(&text[start..end]);
    let (mut continues, mut ambiguity, mut at) = (ends_in_backslash(first), None, end);
    while at < text.len() {
        let (from, next) = (at, bare(&text[at..end_of_line(text, at)]));
        at = end_of_line(text, at);
        let is_deeper = indent(next) > indent(first);
        match next.trim_ascii() {
            [b'#' | b';', ..] => continue,
            [] if continues => {}
            [] => continue,
            [b'[', ..] if continues && !is_deeper => {
                let message = "the line above ends in a backslash, so some programs don't see this section; remove the backslash";
                return Err(syntax_error(text, from, message));
            }
            line if continues && !is_deeper && is_like_setting(line) => ambiguity = Some(BACKSLASH),
            _ if continues => {}
            [b'[', ..] => break,
            line if is_deeper && !is_like_setting(line) => {}
            _ => break,
        }
        (continues, end) = (ends_in_backslash(next), at);
    }
    Ok((end, ambiguity))
}

fn is_word(text: &[u8]) -> bool {
    !text.is_empty() && text.iter().all(|it| it.is_ascii_alphanumeric() || b"_-.".contains(it))
}

/// Distinguishes `a key = value` from a URL, a flag or a requirement such as `name>=2`.
fn is_like_setting(line: &[u8]) -> bool {
    let key = line.iter().position(|it| *it == b'=').map(|at| &line[..at]);
    key.is_some_and(|key| !key.starts_with(b"-") && !key.iter().any(|it| b"/?<>\"".contains(it)))
}

fn key_of(line: &[u8]) -> Option<&[u8]> {
    let key = line[..line.iter().position(|it| *it == b'=')?].trim_ascii_end();
    is_word(key).then_some(key)
}
