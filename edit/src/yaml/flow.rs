//! Writes part of a document on one line, in flow style. An unquoted scalar stays unquoted, because quotes
//! change what `0644` and `no` mean to many programs.

use std::collections::HashMap;

use serde_json::Value;

use super::tree::{Kind, Node};
use crate::syntax::Put;

/// Writes a node. If `in_place` is true, anchors and aliases are kept. If not, aliases are expanded.
pub fn write(node: &Node, in_place: bool) -> String {
    let node = if in_place { node } else { node.target() };
    let text = match &node.kind {
        Kind::Empty if node.tag.is_some() => String::new(),
        Kind::Empty => "null".to_owned(),
        Kind::Plain(text) if fits_bare(text) => text.clone(),
        Kind::Plain(text) | Kind::Quoted(text) => Value::from(text.as_str()).to_string(),
        Kind::Alias(written, _) => written.to_string(),
        Kind::List(items) => {
            let items = Vec::from_iter(items.iter().map(|item| write(item, in_place)));
            format!("[{}]", items.join(", "))
        }
        Kind::Table { pairs, .. } => braces(
            pairs.iter().map(|pair| entry(&pair.key, &write(&pair.value, in_place), in_place)),
        ),
    };
    properties(node, in_place) + &text
}

/// Groups the changes by the first key of their paths, in order, and removes that key from each path.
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

/// Writes the table with the changes applied.
pub fn with(table: &Node, changes: &[Put<'_>], in_place: bool) -> String {
    let in_place = in_place && !matches!(table.kind, Kind::Alias(..));
    let (table, groups) = (table.target(), by_first_key(changes));
    let by_name: HashMap<_, _> = groups.iter().map(|(name, below)| (*name, below)).collect();
    let inner = |old: &Node, below: &[Put<'_>], in_place| match below {
        [([], value)] => value.map(str::to_owned),
        _ => Some(with(old, below, in_place)),
    };
    let kept = table.pairs().iter().filter_map(|pair| {
        let value = match by_name.get(&pair.name) {
            Some(below) if !pair.merges() => inner(&pair.value, below, in_place)?,
            _ => write(&pair.value, in_place),
        };
        Some(entry(&pair.key, &value, in_place))
    });
    // `<<` doesn't merge nested tables, so a new table must copy everything from the inherited table.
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

/// Returns true if the text needs no quotes in flow style. Quoting any other text doesn't change its type.
fn fits_bare(text: &str) -> bool {
    !text.contains([',', '[', ']', '{', '}', '?', '\n']) && !text.starts_with(':')
}

fn properties(node: &Node, in_place: bool) -> String {
    let anchor = if in_place { node.anchor.as_ref().map(|name| format!("&{name} ")) } else { None };
    anchor.into_iter().chain(node.tag.as_ref().map(|tag| format!("{tag} "))).collect()
}

fn entry(key: &Node, value: &str, in_place: bool) -> String {
    // Without a space, the colon would be read as part of the alias's name.
    let gap = if in_place && matches!(key.kind, Kind::Alias(..)) { " " } else { "" };
    format!("{}{gap}: {value}", write(key, in_place))
}

pub fn braces(entries: impl Iterator<Item = String>) -> String {
    format!("{{{}}}", Vec::from_iter(entries).join(", "))
}
