//! Taking the records of some kinds out of a document, and putting them back. Every mention of a
//! resource is found by its id, so this needs to know nothing else about a kind.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// Where a document has a table keyed by resource, or a list of items that name one. `*` is any key
/// or item. Inner places come before those that hold them.
pub type Places = &'static [&'static [&'static str]];

pub const LEDGER: Places = &[
    &["entries", "*", "claims", "*", "notifies"],
    &["undo", "*", "*", "claim", "notifies"],
    &["entries"],
    &["undo", "*"],
];
pub const JOURNAL: Places = &[&["configs", "*", "debts"], &["configs", "*", "rebootFor"]];
pub const NOTES: Places = &[&["attributes"]];
pub const SUPERSEDED: Places = &[&[]];
pub const HANDOVERS: Places = &[&["*", "*", "claim", "notifies"], &["*"]];

pub const TRIALS: Places = &[
    &["configs", "*", "checkpoint", "entries", "*", "claims", "*", "notifies"],
    &["configs", "*", "checkpoint", "undo", "*", "claim", "notifies"],
    &["configs", "*", "checkpoint", "restores", "*", "notifies"],
    &["configs", "*", "checkpoint", "entries"],
    &["configs", "*", "checkpoint", "undo"],
    &["configs", "*", "checkpoint", "restores"],
    &["configs", "*", "checkpoint", "changed"],
];

/// One record, and where it belongs.
#[derive(Clone, Serialize, Deserialize)]
pub struct Piece {
    id: String,
    within: Vec<Turn>,
    /// In a list. In a table its key is the id.
    position: Option<usize>,
    value: Value,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(untagged)]
enum Turn {
    Key(String),
    /// By what tells it from its neighbours, since an older release may have moved it.
    Item(Value),
}

impl Piece {
    pub fn kind(&self) -> &str {
        kind_of(&self.id)
    }
}

pub fn take(document: &mut Value, places: Places, is_taken: &dyn Fn(&str) -> bool) -> Vec<Piece> {
    let mut pieces = Vec::new();
    for place in places {
        visit(document, place, Vec::new(), &mut |holder, within| {
            let mut take = |id: &str, position: Option<usize>, value: &mut Value| {
                let taken = is_taken(kind_of(id));
                let (id, within) = (|| id.to_owned(), || within.to_vec());
                pieces.extend(taken.then(|| Piece {
                    id: id(),
                    within: within(),
                    position,
                    value: value.take(),
                }));
                taken
            };
            match holder {
                Value::Object(table) => table.retain(|id, value| !take(id, None, value)),
                Value::Array(list) => {
                    let mut positions = 0..;
                    list.retain_mut(|item| {
                        let id = item["id"]
                            .as_str()
                            .or(item[0].as_str())
                            .or(item.as_str())
                            .unwrap_or_default()
                            .to_owned();
                        !take(&id, positions.next(), item)
                    });
                }
                _ => {}
            }
        });
    }
    pieces
}

/// A piece that belongs to a claim or a step that is gone has nothing left to say, and is dropped.
pub fn put_back(document: &mut Value, mut pieces: Vec<Piece>) {
    pieces.sort_by_key(|piece| (piece.within.len(), piece.position));
    for Piece { id, within, position, value } in pieces {
        match (reach(document, &within), position) {
            (Some(holder @ Value::Null), Some(_)) => *holder = json!([value]),
            (Some(Value::Array(list)), Some(at)) => list.insert(at.min(list.len()), value),
            (Some(holder @ (Value::Null | Value::Object(_))), None) => holder[id] = value,
            _ => {}
        }
    }
}

fn visit(
    value: &mut Value,
    place: &[&str],
    within: Vec<Turn>,
    found: &mut dyn FnMut(&mut Value, &[Turn]),
) {
    let [next, rest @ ..] = place else { return found(value, &within) };
    let children: Vec<(Turn, &mut Value)> = match value {
        Value::Object(table) => {
            let matching = table.iter_mut().filter(|(key, _)| *next == "*" || key == next);
            matching.map(|(key, child)| (Turn::Key(key.clone()), child)).collect()
        }
        Value::Array(list) => list.iter_mut().map(|item| (Turn::Item(label(item)), item)).collect(),
        _ => Vec::new(),
    };
    for (turn, child) in children {
        visit(child, rest, [&within[..], &[turn]].concat(), found);
    }
}

/// Makes the tables on the way, unless an item has yet to be found in them.
fn reach<'a>(value: &'a mut Value, within: &[Turn]) -> Option<&'a mut Value> {
    let [turn, rest @ ..] = within else { return Some(value) };
    let may_make = rest.iter().all(|turn| matches!(turn, Turn::Key(_)));
    let child = match turn {
        Turn::Key(key) if may_make && (value.is_object() || value.is_null()) => &mut value[key],
        Turn::Key(key) => value.get_mut(key)?,
        Turn::Item(wanted) => value.as_array_mut()?.iter_mut().find(|it| label(it) == *wanted)?,
    };
    reach(child, rest)
}

/// Of a claim, or of a step of a Revert.
fn label(item: &Value) -> Value {
    json!([item["config"], item["id"], item["restores"]])
}

fn kind_of(id: &str) -> &str {
    id.split_once(':').map_or("", |(kind, _)| kind)
}
