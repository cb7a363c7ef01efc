//! Takes a line edit back.

use serde::{Deserialize, Serialize};

use crate::{
    bytes::{Kept, Lines, bare, join, line_end, replace, split},
    ssh::Ssh,
    words::is_comment,
};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct LineUndo {
    pub(crate) ours: Option<String>,
    /// An empty first place stands for a line that we added above the others.
    pub(super) was: Vec<Place>,
    pub(super) added_end: String,
    /// Where we added our line, if it replaced none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) added: Option<Place>,
    /// The further lines that matched, and that we removed to leave one.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) removed: Vec<Place>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Place {
    index: usize,
    /// The line before it, to find the place again if others have moved it.
    after: Option<Kept>,
    /// With its line end.
    line: Kept,
}

impl LineUndo {
    /// Lines that someone has changed or added since are theirs, and stay.
    pub(crate) fn revert(&self, text: &[u8], ssh: Option<Ssh>) -> Vec<u8> {
        let mut lines = split(text);
        if let Some(at) = ssh.and_then(|ssh| self.added_above_sections(&lines, ssh)) {
            lines.remove(at);
        }
        let was: Vec<&Place> = self.was.iter().filter(|place| !place.line.0.is_empty()).collect();
        let mut all = Vec::from_iter(was.iter().copied().chain(&self.removed));
        all.sort_by_key(|place| place.index);
        let mut rest = lines.iter();
        let is_back = !all.is_empty()
            && all.iter().all(|place| rest.any(|line| bare(line) == bare(&place.line.0)));
        let (ours, found) = (self.ours.as_ref().map(String::as_bytes), self.found(&lines));
        let were_there = all.iter().filter(|place| Some(bare(&place.line.0)) == ours).count();
        if ours.is_none() && !is_back {
            put_back(&was, &mut lines);
        } else if all.is_empty() {
            let added = self.added.clone().unwrap_or(Place::at(&lines, lines.len(), &[]));
            if let Some(at) = found.into_iter().min_by_key(|at| added.distance(&lines, *at)) {
                replace(&mut lines, at..at + 1, None, &self.added_end);
            }
        } else if !is_back || found.len() > were_there {
            // A comment may always have had a copy, so that is no sign that the line is back.
            let is_back =
                is_back && were_there == 0 && !all.iter().any(|it| is_comment(&it.line.0));
            let pairs = pair(&was, found, &lines);
            let is_ours = !pairs.is_empty() || was.is_empty();
            for (at, place) in pairs.into_iter().rev() {
                // Where someone has put the old line back, ours only has to go.
                replace(&mut lines, at..at + 1, (!is_back).then_some(&place.line), "");
            }
            if is_ours && !is_back {
                put_back(&Vec::from_iter(&self.removed), &mut lines);
            }
        }
        join(lines, line_end(text))
    }

    /// Tells whether the edit did nothing but add its line.
    pub(crate) fn only_added(&self) -> bool {
        self.ours.is_some() && self.was.is_empty() && self.removed.is_empty()
    }

    fn found(&self, lines: &Lines) -> Vec<usize> {
        let ours = self.ours.as_ref().map(String::as_bytes);
        (0..lines.len()).filter(|at| Some(bare(&lines[*at])) == ours).collect()
    }

    /// Our line for all connections, where all that we replaced was in sections. To put one of those
    /// in its place would turn an exception into the rule.
    fn added_above_sections(&self, lines: &Lines, ssh: Ssh) -> Option<usize> {
        let (found, global) = (self.found(lines), ssh.globals(lines));
        let at = *found.first().filter(|at| global[**at])?;
        let Some(first) = self.was.first() else {
            // An early release appended its line to the last section, and kept no place for it.
            let has_both = found.get(1).is_some_and(|second| !global[*second]);
            return (self.added.is_none() && has_both).then_some(at);
        };
        // A repair adds the line without a record.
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
fn pair<'a>(was: &[&'a Place], mut found: Vec<usize>, lines: &Lines) -> Vec<(usize, &'a Place)> {
    let mut was = was.to_vec();
    // The copies or places that are furthest from a partner are left out.
    let gap = |places: &[&Place], at: usize| places.iter().map(|it| it.distance(lines, at)).min();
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

/// Each line goes after the copy of its old neighbour that is nearest to its old place.
fn put_back(places: &[&Place], lines: &mut Lines) {
    let mut shift = 0;
    for place in places {
        let guess = place.index.saturating_add_signed(shift).min(lines.len());
        let around = |gap: usize| [guess.saturating_sub(gap), (guess + gap).min(lines.len())];
        let follows_neighbour = |at: &usize| place.after_is(lines, *at);
        let at = (0..=lines.len()).flat_map(around).find(follows_neighbour).unwrap_or(guess);
        shift = at as isize - place.index as isize;
        lines.insert(at, place.line.0.clone());
    }
}

impl Place {
    pub(super) fn at(lines: &Lines, index: usize, line: &[u8]) -> Self {
        let after = lines[..index].last().map(|line| Kept(bare(line).to_vec()));
        Self { index, after, line: Kept(line.to_vec()) }
    }

    fn after_is(&self, lines: &Lines, at: usize) -> bool {
        self.after.as_ref().map(|it| &it.0[..]) == lines[..at].last().map(|line| bare(line))
    }

    fn distance(&self, lines: &Lines, at: usize) -> (bool, usize) {
        (!self.after_is(lines, at), at.abs_diff(self.index))
    }
}
