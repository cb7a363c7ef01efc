//! Marked blocks and single lines. Every other byte of the file stays as it is.

use std::ops::Range;

use regex::{Regex, RegexBuilder};
use serde::{Deserialize, Serialize};

use super::{Error, line_end};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Block {
    pub name: String,
    pub content: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct BlockUndo {
    ours: Block,
    was: Option<String>,
    /// The line end that the file's last line lacked.
    added_end: String,
}

/// Every line that matches `pattern` or equals `value` becomes `value`, or goes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Line {
    pub pattern: Option<String>,
    pub value: Option<String>,
    pub present: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct LineUndo {
    ours: Option<String>,
    was: Vec<Place>,
    added_end: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Place {
    index: usize,
    /// The line before it, to find the place again if others have moved it.
    after: Option<String>,
    /// With its line end.
    line: String,
}

impl Block {
    fn markers(&self) -> [String; 2] {
        ["BEGIN", "END"].map(|word| format!("# {word} hostconfig {}", self.name))
    }

    pub(super) fn lines(&self) -> impl Iterator<Item = String> {
        let [begin, end] = self.markers();
        [begin]
            .into_iter()
            .chain(self.content.lines().map(|line| line.trim_end_matches('\r').to_owned()))
            .chain([end])
    }

    pub fn check(&self) -> Result<(), Error> {
        let is_marker = |line: &str| {
            line.starts_with("# BEGIN hostconfig ") || line.starts_with("# END hostconfig ")
        };
        if self.content.lines().any(is_marker) {
            Err(Error::Refused("holds a marker line; leave the markers out".into()))
        } else {
            Ok(())
        }
    }

    fn find(&self, lines: &[String]) -> Result<Option<Range<usize>>, Error> {
        let at = |marker: &String| {
            (0..lines.len())
                .filter(|at| bare(&lines[*at]).trim_end() == marker.trim_end())
                .collect::<Vec<_>>()
        };
        let [begins, ends] = self.markers().map(|marker| at(&marker));
        match (&begins[..], &ends[..]) {
            ([], []) => Ok(None),
            ([begin], [end]) if begin < end => Ok(Some(*begin..end + 1)),
            _ => {
                let line = begins.iter().chain(&ends).max().map_or(1, |at| at + 1);
                Err(Error::Syntax {
                    line,
                    column: 1,
                    message: "the block's BEGIN and END markers don't pair up".into(),
                })
            }
        }
    }

    fn is_in(&self, lines: &[String]) -> bool {
        lines.iter().map(|line| bare(line)).eq(self.lines())
    }

    pub(super) fn apply(&self, text: &mut String) -> Result<Option<BlockUndo>, Error> {
        self.check()?;
        let (end, mut lines) = (line_end(text), split(text));
        let wanted = self.lines().map(|line| line + end);
        let (was, added_end) = match self.find(&lines)? {
            Some(range) if self.is_in(&lines[range.clone()]) => return Ok(None),
            Some(range) => (Some(lines.splice(range, wanted).collect()), String::new()),
            None => (None, append(&mut lines, wanted, end)),
        };
        *text = lines.concat();
        Ok(Some(BlockUndo { ours: self.clone(), was, added_end }))
    }
}

impl BlockUndo {
    pub(super) fn revert(&self, text: &str) -> Result<String, Error> {
        let mut lines = split(text);
        match self.ours.find(&lines)? {
            Some(range) if self.ours.is_in(&lines[range.clone()]) => {
                replace(&mut lines, range, self.was.clone(), &self.added_end)
            }
            Some(range) if Some(lines[range.clone()].concat()) != self.was => {
                return Err(Error::ChangedSince);
            }
            _ => {}
        }
        Ok(join(lines, line_end(text)))
    }

    pub(super) fn and(self, later: Self) -> Self {
        Self { ours: later.ours, ..self }
    }
}

impl Line {
    pub fn regex(pattern: &str) -> Result<Regex, Error> {
        RegexBuilder::new(pattern).size_limit(1 << 20).build().map_err(|error| {
            let cause = error
                .to_string()
                .lines()
                .last()
                .unwrap_or_default()
                .trim_start_matches("error: ")
                .to_owned();
            Error::Refused(format!("is not a regular expression: {cause}"))
        })
    }

    fn matcher(&self) -> Result<impl Fn(&str) -> bool, Error> {
        let regex = self.pattern.as_deref().map(Self::regex).transpose()?;
        Ok(move |line: &str| {
            self.value.as_deref() == Some(line)
                || regex.as_ref().is_some_and(|regex| regex.is_match(line))
        })
    }

    fn wanted(&self) -> Option<&String> {
        self.value.as_ref().filter(|_| self.present)
    }

    pub(super) fn would_change(&self, line: &str) -> bool {
        self.wanted().is_none_or(|wanted| wanted != line)
            && self.matcher().is_ok_and(|matches| matches(line))
    }

    pub(super) fn would_change_line_of(&self, other: &Self) -> bool {
        other.wanted().is_some_and(|line| self.would_change(line))
    }

    pub(super) fn apply(&self, text: &mut String) -> Result<Option<LineUndo>, Error> {
        let (matches, end, old) = (self.matcher()?, line_end(text), split(text));
        let (mut lines, mut was) = (Vec::new(), Vec::new());
        for (index, line) in old.iter().enumerate() {
            if !matches(bare(line)) {
                lines.push(line.clone());
                continue;
            }
            was.push(Place {
                index,
                after: index.checked_sub(1).map(|before| bare(&old[before]).to_owned()),
                line: line.clone(),
            });
            lines.extend(
                self.wanted().map(|wanted| format!("{wanted}{}", &line[bare(line).len()..])),
            );
        }
        let missing = self.wanted().filter(|_| was.is_empty());
        let added_end = missing
            .map(|wanted| append(&mut lines, [format!("{wanted}{end}")], end))
            .unwrap_or_default();
        if lines == old {
            return Ok(None);
        }
        *text = lines.concat();
        Ok(Some(LineUndo { ours: self.wanted().cloned(), was, added_end }))
    }
}

impl LineUndo {
    /// Lines that someone has changed since are theirs, and stay.
    pub(super) fn revert(&self, text: &str) -> String {
        let mut lines = split(text);
        let is_back = |lines: &[String]| {
            let mut rest = lines.iter();
            !self.was.is_empty()
                && self.was.iter().all(|place| rest.any(|line| bare(line) == bare(&place.line)))
        };
        match &self.ours {
            _ if is_back(&lines) => {}
            Some(ours) => {
                let found: Vec<usize> =
                    (0..lines.len()).filter(|at| bare(&lines[*at]) == ours).collect();
                for (nth, at) in found.into_iter().enumerate().rev() {
                    replace(
                        &mut lines,
                        at..at + 1,
                        self.was.get(nth).map(|place| place.line.clone()),
                        &self.added_end,
                    );
                }
            }
            None => self
                .was
                .iter()
                .for_each(|place| lines.insert(place.among(&lines), place.line.clone())),
        }
        join(lines, line_end(text))
    }

    pub(super) fn and(self, later: Self) -> Self {
        Self { ours: later.ours, ..self }
    }
}

impl Place {
    /// After the copy of its old neighbour that is nearest to its old place.
    fn among(&self, lines: &[String]) -> usize {
        let places =
            (1..=lines.len()).filter(|at| self.after.as_deref() == Some(bare(&lines[at - 1])));
        places.min_by_key(|at| at.abs_diff(self.index)).unwrap_or(self.index.min(lines.len()))
    }
}

/// Lines with their ends.
fn split(text: &str) -> Vec<String> {
    text.split_inclusive('\n').map(str::to_owned).collect()
}

fn bare(line: &str) -> &str {
    line.strip_suffix('\n').map_or(line, |line| line.strip_suffix('\r').unwrap_or(line))
}

/// A line that was once the last may need an end now.
fn join(mut lines: Vec<String>, end: &str) -> String {
    lines
        .iter_mut()
        .rev()
        .skip(1)
        .filter(|line| !line.ends_with('\n'))
        .for_each(|line| line.push_str(end));
    lines.concat()
}

/// Gives the line end that had to be added first, if any.
fn append(lines: &mut Vec<String>, new: impl IntoIterator<Item = String>, end: &str) -> String {
    let unended = lines.last_mut().filter(|last| !last.ends_with('\n'));
    let added = unended.map(|last| last.push_str(end)).map_or("", |()| end);
    lines.extend(new);
    added.to_owned()
}

fn replace(lines: &mut Vec<String>, range: Range<usize>, was: Option<String>, added_end: &str) {
    let was_appended = was.is_none() && range.end == lines.len();
    lines.splice(range, was);
    if let Some(last) = lines.last_mut().filter(|last| was_appended && last.ends_with(added_end)) {
        last.truncate(last.len() - added_end.len());
    }
}
