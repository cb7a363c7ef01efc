//! Edits an INI file. A change is made only if systemd and Python's configparser would read it the same way.

use std::collections::{HashMap, HashSet};

use super::{
    place::{SectionAndKey, Setting, SettingUndo, value_of},
    rows::{Kind, Row, scan},
};
use crate::{
    bytes::{RawBytes, Splice, line_end, spliced, syntax_error, with_line_ends},
    error::Error,
    format::MergeFormat,
};

type Section<'a> = Option<&'a [u8]>;

/// Parses the content of an edit.
pub fn settings(text: &[u8]) -> Result<Vec<Setting>, Error> {
    let string = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    let (mut all, mut positions, mut sections) = (Vec::new(), HashMap::new(), HashSet::new());
    for row in scan(text)? {
        let refuse = |why: &str| Err(syntax_error(text, row.whole.start, why));
        match (&row.kind, row.ambiguity) {
            (_, Some(ambiguity)) => return refuse(ambiguity),
            (Kind::Header, _) if !sections.insert(row.section) => {
                return refuse(
                    "this section comes twice; join the two, or use `block` to add sections of one name",
                );
            }
            (Kind::Setting { key: [], .. }, _) => return refuse("this setting has no name"),
            (Kind::Setting { key, .. }, _) => {
                let at = *positions.entry((row.section, *key)).or_insert(all.len());
                if at == all.len() {
                    let (section, key) = (row.section.map(string), string(key));
                    let place = SectionAndKey { format: MergeFormat::Ini, section, key };
                    all.push(Setting { place, lines: Vec::new(), values: Vec::new() });
                }
                all[at].lines.push(string(text[row.whole.clone()].trim_ascii_end()));
                all[at].values.push(value_of(&row, text));
            }
            _ => {}
        }
    }
    Ok(all)
}

/// Returns a line's key as configparser reads it: in lowercase, up to the first `=` or `:`.
fn folded(line: &[u8]) -> Vec<u8> {
    let key = line.split(|it| matches!(it, b'=' | b':')).next().unwrap_or_default();
    key.trim_ascii().to_ascii_lowercase()
}

/// A parsed file, with indexes into its rows.
#[derive(Default)]
struct File<'a> {
    text: &'a [u8],
    rows: Vec<Row<'a>>,
    headers: HashMap<Section<'a>, Vec<usize>>,
    /// The last header or setting of each section.
    last: HashMap<Section<'a>, usize>,
    by_folded_key: HashMap<(Section<'a>, Vec<u8>), Vec<usize>>,
    commented: HashMap<(Section<'a>, &'a [u8]), usize>,
}

impl<'a> File<'a> {
    fn parse(text: &'a [u8]) -> Result<Self, Error> {
        let mut file = Self { text, rows: scan(text)?, ..Self::default() };
        for (at, row) in file.rows.iter().enumerate() {
            match row.kind {
                Kind::Header => file.headers.entry(row.section).or_default().push(at),
                Kind::Setting { .. } => {
                    let lines = text[row.whole.clone()].split(|it| *it == b'\n');
                    for line in lines.take(if row.ambiguity.is_some() { usize::MAX } else { 1 }) {
                        file.by_folded_key.entry((row.section, folded(line))).or_default().push(at);
                    }
                }
                Kind::Comment(Some(key)) => {
                    file.commented.insert((row.section, key), at);
                    continue;
                }
                _ => continue,
            }
            file.last.insert(row.section, at);
        }
        Ok(file)
    }

    fn syntax_error(&self, row: usize, message: &str) -> Error {
        syntax_error(self.text, self.rows[row].whole.start, message)
    }

    fn headers(&self, place: &'a SectionAndKey) -> &[usize] {
        self.headers.get(&place.section()).map_or(&[], Vec::as_slice)
    }

