//! Settings in INI and Env files. Only a value is ever replaced, and every other byte stays.

mod place;
mod rows;
mod undo;

use serde::{Deserialize, Serialize};

pub use self::undo::SettingUndo;
use self::{
    place::{Place, Values},
    rows::{Kind, Row, scan},
};
use super::{
    bytes::{Kept, ended, ended_like, line_end},
    error::Error,
    format::MergeFormat,
    merge::MAX_KEYS,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Setting {
    place: Place,
    /// As the edit has them. An INI key may come several times.
    lines: Vec<String>,
    values: Values,
}

pub(super) fn settings(format: MergeFormat, content: &str) -> Result<Vec<Setting>, Error> {
    let (text, mut all) = (content.replace("\r\n", "\n"), Vec::<Setting>::new());
    let string = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    for Row { section, kind, whole } in scan(format, text.as_bytes())? {
        let refuse = |why: &str| Err(rows::fault(text.as_bytes(), whole.start, why));
        let (key, value) = match kind {
            Kind::Setting { key: [], .. } => return refuse("this setting has no name"),
            Kind::Setting { key, value } => (key, value),
            Kind::Other => return refuse("this is not an assignment; write NAME=value"),
            _ => continue,
        };
        let place = Place { format, section: section.map(string), key: string(key) };
        let line = text[whole.clone()].trim_end().to_owned();
        let value = value.map(|value| Kept(text[value].into()));
        match all.iter_mut().find(|it| it.place == place) {
            Some(_) if format == MergeFormat::Env => return refuse("this is set twice; keep one"),
            Some(known) => {
                known.lines.push(line);
                known.values.push(value);
            }
            None => all.push(Setting { place, lines: vec![line], values: vec![value] }),
        }
        if all.len() > MAX_KEYS {
            return refuse(&format!("this is over the limit of {MAX_KEYS} keys; split the edit"));
        }
    }
    if all.is_empty() { Err(Error::Refused("has no key to merge".into())) } else { Ok(all) }
}

impl Setting {
    pub(super) fn label(&self) -> String {
        let section = self.place.section.as_ref().map(|name| format!("[{name}] "));
        format!("{}{}", section.unwrap_or_default(), self.place.key)
    }

    pub(super) fn contradicts(&self, other: &Self) -> bool {
        self.place == other.place && !self.place.agree(&self.values, &other.values)
    }

    /// `original` is the file before any part of the same edit, which decides what sections are ours.
    pub(super) fn apply(
        &self,
        text: &mut Vec<u8>,
        original: &[u8],
    ) -> Result<Option<SettingUndo>, Error> {
        let (place, end) = (&self.place, line_end(text));
        let old = ended(text);
        let rows = scan(place.format, &old)?;
        let (found, was_values) = (place.positions(&rows), place.values(&old)?);
        if place.agree(&was_values, &self.values) {
            return Ok(None);
        }
        self.expect_no_loss(&was_values)?;
        let native = |text: &[u8]| String::from_utf8_lossy(text).replace('\n', end).into_bytes();
        let line = |line: &String| native(format!("{line}\n").as_bytes());
        let mut pieces = Vec::from_iter(rows.iter().map(|row| old[row.whole.clone()].to_vec()));
        for (nth, at) in found.iter().copied().enumerate() {
            let nth = if place.format == MergeFormat::Env { 0 } else { nth };
            let Row { kind, whole, .. } = &rows[at];
            pieces[at] = match (kind, self.values.get(nth)) {
                (Kind::Setting { value: Some(was), .. }, Some(Some(Kept(value)))) => {
                    [&old[whole.start..was.start], &native(value), &old[was.end..whole.end]]
                        .concat()
                }
                _ => self.lines.get(nth).map(line).unwrap_or_default(),
            };
        }
        let mut added: Vec<u8> = self.lines.iter().skip(found.len()).flat_map(line).collect();
        let at = found.last().map(|at| at + 1).or_else(|| place.for_new(&rows));
        if let (None, Some(name)) = (at, &place.section) {
            let gap = if rows.is_empty() { "" } else { "\n" };
            added.splice(..0, line(&format!("{gap}[{name}]")));
        }
        pieces.insert(at.unwrap_or(rows.len()), added);
        let new = ended_like(pieces.concat(), text);
        if !place.values(&new).is_ok_and(|values| place.agree(&values, &self.values)) {
            let label = self.label();
            return Err(Error::Refused(format!(
                "{label} wouldn't read back as the value asked for; look for a stray backslash or indent next to it"
            )));
        }
        let starts = [0].into_iter().chain(found.iter().map(|at| at + 1));
        let kept =
            |(at, from): (&usize, usize)| (at - from, Kept(old[rows[*at].whole.clone()].into()));
        let has_section = scan(place.format, original)?.iter().any(|row| place.is_around(row));
        *text = new;
        Ok(Some(SettingUndo {
            place: place.clone(),
            was: found.iter().zip(starts).map(kept).collect(),
            was_values,
            ours: self.values.clone(),
            made_section: place.section.is_some() && !has_section,
        }))
    }

    /// `A="$A more"` is meant to add, and would take the place of the line that it adds to.
    fn expect_no_loss(&self, found: &Values) -> Result<(), Error> {
        let key = &self.place.key;
        let own = regex::Regex::new(&format!(r"\$\{{?{}\b", regex::escape(key))).ok();
        let adds = |value: &Kept| {
            own.as_ref().is_some_and(|own| own.is_match(&String::from_utf8_lossy(&value.0)))
        };
        let is_lost = self.place.format == MergeFormat::Env
            && self.values.iter().flatten().any(adds)
            && !found.iter().flatten().all(adds);
        if !is_lost {
            return Ok(());
        }
        Err(Error::Refused(format!(
            "the new {key} refers to the old one, which it would replace; write the whole value, or use `block`"
        )))
    }
}
