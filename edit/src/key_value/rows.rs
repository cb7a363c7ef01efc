//! Finds the keys in lines of the form `KEY value`, in any ASCII-compatible encoding.

use std::{collections::HashMap, ops::Range};

use serde::{Deserialize, Serialize};

use crate::{
    bytes::{Lines, RawBytes, bare, indent},
    ssh::Ssh,
    words::canonical,
};

/// chrony takes each of these for the start of a comment. Other programs have no key that starts with one.
const COMMENT_MARKS: &[u8] = b"#;!%";

/// Identifies a key within its file.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) struct Place {
    /// The header of the section, in an OpenSSH file.
    pub section: Option<String>,
    /// The key in lowercase.
    pub key: String,
}

/// A line that is neither blank nor a comment. The ranges are positions in the line.
pub(super) struct Row<'a> {
    pub line: &'a [u8],
    pub key: Range<usize>,
    /// If the key has no value, this is the empty range at the key's end.
    pub value: Range<usize>,
}

impl<'a> Row<'a> {
    pub fn parse(line: &'a [u8], ssh: Option<Ssh>) -> Option<Self> {
        let text = line.trim_ascii_end();
        let start = indent(text);
        if COMMENT_MARKS.contains(text.get(start)?) {
            return None;
        }
        let ends_key = |it: &u8| it.is_ascii_whitespace() || *it == b'=';
        let end = text[start..].iter().position(ends_key).map_or(text.len(), |at| start + at);
        let mut from = end + indent(&text[end..]);
        if text.get(from) == Some(&b'=') {
            from += 1 + indent(&text[from + 1..]);
        }
        let value = if ssh.is_some() { without_comment(&text[from..]) } else { &text[from..] };
        let value = if value.is_empty() { end..end } else { from..from + value.len() };
        Some(Self { line, key: start..end, value })
    }

    pub fn name(&self) -> &'a [u8] {
        &self.line[self.key.clone()]
    }

    pub fn folded_name(&self) -> String {
        String::from_utf8_lossy(self.name()).to_ascii_lowercase()
    }

    /// Returns the value with one space between its words.
    pub fn words(&self) -> RawBytes {
        RawBytes(canonical(&self.line[self.value.clone()]).into_owned())
    }

    pub fn has_equals_sign(&self) -> bool {
        self.line[self.key.end..].trim_ascii_start().starts_with(b"=")
    }

    /// If the line opens a section, returns the section's name.
    pub fn header(&self, ssh: Option<Ssh>) -> Option<String> {
        const CRITERIA: [&str; 8] =
            ["address", "all", "group", "host", "localaddress", "localport", "rdomain", "user"];
        if !ssh?.opens_section(self.line) {
            return None;
        }
        // OpenSSH ignores the case of a criterion, but not the case of the names that follow it.
        let value = String::from_utf8_lossy(&self.line[self.value.clone()]);
        let fold = |(nth, word): (usize, &str)| match word.to_ascii_lowercase() {
            folded if nth % 2 == 0 && CRITERIA.contains(&&*folded) => folded,
            _ => word.to_owned(),
        };
        let words = Vec::from_iter(value.split_ascii_whitespace().enumerate().map(fold));
        Some(format!("{} {}", self.folded_name(), words.join(" ")))
    }
}

/// OpenSSH ends a value at a word that starts with `#` and is not in quotes.
fn without_comment(value: &[u8]) -> &[u8] {
    let (mut quote, mut starts_word) = (None, true);
    for (at, byte) in value.iter().enumerate() {
        match (quote, byte) {
            (Some(open), _) if open == byte => quote = None,
            (None, b'"' | b'\'') => quote = Some(byte),
            (None, b'#') if starts_word => return value[..at].trim_ascii_end(),
            _ => {}
        }
        starts_word = byte.is_ascii_whitespace();
    }
    value
}

/// The keys of a file, with the numbers of their lines.
#[derive(Default)]
pub(super) struct Index<'a> {
    rows: HashMap<Place, Vec<(usize, Row<'a>)>>,
    /// The last commented-out default of each key, such as `#Port 22`.
    pub defaults: HashMap<Place, usize>,
    /// For each section, the lines of its last header and of its last key. They are equal if it has no key.
    pub sections: HashMap<String, (usize, usize)>,
}

impl<'a> Index<'a> {
    pub fn of(lines: &'a Lines, ssh: Option<Ssh>) -> Self {
        let (mut index, mut section) = (Self::default(), None::<String>);
        for (at, line) in lines.iter().enumerate() {
            let Some(row) = Row::parse(line, ssh) else {
                // A comment with a space after its mark is usually prose.
                let rest = bare(line).trim_ascii_start().get(1..).filter(|it| indent(it) == 0);
                if let Some(row) = rest.and_then(|it| Row::parse(it, ssh)) {
                    let place = Place { section: section.clone(), key: row.folded_name() };
                    index.defaults.insert(place, at);
                }
                continue;
            };
            if let Some(name) = row.header(ssh) {
                index.sections.insert(name.clone(), (at, at));
                section = Some(name);
                continue;
            }
            if let Some((_, last)) = section.as_ref().and_then(|it| index.sections.get_mut(it)) {
                *last = at;
            }
            let place = Place { section: section.clone(), key: row.folded_name() };
            index.rows.entry(place).or_default().push((at, row));
        }
        index
    }

    pub fn find(&self, place: &Place) -> &[(usize, Row<'a>)] {
        self.rows.get(place).map_or(&[], Vec::as_slice)
    }

    pub fn values(&self, place: &Place) -> Vec<RawBytes> {
        self.find(place).iter().map(|(_, row)| row.words()).collect()
    }
}
