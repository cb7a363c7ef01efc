//! Where a setting is in a file, or belongs.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::rows::{Kind, Row, scan};
use crate::{bytes::Kept, error::Error, format::MergeFormat};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Place {
    pub(super) format: MergeFormat,
    pub(super) section: Option<String>,
    pub(super) key: String,
}

pub(super) type Values = Vec<Option<Kept>>;

impl Place {
    pub(super) fn is_around(&self, row: &Row<'_>) -> bool {
        row.section == self.section.as_deref().map(str::as_bytes)
    }

    pub(super) fn positions(&self, rows: &[Row<'_>]) -> Vec<usize> {
        let has_key = |row: &Row<'_>| matches!(row.kind, Kind::Setting { key, .. } if key == self.key.as_bytes());
        (0..rows.len()).filter(|at| self.is_around(&rows[*at]) && has_key(&rows[*at])).collect()
    }

    /// With LF line ends.
    pub(super) fn values(&self, text: &[u8]) -> Result<Values, Error> {
        let rows = scan(self.format, text)?;
        let value = |at: usize| {
            let Kind::Setting { value: Some(range), .. } = &rows[at].kind else { return None };
            Some(Kept(text[range.clone()].iter().copied().filter(|it| *it != b'\r').collect()))
        };
        Ok(self.positions(&rows).into_iter().map(value).collect())
    }

    /// In an Env file any assignment may be the one that counts, and quotes may mean nothing.
    pub(super) fn agree(&self, found: &Values, wanted: &Values) -> bool {
        if self.format != MergeFormat::Env {
            return found == wanted;
        }
        let is_right = |it: &Kept| wanted.iter().flatten().all(|ours| plain(ours) == plain(it));
        !found.is_empty() && found.iter().flatten().all(is_right)
    }

    /// Under its commented-out default, or else after its section's last setting.
    pub(super) fn for_new(&self, rows: &[Row<'_>]) -> Option<usize> {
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
    pub(super) fn if_empty(&self, text: &[u8]) -> Option<Range<usize>> {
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
