//! A setting, its section and key, and the record for reverting it.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::rows::{Kind, Row, scan};
use crate::{
    bytes::{RawBytes, without_cr},
    format::MergeFormat,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct SectionAndKey {
    pub(super) format: MergeFormat,
    pub(super) section: Option<String>,
    pub(super) key: String,
}

pub(super) type Values = Vec<Option<RawBytes>>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Setting {
    pub(super) place: SectionAndKey,
    /// The lines as written in the edit. An INI key may have several.
    pub(super) lines: Vec<String>,
    pub(super) values: Values,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct SettingUndo {
    pub(super) place: SectionAndKey,
    /// Each row that had the key, with the number of other rows between it and the previous such row.
    pub(super) was: Vec<(usize, RawBytes)>,
    pub(super) was_values: Values,
    pub(super) ours: Values,
    pub(super) made_section: bool,
    /// True if we added an assignment to an Env file, after the variable's existing assignments.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(super) appended: bool,
}

impl Setting {
    pub fn text(&self) -> String {
        self.lines.join("\n")
    }

    pub(crate) fn label(&self) -> String {
        let section = self.place.section.as_ref().map(|name| format!("[{name}] "));
        format!("{}{}", section.unwrap_or_default(), self.place.key)
    }

    pub(crate) fn format(&self) -> MergeFormat {
        self.place.format
    }
}

impl SectionAndKey {
    pub(super) fn section(&self) -> Option<&[u8]> {
        self.section.as_deref().map(str::as_bytes)
    }

    pub(super) fn has_in_section(&self, row: &Row<'_>) -> bool {
        row.section == self.section()
    }

    pub(super) fn positions(&self, rows: &[Row<'_>]) -> Vec<usize> {
        let has_key = |row: &Row<'_>| matches!(row.kind, Kind::Setting { key, .. } if key == self.key.as_bytes());
        (0..rows.len())
            .filter(|at| self.has_in_section(&rows[*at]) && has_key(&rows[*at]))
            .collect()
    }

    /// If the section is empty, returns the range of its header and one adjacent blank line.
    pub(super) fn empty_section(&self, text: &[u8]) -> Option<Range<usize>> {
        let rows = scan(text).ok()?;
        let is_used =
            |at: &usize| self.has_in_section(&rows[*at]) && !matches!(rows[*at].kind, Kind::Blank);
        let [header] = Vec::from_iter((0..rows.len()).filter(is_used))[..] else { return None };
        let is_blank = |at: &usize| rows.get(*at).is_some_and(|it| matches!(it.kind, Kind::Blank));
        let (first, last) = match header.checked_sub(1) {
            Some(above) => (if is_blank(&above) { above } else { header }, header),
            None => (header, if is_blank(&1) { 1 } else { header }),
        };
        Some(rows[first].whole.start..rows[last].whole.end)
    }
}

/// Returns the row's value with LF line ends.
pub(super) fn value_of(row: &Row<'_>, text: &[u8]) -> Option<RawBytes> {
    let Kind::Setting { value: Some(range), .. } = &row.kind else { return None };
    Some(without_cr(&text[range.clone()]))
}
