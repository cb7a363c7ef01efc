//! Gives each key its declared lines. Only values change, and every other byte is kept.

use std::collections::HashMap;

use super::{
    directive::{Directive, MAX_REPEATS},
    rows::{Index, Row},
    tables::{self, ADVICE},
    undo::DirectiveUndo,
};
use crate::{
    bytes::{Lines, ended_like, indent, line_end, split, with_final_line_end},
    error::Error,
    line::SavedLine,
    ssh::{Ssh, enclosing_block},
};

/// A file, and the changes to it. Every position is a line of the unchanged file.
struct Draft<'a> {
    lines: &'a Lines,
    index: Index<'a>,
    ssh: Option<Ssh>,
    end: &'static str,
    /// The position of a new key that belongs to no section and has no commented-out default.
    end_of_globals: usize,
    /// A line which shows that the file is a table.
    table_row: Option<usize>,
    replaced: HashMap<usize, Vec<u8>>,
    /// The new lines that go above each position.
    inserted: HashMap<usize, Vec<u8>>,
    /// The new sections, each with its name.
    appended: Vec<(&'a str, Vec<u8>)>,
}

pub fn apply(
    all: &[&Directive],
    text: &mut Vec<u8>,
    ssh: Option<Ssh>,
) -> Result<Vec<Option<DirectiveUndo>>, Error> {
    let lines = split(&with_final_line_end(text));
    let index = Index::of(&lines, ssh);
    let first_section = ssh.and_then(|ssh| ssh.first_section(&lines));
    let mut draft = Draft {
        end_of_globals: first_section.unwrap_or(lines.len()),
        table_row: tables::first_row(&lines).filter(|_| ssh.is_none()),
        end: line_end(text),
        lines: &lines,
        index,
        ssh,
        replaced: HashMap::new(),
        inserted: HashMap::new(),
        appended: Vec::new(),
    };
    let undos: Vec<_> = all.iter().map(|it| draft.set(it)).collect::<Result<_, _>>()?;
    if undos.iter().all(Option::is_none) {
        return Ok(undos);
    }
    let new = draft.finish();
    let new_lines = split(&new);
    let index = Index::of(&new_lines, ssh);
    if let Some(wrong) = all.iter().find(|it| index.values(&it.place) != it.values) {
        return Err(Error::Refused(format!(
            "wouldn't read back with the declared {}; if a marked block has that section, set the key in the block",
            wrong.label()
        )));
    }
    *text = ended_like(new, text);
    Ok(undos)
}

impl<'a> Draft<'a> {
    fn set(&mut self, ours: &'a Directive) -> Result<Option<DirectiveUndo>, Error> {
        let found = self.index.find(&ours.place);
        self.check(ours, found)?;
        let was_values = self.index.values(&ours.place);
        if was_values == ours.values {
            return Ok(None);
        }
        if let Some(at) = self.table_row.filter(|_| !found.is_empty()) {
            let message = format!(
                "this line starts with no keyword, so the file seems to be a table, and {ADVICE}"
            );
            return Err(Error::at(at + 1, 1, message));
        }
        if self.ssh.is_none()
            && let Some((at, _)) =
                found.iter().find(|(at, _)| tables::is_in_section(self.lines, *at))
        {
            let message = "this line is indented, so it seems to be in a section, which KeyValue can't tell apart; use `line` with `replace`, or declare the whole file";
            return Err(Error::at(at + 1, 1, message));
        }
        for (nth, (at, row)) in found.iter().enumerate() {
            if ours.values.get(nth) != Some(&was_values[nth]) {
                let new = ours.lines.get(nth).and_then(|it| Row::parse(it.as_bytes(), self.ssh));
                self.replaced.insert(*at, new.map(|it| with_value(row, &it)).unwrap_or_default());
            }
        }
        let saved = |(at, row): &(usize, Row<'_>)| SavedLine::at(self.lines, *at, row.line);
        let was = Vec::from_iter(found.iter().map(saved));
        let in_place = was.len().min(ours.lines.len());
        let made_section = in_place < ours.lines.len() && self.add(ours, &ours.lines[in_place..]);
        let (place, ours) = (ours.place.clone(), ours.values.clone());
        Ok(Some(DirectiveUndo { place, was, was_values, ours, in_place, made_section }))
    }

    /// Refuses a line that the file's reader may or may not take for our key.
    fn check(&self, ours: &Directive, found: &[(usize, Row<'_>)]) -> Result<(), Error> {
        let name = &ours.name;
        if found.len() > MAX_REPEATS {
            return Err(Error::Refused(format!(
                "is over the limit of {MAX_REPEATS} lines for the key {name}"
            )));
        }
        if self.ssh.is_some() {
            return Ok(());
        }
        for (at, row) in found {
            let message = if row.has_equals_sign() {
                format!("this sets {name} with `=`; use the format INI or Env")
            } else if row.line.trim_ascii_end().ends_with(b"\\") {
                format!("{name} goes on in the next line; join the two, or declare the whole file")
            } else if row.name() != name.as_bytes() {
                format!(
                    "some programs take this key for {name}, and others don't; spell the two alike"
                )
            } else {
                continue;
            };
            return Err(Error::at(at + 1, 1, message));
        }
        Ok(())
    }

    /// Adds lines below the key's last line, or below its commented-out default, or last in its section.
    /// Returns true if the section is new.
    fn add(&mut self, ours: &'a Directive, new: &[String]) -> bool {
        let place = &ours.place;
        let own = self.index.find(place).last().map(|(at, _)| *at);
        let section = place.section.as_ref().and_then(|name| self.index.sections.get(name));
        let neighbour = own.or(section.filter(|(header, last)| header != last).map(|it| it.1));
        let margin = neighbour.map(|at| &self.lines[at][..indent(&self.lines[at])]);
        let written = |line: &String| match margin {
            Some(margin) => [margin, line.trim_start().as_bytes(), self.end.as_bytes()].concat(),
            None => [line.as_bytes(), self.end.as_bytes()].concat(),
        };
        let new = Vec::from_iter(new.iter().flat_map(written));
        let above = own.or(self.index.defaults.get(place).copied()).or(section.map(|it| it.1));
        if let (None, Some(name), Some(header)) = (above, &place.section, &ours.header) {
            match self.appended.iter_mut().find(|(known, _)| *known == name.as_str()) {
                Some((_, text)) => text.extend(new),
                None => {
                    let text = [header.as_bytes(), self.end.as_bytes(), &new].concat();
                    self.appended.push((name.as_str(), text));
                }
            }
            return true;
        }
        let at = above.map_or(self.end_of_globals, |above| above + 1);
        let at = enclosing_block(self.lines, at).unwrap_or(at);
        self.inserted.entry(at).or_default().extend(new);
        false
    }

    fn finish(self) -> Vec<u8> {
        let mut text = Vec::new();
        for at in 0..=self.lines.len() {
            text.extend(self.inserted.get(&at).into_iter().flatten());
            text.extend(self.replaced.get(&at).or(self.lines.get(at)).into_iter().flatten());
        }
        text.extend(self.appended.into_iter().flat_map(|(_, section)| section));
        text
    }
}

/// Returns the old line with the value of the new one.
fn with_value(old: &Row<'_>, new: &Row<'_>) -> Vec<u8> {
    // The old separator stays, unless one of the lines has none.
    let (kept, from) = match old.value.is_empty() || new.value.is_empty() {
        true => (old.key.end, new.key.end),
        false => (old.value.start, new.value.start),
    };
    [&old.line[..kept], &new.line[from..new.value.end], &old.line[old.value.end..]].concat()
}