    /// Returns the rows that set the key, or an error if programs disagree about which rows those are.
    fn find(&self, place: &'a SectionAndKey) -> Result<Vec<usize>, Error> {
        let (ours, mut found) = (place.key.as_bytes(), Vec::new());
        let alike = self.by_folded_key.get(&(place.section(), folded(ours)));
        for &at in self.headers(place).iter().chain(alike.into_iter().flatten()) {
            match (&self.rows[at].kind, self.rows[at].ambiguity) {
                (_, Some(ambiguity)) => return Err(self.syntax_error(at, ambiguity)),
                (Kind::Setting { key, .. }, _) if *key == ours => found.push(at),
                // If our key has a colon, the file's reader is not configparser, and this is a different key.
                (Kind::Setting { .. }, _) if !ours.contains(&b':') => {
                    let message = format!(
                        "some programs take this key for {}, and others don't; spell the two alike",
                        place.key
                    );
                    return Err(self.syntax_error(at, &message));
                }
                _ => {}
            }
        }
        Ok(found)
    }

    /// Returns true if the row is `key: value` and the edit has `key=value`. systemd would ignore that row.
    fn lacks_equals(&self, at: usize, setting: &Setting) -> bool {
        let has_colon = |line: &[u8]| {
            let rest = line.trim_ascii_start().get(setting.place.key.len()..).unwrap_or_default();
            rest.trim_ascii_start().starts_with(b":")
        };
        has_colon(&self.text[self.rows[at].whole.clone()])
            && !setting.lines.iter().any(|line| has_colon(line.as_bytes()))
    }

    fn holds(&self, setting: &'a Setting) -> Result<bool, Error> {
        let found = self.find(&setting.place)?;
        let values = found.iter().map(|at| value_of(&self.rows[*at], self.text));
        Ok(values.eq(setting.values.iter().cloned())
            && !found.iter().any(|at| self.lacks_equals(*at, setting)))
    }

    /// Returns the row at which to insert a new key, or `None` if its section is missing. The key goes below
    /// its commented-out default if there is one, and after the section's last setting if not.
    fn place_for_new(&self, place: &'a SectionAndKey) -> Result<Option<usize>, Error> {
        let default = self.commented.get(&(place.section(), place.key.as_bytes()));
        match (default.or(self.last.get(&place.section())), &place.section) {
            (Some(above), _) => Ok(Some(above + 1)),
            (None, Some(name)) => {
                let mut others = self.headers.iter().filter_map(|(it, at)| Some(((*it)?, at[0])));
                let alike = others.find(|(other, _)| other.eq_ignore_ascii_case(name.as_bytes()));
                let Some((_, at)) = alike else { return Ok(None) };
                let message =
                    format!("this section differs from [{name}] only in case; spell the two alike");
                Err(self.syntax_error(at, &message))
            }
            (None, None) if self.headers.is_empty() => Ok(Some(0)),
            (None, None) => Err(Error::Refused(format!(
                "has all its settings in sections, and {} is in none; write its [section] above it",
                place.key
            ))),
        }
    }

