//! Replaces the matches of a pattern within lines. No line is added or removed.

use std::collections::HashMap;

use regex::Regex;
use serde::{Deserialize, Serialize};

use super::{
    bytes::{Lines, RawBytes, bare, split},
    error::Error,
    line::Line,
};

/// Limits memory, because every changed line is recorded for Revert.
const MAX_CHANGED_LINES: usize = 1000;
const MAX_LINE_BYTES: usize = 64 << 10;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Replace {
    pub(crate) pattern: String,
    /// The new text, in which `$1` and `${name}` are groups, and `$$` is a dollar sign.
    replacement: String,
    /// What an earlier replacement for this pattern has changed. The edit starts again from those old lines.
    #[serde(skip)]
    earlier: Option<ReplaceUndo>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ReplaceUndo {
    pub(crate) replacement: String,
    lines: Vec<ChangedLine>,
}

/// A line before and after the edit, without its line end.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct ChangedLine {
    index: usize,
    was: RawBytes,
    ours: RawBytes,
    /// The number of lines that the edit left alone and that equal `ours`. Revert must leave that many too.
    twins: usize,
}

enum Piece<'a> {
    Text(&'a str),
    Group(usize),
}

struct Compiled<'a> {
    regex: Regex,
    pieces: Vec<Piece<'a>>,
}

impl Replace {
    /// Refuses a replacement that refers to a group which the pattern lacks.
    pub fn new(pattern: &str, replacement: &str) -> Result<Self, Error> {
        let (pattern, replacement) = (pattern.to_owned(), replacement.to_owned());
        let replace = Self { pattern, replacement, earlier: None };
        replace.compile()?;
        Ok(replace)
    }

    /// Escapes text, so that a pattern matches it literally.
    pub fn text_in_pattern(text: &str) -> String {
        regex::escape(text)
    }

    /// Escapes text, so that a replacement writes it literally.
    pub fn text_in_replacement(text: &str) -> String {
        text.replace('$', "$$")
    }

    fn compile(&self) -> Result<Compiled<'_>, Error> {
        let regex = Line::regex(&self.pattern)?;
        let (mut pieces, mut rest) = (Vec::new(), self.replacement.as_str());
        while let Some((text, after)) = rest.split_once('$') {
            pieces.push(Piece::Text(text));
            let name;
            (name, rest) = match after.as_bytes().first() {
                Some(b'$' | b'0'..=b'9') => after.split_at(1),
                Some(b'{') => after[1..].split_once('}').unwrap_or_default(),
                _ => ("", ""),
            };
            let numbered = name.parse::<usize>().ok().filter(|it| *it < regex.captures_len());
            match numbered.or_else(|| regex.capture_names().position(|it| it == Some(name))) {
                Some(group) => pieces.push(Piece::Group(group)),
                None if name == "$" => pieces.push(Piece::Text("$")),
                None => {
                    let message = "has a `$` that names no group of `match`; write `$1` or `${name}` for a group, and `$$` for a dollar sign";
                    return Err(Error::Refused(message.into()));
                }
            }
        }
        pieces.push(Piece::Text(rest));
        Ok(Compiled { regex, pieces })
    }

    /// Returns this edit as the successor of `earlier`, or `None` if the replacement is the same.
    pub(crate) fn replacing(&self, earlier: &ReplaceUndo) -> Option<Self> {
        let differs = earlier.replacement != self.replacement;
        differs.then(|| Self { earlier: Some(earlier.clone()), ..self.clone() })
    }

    pub(crate) fn would_change(&self, lines: impl Iterator<Item = String>) -> bool {
        let mut lines = lines.peekable();
        lines.peek().is_some()
            && self.compile().is_ok_and(|compiled| lines.any(|line| compiled.changes(&line)))
    }

    /// Two edits contradict each other if they have one pattern, or if each changes the text of the other.
    pub(crate) fn contradicts(&self, other: &Self) -> bool {
        let changes =
            |one: &Self, other: &Self| one.would_change([other.replacement.clone()].into_iter());
        match self.pattern == other.pattern {
            true => self.replacement != other.replacement,
            false => changes(self, other) && changes(other, self),
        }
    }

    pub(crate) fn apply(&self, text: &mut Vec<u8>) -> Result<Option<ReplaceUndo>, Error> {
        let (compiled, mut lines, mut changed) = (self.compile()?, split(text), Vec::new());
        let earlier = self.earlier.as_ref().map(|it| it.locate(&lines)).unwrap_or_default();
        for (index, line) in lines.iter().map(|line| bare(line)).enumerate() {
            let source = RawBytes(earlier.get(&index).copied().unwrap_or(line).to_vec());
            let refuse = |why: &str| Err(Error::at(index + 1, 1, why));
            let Some(new) = compiled.replaced(&String::from(source)) else {
                let limit = MAX_LINE_BYTES >> 10;
                return refuse(&format!("this line would be over the limit of {limit} KiB"));
            };
            let ours = RawBytes::from(new.clone());
            if ours.0 == line {
                continue;
            } else if compiled.changes(&new) {
                return refuse(
                    "`replace` would change this line again on the next pass; write `match` so that it doesn't match the result",
                );
            } else if changed.len() == MAX_CHANGED_LINES {
                return refuse(&format!(
                    "`replace` is over the limit of {MAX_CHANGED_LINES} lines"
                ));
            }
            changed.push(ChangedLine { index, was: RawBytes(line.to_vec()), ours, twins: 0 });
        }
        if changed.is_empty() {
            return Ok(None);
        }
        let copies = positions(&lines);
        for line in &mut changed {
            line.twins = copies.get(&line.ours.0[..]).map_or(0, Vec::len);
        }
        for line in &changed {
            set_text(&mut lines[line.index], &line.ours.0);
        }
        *text = lines.concat();
        Ok(Some(ReplaceUndo { replacement: self.replacement.clone(), lines: changed }))
    }
}

