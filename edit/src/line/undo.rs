use serde::{Deserialize, Serialize};

use crate::{
    bytes::{Lines, RawBytes, bare, join, line_end, replace, split},
    ssh::Ssh,
    words::is_comment,
};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct LineUndo {
    pub(crate) ours: Option<String>,
    /// The old lines that we changed. An empty first entry means that we also added a line above them.
    pub(super) was: Vec<SavedLine>,
    pub(super) added_end: String,
    /// The position at which we added our line, if it replaced no other line.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) added: Option<SavedLine>,
    /// The duplicate matches that we removed to leave one line.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) removed: Vec<SavedLine>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct SavedLine {
    pub(crate) index: usize,
    /// The line above, which locates this position again after others have inserted or removed lines.
    after: Option<RawBytes>,
    /// The line itself, with its line end.
    pub(crate) line: RawBytes,
}

impl LineUndo {
    /// Returns the reverted text. Lines that someone else has changed or added since the edit are kept.
    pub(crate) fn revert(&self, text: &[u8], ssh: Option<Ssh>) -> Vec<u8> {
        let mut lines = split(text);
        if let Some(at) = ssh.and_then(|ssh| self.added_above_sections(&lines, ssh)) {
            lines.remove(at);
        }
        let was: Vec<&SavedLine> =
            self.was.iter().filter(|place| !place.line.0.is_empty()).collect();
        let mut all = Vec::from_iter(was.iter().copied().chain(&self.removed));
        all.sort_by_key(|place| place.index);
        let mut rest = lines.iter();
        let is_back = !all.is_empty()
            && all.iter().all(|place| rest.any(|line| bare(line) == bare(&place.line.0)));
        let (ours, found) = (self.ours.as_ref().map(String::as_bytes), self.found(&lines));
        let were_there = all.iter().filter(|place| Some(bare(&place.line.0)) == ours).count();
        if ours.is_none() && !is_back {
            restore_lines(&was, &mut lines);
        } else if all.is_empty() {
            let added = self.added.clone().unwrap_or(SavedLine::at(&lines, lines.len(), &[]));
            if let Some(at) = found.into_iter().min_by_key(|at| added.distance(&lines, *at)) {
                replace(&mut lines, at..at + 1, None, &self.added_end);
            }
        } else if !is_back || found.len() > were_there {
            // A copy of a comment may have existed all along, so it doesn't prove that the line is back.
            let is_back =
                is_back && were_there == 0 && !all.iter().any(|it| is_comment(&it.line.0));
            let pairs = pair(&was, found, &lines);
            let is_ours = !pairs.is_empty() || was.is_empty();
            for (at, place) in pairs.into_iter().rev() {
                // If someone has already restored the old line, only remove ours.
                replace(&mut lines, at..at + 1, (!is_back).then_some(&place.line), "");
            }
            if is_ours && !is_back {
                restore_lines(&Vec::from_iter(&self.removed), &mut lines);
            }
        }
        join(lines, line_end(text))
    }

    /// Returns true if the edit added its line and changed no other.
    pub(crate) fn only_added(&self) -> bool {
        self.ours.is_some() && self.was.is_empty() && self.removed.is_empty()
    }

    fn found(&self, lines: &Lines) -> Vec<usize> {
        let ours = self.ours.as_ref().map(String::as_bytes);
        (0..lines.len()).filter(|at| Some(bare(&lines[*at])) == ours).collect()
    }

    /// Finds the global line that we added to an OpenSSH file in which we replaced only lines inside sections.
    /// The added line must be removed. Restoring a section's line in its place would apply it to all connections.
    fn added_above_sections(&self, lines: &Lines, ssh: Ssh) -> Option<usize> {
        let (found, global) = (self.found(lines), ssh.globals(lines));
        let at = *found.first().filter(|at| global[**at])?;
        let Some(first) = self.was.first() else {
            // A record from an early release has no position, and its line was appended to the last section.
            let has_both = found.get(1).is_some_and(|second| !global[*second]);
            return (self.added.is_none() && has_both).then_some(at);
        };
        // A repair of drift adds the global line without recording it.
        let by_repair = found.len() > self.was.len()
            && !global[found[1]]
            && first.distance(lines, found[1]) <= first.distance(lines, at);
        (first.line.0.is_empty() || by_repair).then_some(at)
    }

    pub(crate) fn and(self, later: Self) -> Self {
        let replaced_none = self.was.is_empty() && !self.removed.is_empty();
        Self { ours: later.ours, was: if replaced_none { later.was } else { self.was }, ..self }
    }
}

/// Pairs the copies of our line with the lines that they replaced, in the order of the file.
fn pair<'a>(
    was: &[&'a SavedLine],
    mut found: Vec<usize>,
    lines: &Lines,
) -> Vec<(usize, &'a SavedLine)> {
    let mut was = was.to_vec();
    // If the counts differ, drop the copies or old lines that are furthest from any partner.
    let gap =
        |places: &[&SavedLine], at: usize| places.iter().map(|it| it.distance(lines, at)).min();
    if found.len() > was.len() {
        found.sort_by_cached_key(|at| gap(&was, *at));
        found.truncate(was.len());
        found.sort_unstable();
    } else if found.len() < was.len() {
        was.sort_by_cached_key(|place| found.iter().map(|at| place.distance(lines, *at)).min());
        was.truncate(found.len());
        was.sort_by_key(|place| place.index);
    }
    found.into_iter().zip(was).collect()
}

/// Restores each line below the line that used to be above it, choosing the copy nearest to its old position.
pub(crate) fn restore_lines(places: &[&SavedLine], lines: &mut Lines) {
    let mut shift = 0;
    for place in places {
        let guess = place.index.saturating_add_signed(shift).min(lines.len());
        let around = |gap: usize| [guess.saturating_sub(gap), (guess + gap).min(lines.len())];
        let follows_neighbour = |at: &usize| place.is_same_line_above(lines, *at);
        let at = (0..=lines.len()).flat_map(around).find(follows_neighbour).unwrap_or(guess);
        shift = at as isize - place.index as isize;
        lines.insert(at, place.line.0.clone());
    }
}

impl SavedLine {
    pub(crate) fn at(lines: &Lines, index: usize, line: &[u8]) -> Self {
        let after = lines[..index].last().map(|line| RawBytes(bare(line).to_vec()));
        Self { index, after, line: RawBytes(line.to_vec()) }
    }

    fn is_same_line_above(&self, lines: &Lines, at: usize) -> bool {
        self.after.as_ref().map(|it| &it.0[..]) == lines[..at].last().map(|line| bare(line))
    }

    fn distance(&self, lines: &Lines, at: usize) -> (bool, usize) {
        (!self.is_same_line_above(lines, at), at.abs_diff(self.index))
    }
}
