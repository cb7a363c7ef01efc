//! The lines that a merge replaced. Setting the old values again gives the same meaning, but not always the
//! same text: a removed key comes back at the end of its table, and `1.50` comes back as `1.5`.

use serde::{Deserialize, Serialize};
use similar::{Algorithm, DiffTag, capture_diff_slices};

/// Limits the work of recording, and the size of the record.
pub const MAX_BYTES: usize = 256 << 10;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ReplacedLines(Vec<Hunk>);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Hunk {
    /// The byte offset of `ours` in the edited text.
    at: usize,
    ours: String,
    was: String,
}

impl ReplacedLines {
    pub fn between(before: &str, after: &str) -> Self {
        let [before, after] = [before, after].map(|it| Vec::from_iter(it.split_inclusive('\n')));
        let (mut hunks, mut at) = (Vec::new(), 0);
        for operation in capture_diff_slices(Algorithm::Myers, &before, &after) {
            let (tag, old, new) = operation.as_tag_tuple();
            let ours = after[new].concat();
            let next = at + ours.len();
            if tag != DiffTag::Equal {
                hunks.push(Hunk { at, ours, was: before[old].concat() });
            }
            at = next;
        }
        Self(hunks)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Returns the text with the earlier lines, or `None` if our lines are not where we wrote them.
    pub fn put_back(&self, text: &str) -> Option<String> {
        let (mut earlier, mut done) = (String::new(), 0);
        for Hunk { at, ours, was } in &self.0 {
            let (kept, rest) = (text.get(done..*at)?, text.get(*at..)?);
            let starts_line = *at == 0 || text[..*at].ends_with('\n');
            if !starts_line || !rest.starts_with(ours) {
                return None;
            }
            earlier.extend([kept, was]);
            done = at + ours.len();
        }
        Some(earlier + text.get(done..)?)
    }
}
