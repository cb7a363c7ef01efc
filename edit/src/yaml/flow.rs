//! Writing part of a document on one line. A bare scalar stays bare: to many readers `0644` and `no`
//! mean something else in quotes.

use std::collections::HashMap;

use serde_json::Value;

use super::tree::{Kind, Node};
use crate::syntax::Put;

/// In its own place a node keeps its anchors and aliases. A copy has the values that they stand for.
pub fn write(node: &Node, in_place: bool) -> String {
    let node = if in_place { node } else { node.target() };
    let text = match &node.kind {
        Kind::Empty if node.tag.is_some() => String::new(),
        Kind::Empty => "null".to_owned(),
        Kind::Plain(text) if fits_bare(text) => text.clone(),
        Kind::Plain(text) | Kind::Quoted(text) => Value::from(text.as_str()).to_string(),
        Kind::Alias(written, _) => written.to_string(),
        Kind::List(items) => {
            format!(
                "[{}]",
                Vec::from_iter(items.iter().map(|item| write(item, in_place))).join(", ")
            )
        }
        Kind::Table { pairs, .. } => braces(
            pairs.iter().map(|pair| entry(&pair.key, &write(&pair.value, in_place), in_place)),
        ),
    };
    properties(node, in_place) + &text
}

/// Gives each first key of the paths, in order, with the changes below it.
pub fn by_first_key<'a>(changes: &[Put<'a>]) -> Vec<(&'a String, Vec<Put<'a>>)> {
    let (mut groups, mut positions) = (Vec::new(), HashMap::new());
    for (path, value) in changes {
        let Some((name, rest)) = path.split_first() else { continue };
        let at = *positions.entry(name).or_insert(groups.len());
        if at == groups.len() {
            groups.push((name, Vec::new()));
        }
        groups[at].1.push((rest, *value));
    }
    groups
}

/// The table with these changes.
pub fn with(table: &Node, changes: &[Put<'_>], in_place: bool) -> String {
    let in_place = in_place && !matches!(table.kind, Kind::Alias(..));
    let (table, groups) = (table.target(), by_first_key(changes));
    let by_name: HashMap<_, _> = groups.iter().map(|(name, below)| (*name, below)).collect();
    let inner = |old: &Node, below: &[Put<'_>], in_place| match below {
        [([], value)] => value.map(str::to_owned),
        _ => Some(with(old, below, in_place)),
    };
    let kept = table.pairs().iter().filter_map(|pair| {
        let value = match by_name.get(&pair.name).filter(|_| !pair.merges()) {
            Some(below) => inner(&pair.value, below, in_place)?,
            None => write(&pair.value, in_place),
        };
        Some(entry(&pair.key, &value, in_place))
    });
    // `<<` is shallow, so a table of our own has to hold all that the inherited one did.
    let added = groups.iter().filter(|(name, _)| table.own(name).is_none());
    let added = added.filter_map(|(name, below)| {
        let value = inner(table.inherited(name).unwrap_or(&Node::default()), below, false)?;
        Some(format!("{}: {value}", quoted_key(name)))
    });
    properties(table, in_place) + &braces(kept.chain(added))
}

pub fn quoted_key(key: &str) -> String {
    let is_word = ["y", "n", "yes", "no", "on", "off", "true", "false", "null"]
        .contains(&key.to_lowercase().as_str());
    let plain = key.starts_with(|c: char| c.is_ascii_alphabetic())
        && key.chars().all(|c| c.is_ascii_alphanumeric() || "_-./".contains(c));
    if plain && !is_word { key.to_owned() } else { Value::from(key).to_string() }
}

/// What doesn't is a string to every reader.
fn fits_bare(text: &str) -> bool {
    !text.contains([',', '[', ']', '{', '}', '?', '\n']) && !text.starts_with(':')
}

fn properties(node: &Node, in_place: bool) -> String {
    let anchor = node.anchor.as_ref().filter(|_| in_place).map(|name| format!("&{name} "));
    anchor.into_iter().chain(node.tag.as_ref().map(|tag| format!("{tag} "))).collect()
}

fn entry(key: &Node, value: &str, in_place: bool) -> String {
    // A colon could be part of an alias's name.
    let gap = if in_place && matches!(key.kind, Kind::Alias(..)) { " " } else { "" };
    format!("{}{gap}: {value}", write(key, in_place))
}

pub fn braces(entries: impl Iterator<Item = String>) -> String {
    format!("{{{}}}", Vec::from_iter(entries).join(", "))
}