impl Compiled<'_> {
    /// Returns the line with every match replaced, or `None` if a line with a match would be too long.
    fn replaced(&self, line: &str) -> Option<String> {
        let (mut new, mut from) = (String::new(), None);
        for groups in self.regex.captures_iter(line) {
            let whole = groups.get(0)?;
            new += &line[from.unwrap_or(0)..whole.start()];
            from = Some(whole.end());
            for piece in &self.pieces {
                new += match piece {
                    Piece::Text(text) => *text,
                    Piece::Group(group) => groups.get(*group).map_or("", |it| it.as_str()),
                };
                if new.len() > MAX_LINE_BYTES {
                    return None;
                }
            }
        }
        new += &line[from.unwrap_or(0)..];
        (from.is_none() || new.len() <= MAX_LINE_BYTES).then_some(new)
    }

    fn changes(&self, line: &str) -> bool {
        self.replaced(line).is_none_or(|new| new != line)
    }
}

impl ReplaceUndo {
    /// Finds the lines that are still as we wrote them. Returns the old text for each position.
    fn locate(&self, lines: &Lines) -> HashMap<usize, &[u8]> {
        let (mut copies, mut found) = (positions(lines), HashMap::new());
        for line in &self.lines {
            let Some(all) = copies.get_mut(&line.ours.0[..]) else { continue };
            let nearest = (0..all.len()).min_by_key(|nth| all[*nth].abs_diff(line.index));
            if let Some(nth) = nearest
                && all.len() > line.twins
            {
                found.insert(all.remove(nth), &line.was.0[..]);
            }
        }
        found
    }

    pub(crate) fn and(mut self, later: Self) -> Self {
        let mut earlier = std::mem::take(&mut self.lines);
        for mut line in later.lines {
            // The later edit has changed a line of ours, or has met the old line again.
            let same = (0..earlier.len())
                .filter(|at| earlier[*at].ours == line.was || earlier[*at].was == line.was);
            if let Some(at) = same.min_by_key(|at| earlier[*at].index.abs_diff(line.index)) {
                line.was = earlier.remove(at).was;
            }
            self.lines.push(line);
        }
        self.lines.extend(earlier);
        self.lines.sort_by_key(|line| line.index);
        Self { replacement: later.replacement, lines: self.lines }
    }
}

/// Returns the reverted text. A line that someone else has changed since is kept.
pub fn revert(undos: &[&ReplaceUndo], text: &[u8]) -> Vec<u8> {
    let (mut lines, mut waiting) = (split(text), undos.to_vec());
    // If two edits have changed one line, the first finds its line only once the second is reverted.
    loop {
        let count = waiting.len();
        waiting.retain(|undo| {
            let found = undo.locate(&lines);
            found.iter().for_each(|(at, was)| set_text(&mut lines[*at], was));
            found.len() < undo.lines.len()
        });
        if waiting.len() == count {
            return lines.concat();
        }
    }
}

fn positions(lines: &Lines) -> HashMap<&[u8], Vec<usize>> {
    let mut all: HashMap<&[u8], Vec<usize>> = HashMap::new();
    lines.iter().enumerate().for_each(|(at, line)| all.entry(bare(line)).or_default().push(at));
    all
}

/// Replaces the line's text, and keeps its line end.
fn set_text(line: &mut Vec<u8>, text: &[u8]) {
    *line = [text, &line[bare(line).len()..]].concat();
}
