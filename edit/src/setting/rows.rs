//! Finding the settings of an INI or Env file, in whatever encoding it has.

use std::ops::Range;

use crate::{bytes::bare, error::Error, format::MergeFormat};

/// One line, with those that continue it.
pub struct Row<'a> {
    pub section: Option<&'a [u8]>,
    pub kind: Kind<'a>,
    /// With its line end.
    pub whole: Range<usize>,
}

pub enum Kind<'a> {
    Header,
    /// An INI key may stand alone, with no value.
    Setting {
        key: &'a [u8],
        value: Option<Range<usize>>,
    },
    /// With the key, if it looks like a setting that is commented out.
    Comment(Option<&'a [u8]>),
    Blank,
    /// Shell code in an Env file.
    Other,
}

pub fn scan(format: MergeFormat, text: &[u8]) -> Result<Vec<Row<'_>>, Error> {
    let (mut rows, mut section, mut start) = (Vec::new(), None, 0);
    while start < text.len() {
        let line = bare(&text[start..line_end(text, start)]).trim_ascii();
        let (kind, end) = match line {
            [] => (Kind::Blank, line_end(text, start)),
            [b'#' | b';', rest @ ..] => {
                (Kind::Comment(key_of(rest.trim_ascii())), line_end(text, start))
            }
            _ if format == MergeFormat::Env => assignment(text, start)?,
            [b'[', rest @ ..] => {
                let name = rest.iter().position(|it| *it == b']').map(|at| &rest[..at]);
                let unclosed = || fault(text, start, "this section's name has no closing ]");
                section = Some(name.ok_or_else(unclosed)?.trim_ascii());
                (Kind::Header, line_end(text, start))
            }
            _ => ini_setting(text, start),
        };
        rows.push(Row { section, kind, whole: start..end });
        start = end;
    }
    Ok(rows)
}

/// systemd continues a line that ends in a backslash, and dnf one that a deeper line follows.
fn ini_setting(text: &[u8], start: usize) -> (Kind<'_>, usize) {
    let mut end = line_end(text, start);
    let first = bare(&text[start..end]);
    let Some(equals) = first.iter().position(|it| *it == b'=') else {
        return (Kind::Setting { key: first.trim_ascii(), value: None }, end);
    };
    let mut is_open = first.ends_with(b"\\");
    while end < text.len() {
        let next = bare(&text[end..line_end(text, end)]);
        let is_comment = matches!(next.trim_ascii(), [b'#' | b';', ..]);
        let is_text = !matches!(next.trim_ascii(), [] | [b'#' | b';' | b'[', ..]);
        let hangs = is_text && indent(next) > indent(first) && key_of(next.trim_ascii()).is_none();
        if !(is_open || hangs) {
            break;
        }
        (is_open, end) = (is_comment || next.ends_with(b"\\"), line_end(text, end));
    }
    let from = start + equals + 1 + indent(&first[equals + 1..]);
    let value = from..from + text[from..end].trim_ascii_end().len();
    (Kind::Setting { key: first[..equals].trim_ascii(), value: Some(value) }, end)
}

/// The value goes on over spaces, as systemd reads it, and up to a comment or the next command.
fn assignment(text: &[u8], start: usize) -> Result<(Kind<'_>, usize), Error> {
    let line = &text[start..line_end(text, start)];
    let word = line.trim_ascii_start();
    let word = word.strip_prefix(b"export ").map_or(word, <[u8]>::trim_ascii_start);
    let is_name = |key: &&[u8]| key.iter().all(|it| it.is_ascii_alphanumeric() || *it == b'_');
    let (Some(key), Some(equals)) =
        (key_of(word).filter(is_name), line.iter().position(|it| *it == b'='))
    else {
        return Ok((Kind::Other, start + line.len()));
    };
    let (from, mut quote, mut depth) = (start + equals + 1, None, 0_usize);
    let mut at = from;
    while at < text.len() {
        match (quote, text[at]) {
            (Some(open), byte) if open == byte => quote = None,
            (Some(b'\''), _) => {}
            (_, b'\\') => at += if text[at + 1..].starts_with(b"\r\n") { 2 } else { 1 },
            (Some(_), _) => {}
            (None, open @ (b'"' | b'\'' | b'`')) => quote = Some(open),
            (None, b'(') => depth += 1,
            (None, b')') => depth = depth.saturating_sub(1),
            (None, b'\n' | b';') if depth == 0 => break,
            (None, b'#') if depth == 0 && text[at - 1].is_ascii_whitespace() => break,
            (None, _) => {}
        }
        at += 1;
    }
    if quote.is_some() || depth > 0 || at > text.len() {
        return Err(fault(text, start, "a quote or bracket in this value is never closed"));
    }
    let value = from..from + text[from..at].trim_ascii_end().len();
    Ok((Kind::Setting { key, value: Some(value) }, line_end(text, at)))
}

fn key_of(line: &[u8]) -> Option<&[u8]> {
    let key = line[..line.iter().position(|it| *it == b'=')?].trim_ascii_end();
    let is_word = key.iter().all(|it| it.is_ascii_alphanumeric() || b"_-.".contains(it));
    (is_word && !key.is_empty()).then_some(key)
}

fn line_end(text: &[u8], from: usize) -> usize {
    text[from..].iter().position(|it| *it == b'\n').map_or(text.len(), |at| from + at + 1)
}

fn indent(line: &[u8]) -> usize {
    line.len() - line.trim_ascii_start().len()
}

pub fn fault(text: &[u8], at: usize, message: &str) -> Error {
    let line = text[..at].split(|it| *it == b'\n').count();
    Error::Syntax { line, column: 1, message: message.to_owned() }
}
