//! Remembers the order of a file's lines from before a Revert took some out. An edit that puts those lines back
//! can then put them where they were, and not at the end.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

/// The node's salted digest, since a line may hold a secret.
type Digest<'a> = &'a dyn Fn(&[u8]) -> String;

const MAX_LINES: usize = 2000;
const ORDERS_KEPT: usize = 4;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Layout {
    /// The digests of the file before and after our last write, which may have failed. If the file has other
    /// content, someone else has changed it.
    ours: [String; 2],
    orders: Vec<Order>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Order {
    digest: String,
    /// For each line, a short digest and whether the line ends with a comma. In JSON, that depends on the order.
    lines: Vec<(String, bool)>,
}

/// Returns each line's short digest, its text without a last comma, and whether it has that comma.
fn lines<'a>(digest_of: Digest, text: &'a [u8]) -> Option<Vec<(String, &'a [u8], bool)>> {
    let all = Vec::from_iter(text.split(|byte| *byte == b'\n'));
    let describe = |line: &'a [u8]| {
        let bare = line.strip_suffix(b",").unwrap_or(line);
        (digest_of(bare)[..8].to_owned(), bare, bare.len() < line.len())
    };
    (all.len() <= MAX_LINES).then(|| all.into_iter().map(describe).collect())
}

impl Layout {
    /// Returns what is known of the file, unless someone else has changed it since.
    pub fn if_current(known: Option<&Self>, digest_of: Digest, text: &[u8]) -> Self {
        known.filter(|it| it.ours.contains(&digest_of(text))).cloned().unwrap_or_default()
    }

    pub fn remember(&mut self, digest_of: Digest, text: &[u8]) {
        let Some(lines) = lines(digest_of, text) else { return };
        let lines = lines.into_iter().map(|(digest, _, has_comma)| (digest, has_comma)).collect();
        self.orders.insert(0, Order { digest: digest_of(text), lines });
        self.orders.truncate(ORDERS_KEPT);
    }

    /// Returns an earlier content of the file that has just these lines, in whatever order.
    pub fn earlier_form(&self, digest_of: Digest, text: &[u8]) -> Option<Vec<u8>> {
        self.orders.first()?;
        let lines = lines(digest_of, text)?;
        let mut ours = Vec::from_iter(lines.iter().map(|it| &it.0));
        ours.sort_unstable();
        let by_digest: HashMap<_, _> = lines.iter().map(|it| (&it.0, it.1)).collect();
        self.orders.iter().find_map(|order| {
            let mut theirs = Vec::from_iter(order.lines.iter().map(|it| &it.0));
            theirs.sort_unstable();
            if theirs != ours {
                return None;
            }
            let line = |(digest, has_comma): &(String, bool)| {
                [by_digest[digest], if *has_comma { b"," } else { b"" }].concat()
            };
            let earlier = Vec::from_iter(order.lines.iter().map(line)).join(&b'\n');
            (digest_of(&earlier) == order.digest).then_some(earlier)
        })
    }

    /// Returns the record to store for a write, or `None` if there is nothing to remember.
    pub fn after_writing(self, digest_of: Digest, texts: [&[u8]; 2]) -> Option<Self> {
        (!self.orders.is_empty()).then(|| Self { ours: texts.map(digest_of), ..self })
    }
}
