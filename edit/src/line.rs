//! Single lines. Every other byte of the file stays as it is.

use regex::{Regex, RegexBuilder};
use serde::{Deserialize, Serialize};

use super::{
    bytes::{Kept, Lines, bare, insert, join, line_end, replace, split},
    error::Error,
    ssh::Ssh,
};

/// As in the schema.
const MAX_PATTERN_CHARS: usize = 4095;
const MAX_PATTERN_DEPTH: u32 = 64;
const MAX_COMPILED_BYTES: usize = 1 << 20;

/// Every line that matches `pattern` or equals `value` becomes `value`, or goes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Line {
    pub pattern: Option<String>,
    pub value: Option<String>,
    pub present: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub anchor: Option<Anchor>,
}

/// Where a new line goes, by a pattern.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Anchor {
    /// The first line that matches.
    Before(String),
    /// The last.
    After(String),
}

impl Anchor {
    fn place(&self, lines: &Lines) -> Result<usize, Error> {
        let (Self::Before(pattern) | Self::After(pattern)) = self;
        let regex = Line::regex(pattern)?;
        let matches = |line: &Vec<u8>| regex.is_match(&String::from_utf8_lossy(bare(line)));
        let (field, at) = match self {
            Self::Before(_) => ("before", lines.iter().position(matches)),
            Self::After(_) => ("after", lines.iter().rposition(matches).map(|at| at + 1)),
        };
        at.ok_or_else(|| {
            Error::Refused(format!("no line matches `{field}`, so the new one has no place"))
        })
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct LineUndo {
    ours: Option<String>,
    /// An empty first place stands for a line that we added above the others.
    was: Vec<Place>,
    added_end: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Place {
    index: usize,
    /// The line before it, to find the place again if others have moved it.
    after: Option<Kept>,
    /// With its line end.
    line: Kept,
}

impl Line {
    pub fn regex(pattern: &str) -> Result<Regex, Error> {
        if pattern.chars().count() > MAX_PATTERN_CHARS {
            return Err(Error::Refused(format!(
                "is over the limit of {MAX_PATTERN_CHARS} characters; shorten it"
            )));
        }
        let mut builder = RegexBuilder::new(pattern);
        builder.size_limit(MAX_COMPILED_BYTES).nest_limit(MAX_PATTERN_DEPTH);
        builder.build().map_err(|error| {
            let whole = error.to_string();
            let cause = whole.lines().last().unwrap_or_default().trim_start_matches("error: ");
            Error::Refused(match error {
                regex::Error::CompiledTooBig(_) => format!(
                    "is over the limit of {} MiB once compiled; use fewer or smaller repetitions",
                    MAX_COMPILED_BYTES >> 20
                ),
                _ if cause.contains("nested parentheses") => format!(
                    "is nested deeper than the limit of {MAX_PATTERN_DEPTH} levels; simplify it"
                ),
                _ => format!("is not a regular expression: {cause}"),
            })
        })
    }

    /// The pattern sees a byte that isn't UTF-8 as U+FFFD, so that `.` and `[^#]` match it.
    fn matcher(&self) -> Result<impl Fn(&[u8]) -> bool, Error> {
        let regex = self.pattern.as_deref().map(Self::regex).transpose()?;
        Ok(move |line: &[u8]| {
            self.value.as_ref().is_some_and(|value| value.as_bytes() == line)
                || regex
                    .as_ref()
                    .is_some_and(|regex| regex.is_match(&String::from_utf8_lossy(line)))
        })
    }

    pub(super) fn wanted(&self) -> Option<&String> {
        self.value.as_ref().filter(|_| self.present)
    }

    pub(super) fn would_change(&self, lines: impl Iterator<Item = String>) -> bool {
        let mut others = lines.filter(|line| self.wanted() != Some(line)).peekable();
        others.peek().is_some()
            && self.matcher().is_ok_and(|matches| others.any(|line| matches(line.as_bytes())))
    }

    pub(super) fn would_change_line_of(&self, other: &Self) -> bool {
        self.would_change(other.wanted().cloned().into_iter())
    }

    pub(super) fn apply(
        &self,
        text: &mut Vec<u8>,
        ssh: Option<Ssh>,
    ) -> Result<Option<LineUndo>, Error> {
        let (matches, end, old) = (self.matcher()?, line_end(text), split(text));
        let wanted = self.wanted().map(String::as_bytes);
        let (mut lines, mut was) = (Vec::new(), Vec::new());
        for (index, line) in old.iter().enumerate() {
            if !matches(bare(line)) {
                lines.push(line.clone());
                continue;
            }
            was.push(Place { index, after: line_before(&old, index), line: Kept(line.clone()) });
            lines.extend(wanted.map(|wanted| [wanted, &line[bare(line).len()..]].concat()));
        }
        let mut added_end = String::new();
        if let Some(wanted) = wanted {
            let new = vec![[wanted, end.as_bytes()].concat()];
            let global = ssh.filter(|ssh| ssh.is_for_all(&new));
            let missing_at = match global {
                Some(ssh) => ssh.place_if_missing(&lines, &new[0])?,
                None => was.is_empty().then_some(lines.len()),
            };
            let missing_at = match (missing_at, &self.anchor) {
                // In a section of an OpenSSH file, a line is not meant for all connections.
                (Some(latest), Some(anchor)) => {
                    Some(anchor.place(&lines)?).filter(|at| *at <= latest || was.is_empty())
                }
                (at, _) => at,
            };
            if let Some(at) = missing_at {
                added_end = insert(&mut lines, at, new, end);
                if !was.is_empty() {
                    was.insert(0, Place::default());
                }
            }
        }
        if lines == old {
            return Ok(None);
        }
        *text = lines.concat();
        Ok(Some(LineUndo { ours: self.wanted().cloned(), was, added_end }))
    }
}

impl LineUndo {
    /// Lines that someone has changed since are theirs, and stay.
    pub(super) fn revert(&self, text: &[u8], ssh: Option<Ssh>) -> Vec<u8> {
        let mut lines = split(text);
        if let Some(at) = ssh.and_then(|ssh| self.added_above_sections(&lines, ssh)) {
            lines.remove(at);
        }
        let was: Vec<&Place> = self.was.iter().filter(|place| !place.line.0.is_empty()).collect();
        let mut rest = lines.iter();
        let is_back = !was.is_empty()
            && was.iter().all(|place| rest.any(|line| bare(line) == bare(&place.line.0)));
        match &self.ours {
            _ if is_back => {}
            Some(_) => {
                for (nth, at) in self.found(&lines).into_iter().enumerate().rev() {
                    let line = was.get(nth).map(|place| &place.line);
                    replace(&mut lines, at..at + 1, line, &self.added_end);
                }
            }
            None => {
                was.iter().for_each(|place| lines.insert(place.among(&lines), place.line.0.clone()))
            }
        }
        join(lines, line_end(text))
    }

    fn found(&self, lines: &Lines) -> Vec<usize> {
        let ours = self.ours.as_ref().map(String::as_bytes);
        (0..lines.len()).filter(|at| Some(bare(&lines[*at])) == ours).collect()
    }

    /// Our line for all connections, where all that we replaced was in sections. To put one of those
    /// in its place would turn an exception into the rule.
    fn added_above_sections(&self, lines: &Lines, ssh: Ssh) -> Option<usize> {
        let (first, found, global) = (self.was.first()?, self.found(lines), ssh.globals(lines));
        let at = *found.first().filter(|at| global[**at])?;
        // A repair adds the line without a record.
        let by_repair = found.len() > self.was.len()
            && !global[found[1]]
            && first.distance(lines, found[1]) <= first.distance(lines, at);
        (first.line.0.is_empty() || by_repair).then_some(at)
    }

    pub(super) fn and(self, later: Self) -> Self {
        Self { ours: later.ours, ..self }
    }
}

impl Place {
    /// After the copy of its old neighbour that is nearest to its old place.
    fn among(&self, lines: &Lines) -> usize {
        let after = self.after.as_ref().map(|after| &after.0[..]);
        let places = (1..=lines.len()).filter(|at| after == Some(bare(&lines[at - 1])));
        places.min_by_key(|at| at.abs_diff(self.index)).unwrap_or(self.index.min(lines.len()))
    }

    fn distance(&self, lines: &Lines, at: usize) -> (bool, usize) {
        (self.after != line_before(lines, at), at.abs_diff(self.index))
    }
}

fn line_before(lines: &Lines, at: usize) -> Option<Kept> {
    lines[..at].last().map(|line| Kept(bare(line).to_vec()))
}
