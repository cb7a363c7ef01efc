//! Finds the settings of an INI file, in whatever encoding it has.
//!
//! systemd continues a line that ends in a backslash. Python's configparser, and so dnf, continues
//! a line that a deeper line follows. A row is in doubt where the two would find other settings.

use std::ops::Range;

use crate::{
    bytes::{bare, end_of_line, fault, indent},
    error::Error,
};

const DEEPER: &str = "this line and a setting next to it are indented differently, so some programs read them as one value; give them the same indent";
const BACKSLASH: &str = "this value has a line that ends in a backslash, and some programs read the next line as a setting; indent the next line, or remove the backslash";
const PADDED: &str = "programs differ on whether the spaces inside these brackets are part of the section's name; remove them";

/// One line, with those that continue it.
pub struct Row<'a> {
    pub section: Option<&'a [u8]>,
    pub kind: Kind<'a>,
    /// With its line end.
    pub whole: Range<usize>,
    /// The indent that a setting needs to follow this one without continuing it.
    pub margin: &'a [u8],
    /// Why programs read the row in different ways, and what to do about that.
    pub doubt: Option<&'static str>,
}

pub enum Kind<'a> {
    Header,
    /// A key may stand alone, with no value.
    Setting {
        key: &'a [u8],
        value: Option<Range<usize>>,
    },
    /// With the key, if it looks like a setting that is commented out.
    Comment(Option<&'a [u8]>),
    Blank,
}

pub fn scan(text: &[u8]) -> Result<Vec<Row<'_>>, Error> {
    let (mut rows, mut section, mut start) = (Vec::<Row<'_>>::new(), None, 0);
    // The last setting that continues no other in configparser.
    let mut open: Option<usize> = None;
    while start < text.len() {
        let (mut end, mut doubt) = (end_of_line(text, start), None);
        let line = bare(&text[start..end]);
        let kind = match line.trim_ascii() {
            [] => Kind::Blank,
            [b'#' | b';', rest @ ..] => Kind::Comment(key_of(rest.trim_ascii())),
            [b'[', rest @ ..] => {
                let unclosed = || fault(text, start, "this section's name has no closing ]");
                let name = section_name(rest).ok_or_else(unclosed)?;
                section = Some(name.trim_ascii());
                doubt = (name.trim_ascii() != name).then_some(PADDED);
                Kind::Header
            }
            _ => match delimiter(line) {
                None => Kind::Setting { key: line.trim_ascii(), value: None },
                Some(at) => {
                    (end, doubt) = continuation(text, start)?;
                    let from = start + at + 1 + indent(&line[at + 1..]);
                    // A blank line after a backslash ends the value, and is part of it.
                    let value = bare(&text[from..end]);
                    let ends_blank = value
                        .rsplit(|it| *it == b'\n')
                        .next()
                        .is_some_and(|it| it.trim_ascii().is_empty());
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
                    (doubt, rows[above].doubt) = (Some(DEEPER), Some(DEEPER));
                    margin = rows[above].margin;
                }
                None => open = (!matches!(kind, Kind::Header)).then_some(rows.len()),
            }
        }
        rows.push(Row { section, kind, whole: start..end, margin, doubt });
        start = end;
    }
    Ok(rows)
}

/// A name may hold brackets, and a comment may follow it.
fn section_name(rest: &[u8]) -> Option<&[u8]> {
    let first = rest.iter().position(|it| *it == b']')?;
    let header = rest[first..].split(|it| matches!(it, b'#' | b';')).next()?;
    Some(&rest[..first + header.iter().rposition(|it| *it == b']')?])
}

/// A colon counts only after one word, because some formats have colons in their keys.
fn delimiter(line: &[u8]) -> Option<usize> {
    let equals = line.iter().position(|it| *it == b'=');
    let is_delimiter = |at: &usize| {
        is_word(line[..*at].trim_ascii())
            && (equals.is_none() || line.get(at + 1).is_some_and(u8::is_ascii_whitespace))
    };
    line.iter().position(|it| *it == b':').filter(is_delimiter).or(equals)
}

/// Gives the end of the setting that starts at `start`, and any doubt about that.
fn continuation(text: &[u8], start: usize) -> Result<(usize, Option<&'static str>), Error> {
    let is_open = |line: &[u8]| line.iter().rev().take_while(|it| **it == b'\\').count() % 2 == 1;
    let mut end = end_of_line(text, start);
    let first = bare(&text[start..end]);
    let (mut continues, mut doubt, mut at) = (is_open(first), None, end);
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
                return Err(fault(text, from, message));
            }
            line if continues && !is_deeper && is_like_setting(line) => doubt = Some(BACKSLASH),
            _ if continues => {}
            [b'[', ..] => break,
            line if is_deeper && !is_like_setting(line) => {}
            _ => break,
        }
        (continues, end) = (is_open(next), at);
    }
    Ok((end, doubt))
}

fn is_word(text: &[u8]) -> bool {
    !text.is_empty() && text.iter().all(|it| it.is_ascii_alphanumeric() || b"_-.".contains(it))
}

/// Tells `a key = value` from a URL, a flag or a requirement such as `name>=2`.
fn is_like_setting(line: &[u8]) -> bool {
    let key = line.iter().position(|it| *it == b'=').map(|at| &line[..at]);
    key.is_some_and(|key| !key.starts_with(b"-") && !key.iter().any(|it| b"/?<>\"".contains(it)))
}

fn key_of(line: &[u8]) -> Option<&[u8]> {
    let key = line[..line.iter().position(|it| *it == b'=')?].trim_ascii_end();
    is_word(key).then_some(key)
}
