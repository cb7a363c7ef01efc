//! Edits single lines. Every other byte of the file is kept.

mod pattern;
mod undo;

use std::collections::{HashMap, HashSet};

use serde::{Deserialize, Serialize};

pub use self::undo::LineUndo;
pub(crate) use self::undo::{SavedLine, restore_lines};
use super::{
    bytes::{Lines, bare, ends_in_backslash, insert, line_end, split},
    error::Error,
    ssh::Ssh,
    words::{canonical, is_comment, is_section_boundary},
};

/// Limits memory, because every changed line is recorded for Revert.
const MAX_MATCHES: usize = 50_000;

/// Selects the lines that match `pattern` or have the same words as `value`. If `present` is true they become
/// one `value`, and if not they are removed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Line {
    pub pattern: Option<String>,
    pub value: Option<String>,
    pub present: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub anchor: Option<Anchor>,
}

/// The position of a new line, given by a pattern.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Anchor {
    /// Above the first line that matches.
    Before(String),
    /// Below the last line that matches.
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

impl Line {
    /// The pattern sees a byte that isn't UTF-8 as U+FFFD, so that `.` and `[^#]` match it.
    fn matcher(&self) -> Result<impl Fn(&[u8]) -> bool, Error> {
        let regex = self.pattern.as_deref().map(Self::regex).transpose()?;
        let value = self.value.as_ref().map(|value| canonical(value.as_bytes()));
        Ok(move |line: &[u8]| {
            value.as_ref().is_some_and(|value| has_same_words(value, line))
                || regex
                    .as_ref()
                    .is_some_and(|regex| regex.is_match(&String::from_utf8_lossy(line)))
        })
    }

    pub(super) fn wanted(&self) -> Option<&String> {
        if self.present { self.value.as_ref() } else { None }
    }

    pub(super) fn wants(&self, line: &[u8]) -> bool {
        self.wanted().is_some_and(|wanted| has_same_words(&canonical(wanted.as_bytes()), line))
    }

    /// Returns this edit with a pattern that also matches `earlier`, or `None` if that is not needed.
    pub(super) fn replacing(&self, earlier: &str) -> Option<Self> {
        if !self.present || self.matcher().ok()?(earlier.as_bytes()) {
            return None;
        }
        let own = self.pattern.as_ref().map(|pattern| format!("|(?:{pattern})"));
        let pattern = format!("^{}${}", regex::escape(earlier), own.unwrap_or_default());
        Self::regex(&pattern).ok().map(|_| Self { pattern: Some(pattern), ..self.clone() })
    }

    /// Returns the matching lines that the edit may change. A commented-out line is included only as the
    /// position for a setting that the file doesn't have yet.
    fn targets(&self, lines: &Lines, mut matching: Vec<usize>, ssh: Option<Ssh>) -> Vec<usize> {
        let Some(wanted) = self.wanted().filter(|it| !is_comment(it.as_bytes())) else {
            return matching;
        };
        let globals = ssh.filter(|ssh| ssh.is_for_all(&[wanted.clone().into()]));
        let globals = globals.map(|ssh| ssh.globals(lines));
        let counts = |at: &usize| globals.as_ref().is_none_or(|globals| globals[*at]);
        let is_set = matching.iter().any(|at| counts(at) && !is_comment(&lines[*at]));
        let default = if is_set { None } else { matching.iter().copied().find(counts) };
        matching.retain(|at| !is_comment(&lines[*at]) || Some(*at) == default);
        matching
    }

