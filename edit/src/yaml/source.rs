//! Finds the lines that each key of a block mapping occupies.

use std::{ops::Range, rc::Rc};

use super::{
    build,
    tree::{Kind, Node, Pair},
};
use crate::error::Error;

pub struct Source<'a> {
    text: &'a str,
    pub root: Rc<Node>,
    pub lines: Vec<&'a str>,
    starts: Vec<usize>,
}

/// A `key: value` pair of a block mapping.
pub struct Entry<'a> {
    pub value: &'a Node,
    pub indent: usize,
    /// The lines from this key to the next key.
    reach: Range<usize>,
    /// The line and column after the colon, or after a `? key` that has none.
    head_end: (usize, usize),
    has_colon: bool,
}

/// The part of a path that leads through block mappings.
pub struct Trail<'a> {
    pub entries: Vec<Entry<'a>>,
    /// If a block mapping lacks the next key of the path, that mapping and its last entry.
    pub missing_in: Option<(&'a Node, Entry<'a>)>,
}

impl<'a> Source<'a> {
    pub fn new(text: &'a str) -> Result<Self, Error> {
        let starts = [0].into_iter().chain(text.match_indices('\n').map(|(at, _)| at + 1));
        let (starts, lines) = (starts.collect(), text.lines().collect());
        Ok(Self { text, root: build::tree(text)?, lines, starts })
    }

    /// Returns the index of the line that holds `byte`.
    pub fn line_at(&self, byte: usize) -> usize {
        let line = self.starts.partition_point(|start| *start <= byte) - 1;
        line.min(self.lines.len().saturating_sub(1))
    }

