//! Replaces the matches of a pattern within lines. No line is added or removed.

use std::collections::{HashMap, HashSet};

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
    #[serde(default)]
    place: Option<Place>,
}

/// Tells a line from the lines that equal it, even after lines have been inserted or moved.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Place {
    /// The nearest line above that the file has only once, such as the header of a section.
    landmark: RawBytes,
    /// The number of equal lines between the landmark and this line.
    nth_below_landmark: usize,
    /// The number of equal lines above this line.
    nth: usize,
    /// The number of equal lines in the file, including this line.
    copies: usize,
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

    /// Returns the lines of an edited file that this edit stands for: those that it has changed, and those that
    /// already were as it would write them.
    pub fn results_in(&self, text: &str, recorded: Option<&ReplaceUndo>) -> Vec<String> {
        let Ok(compiled) = self.compile() else { return Vec::new() };
        let changed = recorded.map_or(&[][..], |it| &it.lines);
        let is_ours = |line: &&str| {
            compiled.regex.is_match(line)
                || line.trim() == self.replacement.trim()
                || changed.iter().any(|it| it.ours.0 == line.as_bytes())
        };
        text.lines().filter(is_ours).map(str::to_owned).collect()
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
            changed.push(ChangedLine {
                index,
                was: RawBytes(line.to_vec()),
                ours,
                twins: 0,
                place: None,
            });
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
        let copies = positions(&lines);
        let landmarks = landmarks(&lines, &copies);
        for line in &mut changed {
            let (landmark, nth_below_landmark) = landmarks[line.index];
            line.place = copies.get(&line.ours.0[..]).map(|all| Place {
                landmark: RawBytes(landmark.to_vec()),
                nth_below_landmark,
                nth: all.partition_point(|at| *at < line.index),
                copies: all.len(),
            });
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
    /// Finds the lines that are still as we wrote them. Returns the old text for each position. A line that
    /// can't be told from someone else's equal line is left out.
    fn locate(&self, lines: &Lines) -> HashMap<usize, &[u8]> {
        let copies = positions(lines);
        let landmarks = landmarks(lines, &copies);
        let is_back = |line: &ChangedLine, place: &Place| {
            let mut old = copies.get(&line.was.0[..]).into_iter().flatten();
            old.any(|at| landmarks[*at].0 == place.landmark.0)
        };
        let (mut found, mut waiting) = (HashMap::new(), Vec::from_iter(&self.lines));
        // The lines that are still below their landmarks come first, so that no guess takes their positions.
        for by_landmark in [true, false] {
            waiting.retain(|line| {
                let Some(all) = copies.get(&line.ours.0[..]) else { return false };
                let taken = found.keys().filter(|at| all.binary_search(at).is_ok()).count();
                let mut free = all.iter().copied().filter(|at| !found.contains_key(at));
                let at = match &line.place {
                    _ if all.len() - taken <= line.twins => None,
                    Some(place) if by_landmark => free.find(|at| {
                        let (landmark, nth) = landmarks[*at];
                        nth == place.nth_below_landmark && landmark == place.landmark.0
                    }),
                    Some(place) if line.twins > 0 && is_back(line, place) => None,
                    Some(place) if all.len() == place.copies => {
                        all.get(place.nth).copied().filter(|at| !found.contains_key(at))
                    }
                    Some(place) if line.twins > 0 || all.len() > place.copies => None,
                    _ => free.min_by_key(|at| at.abs_diff(line.index)),
                };
                found.extend(at.map(|at| (at, &line.was.0[..])));
                at.is_none()
            });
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
                let first = earlier.remove(at);
                if first.ours == line.ours {
                    // A repair of one line counts our other lines as twins.
                    line.twins = line.twins.min(first.twins);
                }
                line.was = first.was;
            }
            self.lines.push(line);
        }
        self.lines.extend(earlier);
        self.lines.sort_by_key(|line| line.index);
        Self { replacement: later.replacement, lines: self.lines }
    }
}

/// Returns the reverted text. Also returns true if a line was kept, because a person or another edit has
/// changed it since.
pub fn revert(undos: &[&ReplaceUndo], text: &[u8]) -> (Vec<u8>, bool) {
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
            return (lines.concat(), !lines.is_empty() && !are_back(undos, &lines));
        }
    }
}

/// Returns true if the file has every old line, or the still older line that one of the edits made it from.
fn are_back(undos: &[&ReplaceUndo], lines: &Lines) -> bool {
    let mut known: HashSet<&[u8]> = lines.iter().map(|line| bare(line)).collect();
    let mut missing = Vec::from_iter(undos.iter().flat_map(|undo| &undo.lines));
    loop {
        let count = missing.len();
        missing.retain(|line| {
            let is_back = known.contains(&line.was.0[..]);
            known.extend(is_back.then_some(&line.ours.0[..]));
            !is_back
        });
        if missing.len() == count {
            return missing.is_empty();
        }
    }
}

/// Returns for each line its landmark, which is empty if it has none, and the number of equal lines in between.
fn landmarks<'a>(lines: &'a Lines, copies: &HashMap<&[u8], Vec<usize>>) -> Vec<(&'a [u8], usize)> {
    let (mut landmark, mut from): (&[u8], usize) = (&[], 0);
    let mut all = Vec::new();
    for (at, line) in lines.iter().map(|line| bare(line)).enumerate() {
        let equal = copies.get(line).map_or(&[][..], Vec::as_slice);
        let above = |end: usize| equal.partition_point(|it| *it < end);
        all.push((landmark, above(at) - above(from)));
        if equal.len() == 1 && !line.is_empty() {
            (landmark, from) = (line, at);
        }
    }
    all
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