    /// Returns the targets that are kept or become the value. Each section keeps one, because removing a
    /// setting from a section would change the file's meaning. If all copies in a section are correct, all are
    /// kept.
    fn survivors(&self, lines: &Lines, targets: &[usize], ssh: Option<Ssh>) -> HashSet<usize> {
        let is_right = |at: &usize| self.wants(bare(&lines[*at]));
        if !self.present {
            return HashSet::new();
        }
        let (mut sections, mut section, mut from) = (HashMap::<_, Vec<_>>::new(), 0, 0);
        let is_bound =
            |line: &Vec<u8>| ssh.map_or(is_section_boundary(line), |it| it.opens_section(line));
        for &at in targets {
            section += usize::from(lines[from..at].iter().any(is_bound));
            sections.entry(section).or_default().push(at);
            from = at + 1;
        }
        let survivors = sections.into_values().flat_map(|mut all| {
            if !all.iter().all(is_right) {
                // In OpenSSH's files the first value wins, so the line must not move down.
                let right = if ssh.is_none() { all.iter().copied().find(is_right) } else { None };
                all = vec![right.unwrap_or(all[0])];
            }
            all
        });
        survivors.collect()
    }

    pub(super) fn would_change(&self, lines: impl Iterator<Item = String>) -> bool {
        let mut others = lines.filter(|line| !self.wants(line.as_bytes())).peekable();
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
        let matching = (0..old.len()).filter(|at| matches(bare(&old[*at]))).collect();
        let targets = self.targets(&old, matching, ssh);
        if targets.len() > MAX_MATCHES {
            return Err(Error::Refused(format!(
                "is over the limit of {MAX_MATCHES} lines that match"
            )));
        }
        let survivors = self.survivors(&old, &targets, ssh);
        let (mut lines, mut was, mut removed) = (Vec::new(), Vec::new(), Vec::new());
        let mut remaining = targets.iter().peekable();
        for (index, line) in old.iter().enumerate() {
            if remaining.next_if_eq(&&index).is_none() {
                lines.push(line.clone());
                continue;
            }
            let place = SavedLine::at(&old, index, line);
            match wanted {
                None => was.push(place),
                Some(_) if !survivors.contains(&index) => removed.push(place),
                Some(wanted) if wanted != bare(line) && self.wants(bare(line)) => {
                    lines.push(line.clone());
                }
                Some(wanted) if is_continued(line) && !is_continued(wanted) => {
                    return Err(Error::Refused(format!(
                        "line {} goes on after its backslash, and the rest would be left behind; end `value` with a backslash too, or use `merge`",
                        index + 1
                    )));
                }
                Some(wanted) => {
                    was.push(place);
                    lines.push([wanted, &line[bare(line).len()..]].concat());
                }
            }
        }
        let (mut added_end, mut added) = (String::new(), None);
        if let Some(wanted) = wanted {
            let new = vec![[wanted, end.as_bytes()].concat()];
            let global = ssh.filter(|ssh| ssh.is_for_all(&new));
            let missing_at = match global {
                Some(ssh) => ssh.place_if_missing(&lines, &new[0])?,
                None => targets.is_empty().then_some(lines.len()),
            };
            let missing_at = match (missing_at, &self.anchor) {
                // A line that is anchored inside a section of an OpenSSH file is meant only for that section.
                (Some(latest), Some(anchor)) => {
                    Some(anchor.place(&lines)?).filter(|at| *at <= latest || targets.is_empty())
                }
                (at, _) => at,
            };
            if let Some(at) = missing_at {
                added_end = insert(&mut lines, at, new, end);
                match was.is_empty() && removed.is_empty() {
                    true => added = Some(SavedLine::at(&lines, at, &[])),
                    false => was.insert(0, SavedLine::default()),
                }
            }
        }
        if lines == old {
            return Ok(None);
        }
        *text = lines.concat();
        Ok(Some(LineUndo { ours: self.wanted().cloned(), was, added_end, added, removed }))
    }
}

fn is_continued(line: &[u8]) -> bool {
    !is_comment(line) && ends_in_backslash(bare(line))
}

/// Returns true if `line` has the same words as `value`, which must be canonical already.
fn has_same_words(value: &[u8], line: &[u8]) -> bool {
    let first = value.split(|it| *it == b' ').next().unwrap_or_default();
    line.starts_with(first) && *canonical(line) == *value
}
