use super::{
    env,
    place::{SettingUndo, Values, value_of},
    rows::scan,
};
use crate::{
    bytes::{ended_like, with_final_line_end},
    error::Error,
    format::MergeFormat,
};

impl SettingUndo {
    pub(crate) fn revert(&self, text: &[u8]) -> Result<Vec<u8>, Error> {
        let (place, old) = (&self.place, with_final_line_end(text));
        if place.format == MergeFormat::Env {
            return Ok(ended_like(env::revert(self, &old)?, text));
        }
        let rows = scan(&old)?;
        let found = place.positions(&rows);
        let values = Values::from_iter(found.iter().map(|at| value_of(&rows[*at], &old)));
        let rows_found = found.iter().map(|at| &old[rows[*at].whole.clone()]);
        // Compare the rows too if the values are equal, because an edit may change only the delimiter.
        let is_as_it_was = self.was_values != self.ours
            || rows_found.eq(self.was.iter().map(|(_, row)| &row.0[..]));
        if values == self.was_values && is_as_it_was {
            return Ok(text.to_owned());
        } else if values != self.ours {
            return Err(Error::ChangedSince);
        }
        let mut pieces = Vec::from_iter(rows.iter().map(|row| &old[row.whole.clone()]));
        for (nth, at) in found.iter().enumerate() {
            pieces[*at] = self.was.get(nth).map_or(&[], |(_, row)| &row.0);
        }
        let first_foreign =
            |from: usize| (from..rows.len()).find(|at| !place.has_in_section(&rows[*at]));
        let mut next = found.last().map_or(0, |last| last + 1);
        let mut limit = first_foreign(next).unwrap_or(rows.len());
        for (gap, row) in self.was.iter().skip(found.len()) {
            // Restore the row at its old position, unless that position is now in another section.
            let is_own = |at: usize| rows.get(at - 1).is_some_and(|row| place.has_in_section(row));
            let shift = pieces.len() - rows.len();
            next = if is_own(next + gap - shift) { next + gap } else { limit.max(next) };
            pieces.insert(next, &row.0);
            (next, limit) = (next + 1, limit + 1);
        }
        let mut reverted = pieces.concat();
        if let Some(section) = self.made_section.then(|| place.empty_section(&reverted)).flatten() {
            reverted.drain(section);
        }
        Ok(ended_like(reverted, text))
    }

    pub(crate) fn and(self, later: Self) -> Self {
        Self { ours: later.ours, appended: self.appended || later.appended, ..self }
    }
}
