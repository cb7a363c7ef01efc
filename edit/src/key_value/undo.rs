//! Puts back the lines that a key had.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};

use super::rows::{Index, Place};
use crate::{
    bytes::{Lines, RawBytes, ended_like, split, with_final_line_end},
    line::{SavedLine, restore_lines},
    ssh::Ssh,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct DirectiveUndo {
    pub(super) place: Place,
    pub(super) was: Vec<SavedLine>,
    pub(super) was_values: Vec<RawBytes>,
    pub(super) ours: Vec<RawBytes>,
    /// How many of the old lines still have a line of ours in their position. The others were removed.
    pub(super) in_place: usize,
    pub(super) made_section: bool,
}

impl DirectiveUndo {
    pub(crate) fn and(self, later: Self) -> Self {
        Self { ours: later.ours, in_place: self.in_place.min(later.in_place), ..self }
    }

    fn removed(&self) -> &[SavedLine] {
        self.was.get(self.in_place..).unwrap_or_default()
    }
}

/// Reverts the keys together, because a removed line finds its position by the old text of its neighbour. Also
/// returns whether a key was kept because someone has changed it.
pub fn revert(undos: &[&DirectiveUndo], text: &[u8], ssh: Option<Ssh>) -> (Vec<u8>, bool) {
    let old = split(&with_final_line_end(text));
    let index = Index::of(&old, ssh);
    // A key may have several undos, one for each value that we may have left.
    let (mut due, mut settled) = (Vec::new(), HashSet::new());
    for undo in undos.iter().copied() {
        let values = index.values(&undo.place);
        if values == undo.was_values {
            settled.insert(&undo.place);
        } else if values == undo.ours && settled.insert(&undo.place) {
            due.push(undo);
        }
    }
    let is_changed = undos.iter().any(|undo| !settled.contains(&undo.place));

    let mut lines = with_old_values(&due, &old, &index, false);
    let mut removed = Vec::from_iter(due.iter().flat_map(|undo| undo.removed()));
    removed.sort_by_key(|line| line.index);
    restore_lines(&removed, &mut lines);
    let is_right = {
        let index = Index::of(&lines, ssh);
        due.iter().all(|undo| index.values(&undo.place) == undo.was_values)
    };
    if !is_right {
        // Others have moved lines, so an old position is now in another section, or out of order.
        lines = split(&with_old_values(&due, &old, &index, true).concat());
    }
    let made = due.iter().filter(|undo| undo.made_section);
    remove_empty_sections(made.filter_map(|undo| undo.place.section.as_ref()), &mut lines, ssh);
    (ended_like(lines.concat(), text), is_changed)
}

/// Replaces our lines with the old ones. If `with_removed` is true, the lines that we removed follow them.
fn with_old_values(
    undos: &[&DirectiveUndo],
    old: &Lines,
    index: &Index<'_>,
    with_removed: bool,
) -> Lines {
    let mut lines = old.clone();
    for undo in undos {
        let found = index.find(&undo.place);
        for (nth, (at, _)) in found.iter().enumerate() {
            let was = undo.was.iter().take(undo.in_place).nth(nth);
            lines[*at] = was.map(|was| was.line.0.clone()).unwrap_or_default();
        }
        if with_removed && let Some((last, _)) = found.last() {
            lines[*last].extend(undo.removed().iter().flat_map(|was| &was.line.0));
        }
    }
    lines.retain(|line| !line.is_empty());
    lines
}

fn remove_empty_sections<'a>(
    names: impl Iterator<Item = &'a String>,
    lines: &mut Lines,
    ssh: Option<Ssh>,
) {
    let sections = Index::of(lines, ssh).sections;
    for (header, last) in names.filter_map(|name| sections.get(name)) {
        if header == last {
            lines[*header].clear();
        }
    }
}
