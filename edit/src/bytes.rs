//! A file as lines of bytes, in whatever encoding it has.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::error::Error;

/// Limits memory, because each line is a separate allocation.
const MAX_LINES: usize = 250_000;

/// The lines of a file, each with its line end.
pub type Lines = Vec<Vec<u8>>;

/// Bytes from a file, which are serialized as a string without loss. A byte that is not UTF-8 becomes two
/// Unicode noncharacters, one for each half of the byte.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub struct RawBytes(pub Vec<u8>);

const NIBBLES: [char; 16] = [
    '\u{fdd0}', '\u{fdd1}', '\u{fdd2}', '\u{fdd3}', '\u{fdd4}', '\u{fdd5}', '\u{fdd6}', '\u{fdd7}',
    '\u{fdd8}', '\u{fdd9}', '\u{fdda}', '\u{fddb}', '\u{fddc}', '\u{fddd}', '\u{fdde}', '\u{fddf}',
];

impl From<RawBytes> for String {
    fn from(RawBytes(bytes): RawBytes) -> Self {
        let halves = |byte: u8| [NIBBLES[usize::from(byte >> 4)], NIBBLES[usize::from(byte & 15)]];
        let mut text = Self::new();
        for chunk in bytes.utf8_chunks() {
            for c in chunk.valid().chars() {
                match NIBBLES.contains(&c) {
                    true => text.extend(c.to_string().bytes().flat_map(halves)),
                    false => text.push(c),
                }
            }
            text.extend(chunk.invalid().iter().copied().flat_map(halves));
        }
        text
    }
}

impl From<String> for RawBytes {
    fn from(text: String) -> Self {
        let half = |c: char| (0u8..).zip(NIBBLES).find_map(|(half, of)| (of == c).then_some(half));
        let (mut bytes, mut chars) = (Vec::new(), text.chars().peekable());
        while let Some(c) = chars.next() {
            match half(c).and_then(|high| Some(high << 4 | half(*chars.peek()?)?)) {
                Some(byte) => bytes.extend(chars.next().map(|_| byte)),
                None => bytes.extend(c.encode_utf8(&mut [0; 4]).as_bytes()),
            }
        }
        Self(bytes)
    }
}

/// Checks that the file can be edited, and returns its UTF-8 byte order mark and the rest. UTF-16 and UTF-32
/// are refused, because adding UTF-8 text would corrupt such a file.
pub fn editable(bytes: &[u8]) -> Result<(&[u8], &[u8]), Error> {
    if bytes.len() > MAX_LINES && bytes.iter().filter(|it| **it == b'\n').count() > MAX_LINES {
        return Err(Error::Refused(format!("is over the limit of {MAX_LINES} lines")));
    }
    let wide = match bytes {
        [0xef, 0xbb, 0xbf, ..] => return Ok(bytes.split_at(3)),
        [0xff, 0xfe, 0, 0, ..] | [0, 0, 0xfe, 0xff, ..] => "UTF-32",
        [1..=255, 0, 0, 0, 1..=255, 0, 0, 0, ..] | [0, 0, 0, 1..=255, 0, 0, 0, 1..=255, ..] => {
            "UTF-32"
        }
        [0xff, 0xfe, ..]
        | [0xfe, 0xff, ..]
        | [1..=255, 0, 1..=255, 0, ..]
        | [0, 1..=255, 0, 1..=255, ..] => "UTF-16",
        _ => return Ok(bytes.split_at(0)),
    };
    Err(Error::Refused(format!("is {wide} text, which can't be edited; save it as UTF-8")))
}

/// Returns the line end that the first line uses.
pub fn line_end(text: &[u8]) -> &'static str {
    let first = text.split_inclusive(|byte| *byte == b'\n').next().unwrap_or_default();
    if first.ends_with(b"\r\n") { "\r\n" } else { "\n" }
}

pub fn split(text: &[u8]) -> Lines {
    text.split_inclusive(|byte| *byte == b'\n').map(<[u8]>::to_vec).collect()
}

