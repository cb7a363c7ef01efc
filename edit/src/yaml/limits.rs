//! Measures a YAML text without expanding its aliases, so that loading it afterwards needs bounded memory.

use std::collections::HashMap;

use granit_parser::{Event, ScalarStyle};

use super::events::{events, syntax_error};
use crate::{
    error::Error,
    syntax::{MAX_DEPTH, MAX_VALUES, too_deep},
};

/// This limit and `MAX_VALUES` count every copy that an alias makes.
const MAX_TEXT_BYTES: usize = 16 << 20;
const MAX_KEY_DEPTH: usize = 3;

#[derive(Clone, Copy, Default)]
struct Size {
    values: usize,
    bytes: usize,
    depth: usize,
    /// The nesting depth of collections that are used as keys. Each level doubles the escapes in the key.
    key_depth: usize,
}

/// A collection whose end has not been read yet.
#[derive(Default)]
struct Open {
    anchor: Option<usize>,
    /// The total size at the start of the collection.
    before: Size,
    /// The greatest `depth` and `key_depth` among the collection's children.
    depths: (usize, usize),
    /// Whether a key comes next, or `None` in a sequence.
    at_key: Option<bool>,
}

/// Checks the limits, and returns true if the text has an unquoted `<<`. A quoted `<<` is an ordinary key.
pub fn check(text: &str) -> Result<bool, Error> {
    let (mut total, mut documents, mut merges) = (Size::default(), 0, false);
    let mut open: Vec<Open> = Vec::new();
    let mut anchors: HashMap<usize, Size> = HashMap::new();
    for step in events(text) {
        let (event, span) = step?;
        let refuse = |message: String| Err(syntax_error(&span.start, message));
        let before = total;
        total.bytes += event.tag().map_or(0, |tag| tag.handle().len() + tag.suffix().len());
        let (anchor, before, (depth, key_depth)) = match &event {
            Event::DocumentStart(..) if documents > 0 => {
                return refuse("a second document starts here, and a merge takes only one".into());
            }
            Event::DocumentStart(..) => {
                documents += 1;
                continue;
            }
            Event::SequenceStart(..) | Event::MappingStart(..) if open.len() == MAX_DEPTH => {
                return Err(too_deep());
            }
            Event::SequenceStart(..) | Event::MappingStart(..) => {
                total.values += 1;
                let at_key = matches!(event, Event::MappingStart(..)).then_some(true);
                open.push(Open { anchor: event.anchor_id(), before, depths: (0, 0), at_key });
                continue;
            }
            Event::SequenceEnd | Event::MappingEnd => {
                let Open { anchor, before, depths, .. } = open.pop().unwrap_or_default();
                (anchor, before, (depths.0 + 1, depths.1))
            }
            Event::Scalar(text, style, ..) => {
                merges |= text == "<<" && *style == ScalarStyle::Plain;
                total.values += 1;
                total.bytes += text.len();
                (event.anchor_id(), before, (0, 0))
            }
            Event::Alias(id) => {
                let Some(size) = anchors.get(id) else {
                    return refuse("this alias is inside its own anchor, so it has no end".into());
                };
                total.values += size.values;
                total.bytes += size.bytes;
                (None, before, (size.depth, size.key_depth))
            }
            Event::UnresolvedAlias(_) => return refuse("this alias has no anchor above it".into()),
            _ => continue,
        };
        if open.len() + depth > MAX_DEPTH {
            return Err(too_deep());
        }
        if total.values > MAX_VALUES || total.bytes > MAX_TEXT_BYTES {
            return refuse(format!(
                "with any aliases expanded, the text is over the limit of {MAX_VALUES} keys and values, or {} MiB",
                MAX_TEXT_BYTES >> 20
            ));
        }
        let (values, bytes) = (total.values - before.values, total.bytes - before.bytes);
        anchors.extend(anchor.map(|anchor| (anchor, Size { values, bytes, depth, key_depth })));
        let Some(parent) = open.last_mut() else { continue };
        let key_depth = key_depth + usize::from(parent.at_key == Some(true) && depth > 0);
        if key_depth > MAX_KEY_DEPTH {
            return refuse(format!(
                "a key inside a key is over the limit of {MAX_KEY_DEPTH} levels"
            ));
        }
        parent.depths = (depth.max(parent.depths.0), key_depth.max(parent.depths.1));
        parent.at_key = parent.at_key.map(|at_key| !at_key);
    }
    Ok(merges)
}
