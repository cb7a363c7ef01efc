//! A setting, and where it is in a file, or belongs.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::rows::{Kind, Row, scan};
use crate::{
    bytes::{Kept, without_cr},
    format::MergeFormat,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Place {
    pub(super) format: MergeFormat,
    pub(super) section: Option<String>,
    pub(super) key: String,
}

pub(super) type Values = Vec<Option<Kept>>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Setting {
    pub(super) place: Place,
    /// As the edit has them. An INI key may come several times.
    pub(super) lines: Vec<String>,
    pub(super) values: Values,
}

/// What it takes to put a setting back.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct SettingUndo {
    pub(super) place: Place,
    /// Each row that had the key, after how many other rows since the one before.
    pub(super) was: Vec<(usize, Kept)>,
    pub(super) was_values: Values,
    pub(super) ours: Values,
    pub(super) made_section: bool,
    /// We added an assignment to an Env file, after any that it had.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(super) appended: bool,
}

impl Setting {
    /// Gives the lines as the edit has them.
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

impl Place {
    pub(super) fn section(&self) -> Option<&[u8]> {
        self.section.as_deref().map(str::as_bytes)
    }

    pub(super) fn is_around(&self, row: &Row<'_>) -> bool {
        row.section == self.section()
    }

    pub(super) fn positions(&self, rows: &[Row<'_>]) -> Vec<usize> {
        let has_key = |row: &Row<'_>| matches!(row.kind, Kind::Setting { key, .. } if key == self.key.as_bytes());
        (0..rows.len()).filter(|at| self.is_around(&rows[*at]) && has_key(&rows[*at])).collect()
    }

    /// The section's header and the blank line above it, if nothing is in it.
    pub(super) fn if_empty(&self, text: &[u8]) -> Option<Range<usize>> {
        let rows = scan(text).ok()?;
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

/// With LF line ends.
pub(super) fn value_of(row: &Row<'_>, text: &[u8]) -> Option<Kept> {
    let Kind::Setting { value: Some(range), .. } = &row.kind else { return None };
    Some(without_cr(&text[range.clone()]))
}