pub fn bare(line: &[u8]) -> &[u8] {
    line.strip_suffix(b"\n").map_or(line, |line| line.strip_suffix(b"\r").unwrap_or(line))
}

/// Joins the lines, and adds `end` to each line that lacks a line end and is not the last.
pub fn join(mut lines: Lines, end: &str) -> Vec<u8> {
    let unended = lines.iter_mut().rev().skip(1).filter(|line| !line.ends_with(b"\n"));
    unended.for_each(|line| line.extend(end.bytes()));
    lines.concat()
}

/// Inserts lines at `at`. Returns the line end that had to be added to the line above, if any.
pub fn insert(lines: &mut Lines, at: usize, new: Lines, end: &str) -> String {
    let unended = lines[..at].last_mut().filter(|last| !last.ends_with(b"\n"));
    let added = unended.map(|last| last.extend(end.bytes())).map_or("", |()| end);
    lines.splice(at..at, new);
    added.to_owned()
}

pub fn replace(lines: &mut Lines, range: Range<usize>, was: Option<&RawBytes>, added_end: &str) {
    let was_appended = was.is_none() && range.end == lines.len();
    lines.splice(range, was.map(|was| was.0.clone()));
    let last = lines.last_mut().filter(|last| was_appended && last.ends_with(added_end.as_bytes()));
    if let Some(last) = last {
        last.truncate(last.len() - added_end.len());
    }
}

fn is_unended(text: &[u8]) -> bool {
    text.last().is_some_and(|last| *last != b'\n')
}

pub fn with_final_line_end(text: &[u8]) -> Vec<u8> {
    [text, if is_unended(text) { line_end(text).as_bytes() } else { b"" }].concat()
}

/// Removes the last line end of `new` if `old` had none.
pub fn ended_like(mut new: Vec<u8>, old: &[u8]) -> Vec<u8> {
    if is_unended(old)
        && let Some(rest) = new.strip_suffix(line_end(old).as_bytes())
    {
        new.truncate(rest.len());
    }
    new
}

/// A range of a text, and the bytes that replace it.
pub type Splice = (Range<usize>, Vec<u8>);

/// Applies the splices, whose ranges must not overlap. Insertions at the same offset keep their order.
pub fn spliced(text: &[u8], mut splices: Vec<Splice>) -> Vec<u8> {
    splices.sort_by_key(|(range, _)| (range.start, range.end));
    let (mut new, mut at) = (Vec::with_capacity(text.len()), 0);
    for (range, bytes) in splices {
        new.extend(&text[at..range.start.max(at)]);
        new.extend(bytes);
        at = range.end.max(at);
    }
    new.extend(&text[at..]);
    new
}

/// Returns the offset after the line that holds the byte at `from`.
pub fn end_of_line(text: &[u8], from: usize) -> usize {
    text[from..].iter().position(|it| *it == b'\n').map_or(text.len(), |at| from + at + 1)
}

pub fn start_of_line(text: &[u8], at: usize) -> usize {
    text[..at].iter().rposition(|it| *it == b'\n').map_or(0, |at| at + 1)
}

/// Returns true if the line ends with a backslash that is not escaped.
pub fn ends_in_backslash(line: &[u8]) -> bool {
    line.iter().rev().take_while(|it| **it == b'\\').count() % 2 == 1
}

pub fn indent(line: &[u8]) -> usize {
    line.len() - line.trim_ascii_start().len()
}

/// Replaces each LF with `end`.
pub fn with_line_ends(text: &[u8], end: &str) -> Vec<u8> {
    Vec::from_iter(text.split(|it| *it == b'\n')).join(end.as_bytes())
}

pub fn without_cr(text: &[u8]) -> RawBytes {
    RawBytes(text.iter().copied().filter(|it| *it != b'\r').collect())
}

/// Returns a syntax error for the line that holds the byte at `at`.
pub fn syntax_error(text: &[u8], at: usize, message: &str) -> Error {
    Error::at(text[..at].split(|it| *it == b'\n').count(), 1, message)
}
