//! Single lines. Every other byte of the file stays as it is.

mod pattern;
mod undo;

use std::collections::{HashMap, HashSet};

use serde::{Deserialize, Serialize};

pub use self::undo::LineUndo;
use self::undo::Place;
use super::{
    bytes::{Lines, bare, insert, line_end, split},
    error::Error,
    ssh::Ssh,
    words::{bounds_section, canonical, is_comment},
};

/// Each changed line is kept for a Revert, in records that are held in memory.
const MAX_MATCHES: usize = 50_000;

/// The lines that match `pattern` or say the same as `value` become one `value`, or go.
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

impl Line {
    /// The pattern sees a byte that isn't UTF-8 as U+FFFD, so that `.` and `[^#]` match it.
    fn matcher(&self) -> Result<impl Fn(&[u8]) -> bool, Error> {
        let regex = self.pattern.as_deref().map(Self::regex).transpose()?;
        let value = self.value.as_ref().map(|value| canonical(value.as_bytes()));
        Ok(move |line: &[u8]| {
            value.as_ref().is_some_and(|value| is_like(value, line))
                || regex
                    .as_ref()
                    .is_some_and(|regex| regex.is_match(&String::from_utf8_lossy(line)))
        })
    }

    pub(super) fn wanted(&self) -> Option<&String> {
        self.value.as_ref().filter(|_| self.present)
    }

    pub(super) fn wants(&self, line: &[u8]) -> bool {
        self.wanted().is_some_and(|wanted| is_like(&canonical(wanted.as_bytes()), line))
    }

    /// Gives the same edit with a pattern that also matches `earlier`, unless it does so already.
    pub(super) fn replacing(&self, earlier: &str) -> Option<Self> {
        if !self.present || self.matcher().ok()?(earlier.as_bytes()) {
            return None;
        }
        let own = self.pattern.as_ref().map(|pattern| format!("|(?:{pattern})"));
        let pattern = format!("^{}${}", regex::escape(earlier), own.unwrap_or_default());
        Self::regex(&pattern).ok().map(|_| Self { pattern: Some(pattern), ..self.clone() })
    }

    /// Of the lines that match, gives those that the edit is about. A commented-out line counts
    /// only as the place for a setting that the file doesn't have yet.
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

    /// Gives the targets that stay, or become the value: one in each section, since to remove a
    /// setting from a section would change what the file means. Copies that are right all stay.
    fn survivors(&self, lines: &Lines, targets: &[usize], ssh: Option<Ssh>) -> HashSet<usize> {
        let is_right = |at: &usize| self.wants(bare(&lines[*at]));
        if !self.present {
            return HashSet::new();
        }
        let (mut sections, mut section, mut from) = (HashMap::<_, Vec<_>>::new(), 0, 0);
        let is_bound =
            |line: &Vec<u8>| ssh.map_or(bounds_section(line), |it| it.opens_section(line));
        for &at in targets {
            section += usize::from(lines[from..at].iter().any(is_bound));
            sections.entry(section).or_default().push(at);
            from = at + 1;
        }
        let survivors = sections.into_values().flat_map(|mut all| {
            if !all.iter().all(is_right) {
                // In OpenSSH's files the first value wins, so the line must not move down.
                let right = all.iter().copied().find(is_right).filter(|_| ssh.is_none());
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
            let place = Place::at(&old, index, line);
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
                // In a section of an OpenSSH file, a line is not meant for all connections.
                (Some(latest), Some(anchor)) => {
                    Some(anchor.place(&lines)?).filter(|at| *at <= latest || targets.is_empty())
                }
                (at, _) => at,
            };
            if let Some(at) = missing_at {
                added_end = insert(&mut lines, at, new, end);
                match was.is_empty() && removed.is_empty() {
                    true => added = Some(Place::at(&lines, at, &[])),
                    false => was.insert(0, Place::default()),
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
    !is_comment(line) && bare(line).iter().rev().take_while(|it| **it == b'\\').count() % 2 == 1
}

/// `value` must be canonical. The first test spares most lines the work of the second.
fn is_like(value: &[u8], line: &[u8]) -> bool {
    let first = value.split(|it| *it == b' ').next().unwrap_or_default();
    line.starts_with(first) && *canonical(line) == *value
}
