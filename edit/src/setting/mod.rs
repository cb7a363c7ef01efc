//! Settings in INI and Env files. Only a value is ever replaced, and every other byte stays.

mod rows;

use std::ops::Range;

use serde::{Deserialize, Serialize};

use self::rows::{Kind, Row, scan};
use super::{
    bytes::{Kept, line_end},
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

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Place {
    format: MergeFormat,
    section: Option<String>,
    key: String,
}

type Values = Vec<Option<Kept>>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct SettingUndo {
    place: Place,
    /// Each row that had the key, after how many other rows since the one before.
    was: Vec<(usize, Kept)>,
    was_values: Values,
    ours: Values,
    made_section: bool,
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

impl SettingUndo {
    pub(super) fn revert(&self, text: &[u8]) -> Result<Vec<u8>, Error> {
        let (place, old) = (&self.place, ended(text));
        let (rows, values) = (scan(place.format, &old)?, place.values(&old)?);
        if values == self.was_values {
            return Ok(text.to_owned());
        } else if !place.agree(&values, &self.ours) {
            return Err(Error::ChangedSince);
        }
        let found = place.positions(&rows);
        let mut pieces = Vec::from_iter(rows.iter().map(|row| &old[row.whole.clone()]));
        for (nth, at) in found.iter().enumerate() {
            pieces[*at] = self.was.get(nth).map_or(&[], |(_, row)| &row.0);
        }
        let first_foreign =
            |from: usize| (from..rows.len()).find(|at| !place.is_around(&rows[*at]));
        let mut next = found.last().map_or(0, |last| last + 1);
        let mut limit = first_foreign(next).unwrap_or(rows.len());
        for (gap, row) in self.was.iter().skip(found.len()) {
            // In its old place, unless the file has changed so that this is another section's.
            let is_own = |at: usize| rows.get(at - 1).is_some_and(|row| place.is_around(row));
            let shift = pieces.len() - rows.len();
            next = if is_own(next + gap - shift) { next + gap } else { limit.max(next) };
            pieces.insert(next, &row.0);
            (next, limit) = (next + 1, limit + 1);
        }
        let mut reverted = pieces.concat();
        if let Some(section) = self.made_section.then(|| place.if_empty(&reverted)).flatten() {
            reverted.drain(section);
        }
        Ok(ended_like(reverted, text))
    }

    pub(super) fn and(self, later: Self) -> Self {
        Self { ours: later.ours, ..self }
    }
}

impl Place {
    fn is_around(&self, row: &Row<'_>) -> bool {
        row.section == self.section.as_deref().map(str::as_bytes)
    }

    fn positions(&self, rows: &[Row<'_>]) -> Vec<usize> {
        let has_key = |row: &Row<'_>| matches!(row.kind, Kind::Setting { key, .. } if key == self.key.as_bytes());
        (0..rows.len()).filter(|at| self.is_around(&rows[*at]) && has_key(&rows[*at])).collect()
    }

    /// With LF line ends.
    fn values(&self, text: &[u8]) -> Result<Values, Error> {
        let rows = scan(self.format, text)?;
        let value = |at: usize| {
            let Kind::Setting { value: Some(range), .. } = &rows[at].kind else { return None };
            Some(Kept(text[range.clone()].iter().copied().filter(|it| *it != b'\r').collect()))
        };
        Ok(self.positions(&rows).into_iter().map(value).collect())
    }

    /// In an Env file any assignment may be the one that counts, and quotes may mean nothing.
    fn agree(&self, found: &Values, wanted: &Values) -> bool {
        if self.format != MergeFormat::Env {
            return found == wanted;
        }
        let is_right = |it: &Kept| wanted.iter().flatten().all(|ours| plain(ours) == plain(it));
        !found.is_empty() && found.iter().flatten().all(is_right)
    }

    /// Under its commented-out default, or else after its section's last setting.
    fn for_new(&self, rows: &[Row<'_>]) -> Option<usize> {
        let last = |test: &dyn Fn(&Kind<'_>) -> bool| {
            rows.iter().rposition(|row| self.is_around(row) && test(&row.kind)).map(|at| at + 1)
        };
        let default =
            last(&|it| matches!(it, Kind::Comment(Some(key)) if *key == self.key.as_bytes()));
        if self.format == MergeFormat::Env {
            // An indented comment may be inside an `if`.
            let has_code = rows.iter().any(|row| matches!(row.kind, Kind::Other));
            return default.filter(|_| !has_code);
        }
        let at_top = || self.section.is_none().then_some(0);
        default
            .or_else(|| last(&|it| matches!(it, Kind::Setting { .. } | Kind::Header)))
            .or_else(at_top)
    }

    /// The section's header and the blank line above it, if nothing is in it.
    fn if_empty(&self, text: &[u8]) -> Option<Range<usize>> {
        let rows = scan(self.format, text).ok()?;
        let is_used =
            |at: &usize| self.is_around(&rows[*at]) && !matches!(rows[*at].kind, Kind::Blank);
        let [header] = Vec::from_iter((0..rows.len()).filter(is_used))[..] else { return None };
        let is_blank = |at: &usize| rows.get(*at).is_some_and(|it| matches!(it.kind, Kind::Blank));
        let (first, last) = match header.checked_sub(1) {
            Some(above) => (if is_blank(&above) { above } else { header }, header),
            None => (header, if is_blank(&1) { 1 } else { header }),
        };
        Some(rows[first].whole.start..rows[last].whole.end)
    }
}

fn plain(Kept(value): &Kept) -> &[u8] {
    let is_plain = |inner: &[u8]| !inner.iter().any(|it| b" \t\n\"'`$\\#;&|<>()~".contains(it));
    match &value[..] {
        [b'"', inner @ .., b'"'] | [b'\'', inner @ .., b'\''] if is_plain(inner) => inner,
        other => other,
    }
}

fn is_unended(text: &[u8]) -> bool {
    text.last().is_some_and(|last| *last != b'\n')
}

fn ended(text: &[u8]) -> Vec<u8> {
    [text, if is_unended(text) { line_end(text).as_bytes() } else { b"" }].concat()
}

/// A file with no end to its last line stays so.
fn ended_like(mut new: Vec<u8>, old: &[u8]) -> Vec<u8> {
    if let Some(rest) = new.strip_suffix(line_end(old).as_bytes()).filter(|_| is_unended(old)) {
        new.truncate(rest.len());
    }
    new
}