    /// Returns the indent of the settings around row `at`. A deeper indent would continue the previous value.
    fn margin(&self, at: usize) -> Option<&'a [u8]> {
        let is_content = |row: &&Row<'_>| matches!(row.kind, Kind::Header | Kind::Setting { .. });
        let (above, below) = self.rows.split_at(at);
        let mut around =
            above.iter().rfind(is_content).into_iter().chain(below.iter().find(is_content));
        around.find(|row| !matches!(row.kind, Kind::Header)).map(|row| row.margin)
    }

    fn written(&self, lines: &[String], margin: Option<&[u8]>) -> Vec<u8> {
        let line = |line: &String| match margin {
            Some(margin) => [margin, line.trim_start().as_bytes(), b"\n"].concat(),
            None => [line.as_bytes(), b"\n"].concat(),
        };
        with_line_ends(&Vec::from_iter(lines.iter().flat_map(line)), line_end(self.text))
    }

    /// Replaces the row at `at` with the setting's `nth` value, or removes the row if there is no such value.
    fn replacement(&self, at: usize, setting: &Setting, nth: usize) -> Result<Splice, Error> {
        let Row { kind, whole, margin, .. } = &self.rows[at];
        let mut lines = self.text[whole.clone()].split(|it| *it == b'\n');
        if lines.any(|line| matches!(line.trim_ascii(), [b'#' | b';', ..])) {
            let message = "this value has a comment between its lines, which would be lost; move the comment above it";
            return Err(self.syntax_error(at, message));
        }
        Ok(match (kind, setting.values.get(nth)) {
            (Kind::Setting { value: Some(was), .. }, Some(Some(RawBytes(value))))
                if !self.lacks_equals(at, setting) =>
            {
                (was.clone(), with_line_ends(value, line_end(self.text)))
            }
            (_, Some(_)) => (whole.clone(), self.written(&setting.lines[nth..=nth], Some(margin))),
            (_, None) => (whole.clone(), Vec::new()),
        })
    }

    fn change(
        &self,
        setting: &'a Setting,
        splices: &mut Vec<Splice>,
    ) -> Result<SettingUndo, Error> {
        let (place, found) = (&setting.place, self.find(&setting.place)?);
        if let [_, second, ..] = self.headers(place) {
            let message = format!(
                "this section comes more than once, so {} has no one place; join the sections, or use `block` to add another",
                setting.label()
            );
            return Err(self.syntax_error(*second, &message));
        }
        for (nth, at) in found.iter().enumerate() {
            splices.push(self.replacement(*at, setting, nth)?);
        }
        let at = match found.last() {
            Some(last) => Some(last + 1),
            None => self.place_for_new(place)?,
        };
        if let Some((at, lines)) = at.zip(setting.lines.get(found.len()..)) {
            let offset = self.rows.get(at).map_or(self.text.len(), |row| row.whole.start);
            splices.push((offset..offset, self.written(lines, self.margin(at))));
        }
        let starts = [0].into_iter().chain(found.iter().map(|at| at + 1));
        let kept = |(at, from): (&usize, usize)| {
            (at - from, RawBytes(self.text[self.rows[*at].whole.clone()].into()))
        };
        Ok(SettingUndo {
            place: place.clone(),
            was: found.iter().zip(starts).map(kept).collect(),
            was_values: found.iter().map(|at| value_of(&self.rows[*at], self.text)).collect(),
            ours: setting.values.clone(),
            made_section: at.is_none(),
            appended: false,
        })
    }

    /// Returns the comments and the undeclared settings, which an edit must leave unchanged.
    fn others(&self, all: &[&Setting]) -> Vec<(Section<'a>, &'a [u8], bool)> {
        let ours: HashSet<_> =
            all.iter().map(|it| (it.place.section(), it.place.key.as_bytes())).collect();
        let other = |row: &Row<'a>| match row.kind {
            Kind::Setting { key, .. } if ours.contains(&(row.section, key)) => None,
            Kind::Header | Kind::Blank => None,
            _ => Some((row.section, &self.text[row.whole.clone()], row.ambiguity.is_some())),
        };
        self.rows.iter().filter_map(other).collect()
    }
}

/// The text must end with a line end.
pub fn apply(all: &[&Setting], text: &[u8]) -> Result<(Vec<u8>, Vec<Option<SettingUndo>>), Error> {
    let (file, mut splices, mut undos) = (File::parse(text)?, Vec::new(), Vec::new());
    for setting in all {
        let holds = file.holds(setting)?;
        undos.push(if holds { None } else { Some(file.change(setting, &mut splices)?) });
    }
    if undos.iter().all(Option::is_none) {
        return Ok((text.to_owned(), undos));
    }
    let (mut new, mut section) = (spliced(text, splices), None);
    for (setting, undo) in all.iter().zip(&undos) {
        let is_new = undo.as_ref().is_some_and(|undo| undo.made_section);
        let (true, Some(name)) = (is_new, &setting.place.section) else { continue };
        if section.replace(name) != Some(name) {
            let gap = if new.is_empty() { "" } else { "\n" };
            new.extend(file.written(&[format!("{gap}[{name}]")], None));
        }
        new.extend(file.written(&setting.lines, None));
    }
    let others = file.others(all);
    drop(file);
    let is_right = File::parse(&new).is_ok_and(|file| {
        all.iter().all(|it| file.holds(it) == Ok(true)) && file.others(all) == others
    });
    if !is_right {
        let message = "wouldn't read back as asked for; look for a stray backslash or indent next to the declared keys";
        return Err(Error::Refused(message.into()));
    }
    Ok((new, undos))
}