    pub fn follow(&self, path: &[String]) -> Trail<'_> {
        let mut trail = Trail { entries: Vec::new(), missing_in: None };
        for name in path {
            let parent = trail.entries.last();
            let table = parent.map_or(&*self.root, |parent| parent.value);
            let Kind::Table { pairs, flow: false } = &table.kind else { break };
            let first = pairs.first().map(|pair| self.line_at(pair.key.bytes.start));
            if first.is_none_or(|first| parent.is_some_and(|parent| first <= parent.head_end.0)) {
                break;
            }
            let end = parent.map_or(self.lines.len(), |parent| parent.reach.end);
            match pairs.iter().position(|pair| pair.name == *name && !pair.merges()) {
                Some(at) => trail.entries.push(self.entry(table, at, end)),
                None => {
                    trail.missing_in = Some((table, self.entry(table, pairs.len() - 1, end)));
                    break;
                }
            }
        }
        trail
    }

    /// Returns the first line of a pair, which may be a `?` on a line above the key.
    fn first_line(&self, pair: &Pair) -> usize {
        let line = self.line_at(pair.key.bytes.start);
        let above = self.lines[..line].iter().rposition(|line| !is_blank_or_comment(line));
        let is_mark = |above: &str| {
            indent_of(above) < indent_of(self.lines[line])
                && above.split_whitespace().next() == Some("?")
        };
        above.filter(|at| is_mark(self.lines[*at])).unwrap_or(line)
    }

    fn entry<'b>(&self, table: &'b Node, at: usize, end: usize) -> Entry<'b> {
        let pair = &table.pairs()[at];
        let first = self.first_line(pair);
        let end = table.pairs().get(at + 1).map_or(end, |next| self.first_line(next));
        let mut rest = self.text.get(pair.key.bytes.end..).unwrap_or_default().trim_start();
        while rest.starts_with('#') {
            rest = rest.split_once('\n').unwrap_or_default().1.trim_start();
        }
        let has_colon = rest.starts_with(':');
        let byte = if has_colon { self.text.len() - rest.len() + 1 } else { pair.key.bytes.end };
        let line = self.line_at(byte);
        Entry {
            value: &pair.value,
            indent: indent_of(self.lines[first]),
            reach: first..end.max(line + 1),
            head_end: (line, (byte - self.starts[line]).min(self.lines[line].len())),
            has_colon,
        }
    }

    /// Returns the lines from the entry's key to the end of its value.
    pub fn lines_of(&self, entry: &Entry<'_>) -> Range<usize> {
        let mut end = entry.head_end.0 + 1;
        let mut in_scalar = opens_block_scalar(self.lines[end - 1]);
        for at in entry.head_end.0 + 1..entry.reach.end {
            let line = self.lines[at];
            // Inside a block scalar, a line that looks like a comment is text.
            let is_text = in_scalar && indent_of(line) > entry.indent && !line.trim().is_empty();
            if is_text || !(is_blank_or_comment(line) || line.starts_with("...")) {
                end = at + 1;
                in_scalar |= opens_block_scalar(line);
            }
        }
        // With `|+`, the blank lines at the end of a block scalar are part of the value.
        if let Kind::Quoted(text) = &entry.value.last().kind
            && in_scalar
        {
            let kept = (text.len() - text.trim_end_matches('\n').len()).saturating_sub(1);
            let below = self.lines[end..entry.reach.end].iter().take(kept);
            end += below.take_while(|line| line.trim().is_empty()).count();
        }
        entry.reach.start..end
    }

    /// Returns the comment lines in a block mapping that are outside all of its values.
    pub fn comments_between_keys(&self, table: &Entry<'_>) -> impl Iterator<Item = &str> {
        let lines_of = |at: usize| self.lines_of(&self.entry(table.value, at, table.reach.end));
        let values = Vec::from_iter((0..table.value.pairs().len()).map(lines_of));
        let inside = table.head_end.0 + 1..self.lines_of(table).end;
        let between = inside.filter(move |at| !values.iter().any(|lines| lines.contains(at)));
        between.map(|at| self.lines[at]).filter(|line| line.trim_start().starts_with('#'))
    }

    fn after_head(&self, entry: &Entry<'_>) -> &str {
        &self.lines[entry.head_end.0][entry.head_end.1..]
    }

    /// Returns true if the entry is written as `key:`, and not as `? key`.
    pub fn is_simple(&self, entry: &Entry<'_>) -> bool {
        entry.has_colon && entry.head_end.0 == entry.reach.start
    }

    /// Returns true if the entry's value starts on a later line, and has no anchor or tag.
    pub fn is_bare(&self, entry: &Entry<'_>) -> bool {
        is_blank_or_comment(self.after_head(entry))
            && entry.value.anchor.is_none()
            && entry.value.tag.is_none()
    }

    /// Returns the text after the colon, with the key's indent removed from the later lines.
    pub fn raw_of(&self, entry: &Entry<'_>) -> String {
        let rest = self.lines[entry.head_end.0 + 1..self.lines_of(entry).end].iter();
        let rest = rest.map(|line| &line[indent_of(line).min(entry.indent)..]);
        Vec::from_iter([self.after_head(entry)].into_iter().chain(rest)).join("\n")
    }

    /// Returns the range of lines to replace, and the new lines that give the entry this raw value.
    pub fn set(&self, entry: &Entry<'_>, raw: &str) -> (Range<usize>, Vec<String>) {
        let ((line, column), end) = (entry.head_end, self.lines_of(entry).end);
        match entry.has_colon {
            true => (line..end, indented(&self.lines[line][..column], raw, entry.indent)),
            false => (end..end, indented(&(" ".repeat(entry.indent) + ":"), raw, entry.indent)),
        }
    }
}

pub fn indented(key: &str, raw: &str, indent: usize) -> Vec<String> {
    let line = |(at, line): (usize, &str)| match at {
        0 => format!("{key}{line}"),
        _ if line.is_empty() => String::new(),
        _ => " ".repeat(indent) + line,
    };
    raw.split('\n').enumerate().map(line).collect()
}

fn opens_block_scalar(line: &str) -> bool {
    let header = line.split(" #").next().unwrap_or(line);
    [line, header].iter().any(|text| {
        let indicator = |c: char| c == '+' || c == '-' || c.is_ascii_digit();
        text.trim_end().trim_end_matches(indicator).ends_with(['|', '>'])
    })
}

pub fn is_blank_or_comment(text: &str) -> bool {
    text.trim().is_empty() || text.trim_start().starts_with('#')
}

pub fn indent_of(line: &str) -> usize {
    line.len() - line.trim_start_matches(' ').len()
}
