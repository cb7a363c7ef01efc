//! A YAML document as a tree in which each node has its line number.

use std::{collections::HashMap, mem};

use hostconfig_template::has_markup;

use super::diagnostic::Note;

#[derive(Clone, Default)]
pub struct Node {
    /// The node's line. For the value of a map entry, this is the line of the key.
    pub line: usize,
    pub value: Value,
    /// True if the value began with a `!`, which YAML reads as a tag and drops.
    pub lost_tag: bool,
    /// How a number or a boolean was written, if it would be printed in another way, as `1.30` and `yes` are.
    pub spelling: Option<Box<str>>,
    /// The line of an earlier entry with the same key, which this one replaces.
    pub replaces: Option<usize>,
}

#[derive(Clone, Default)]
pub enum Value {
    #[default]
    Null,
    Bool(bool),
    Integer(i64),
    Float(f64),
    Text(String),
    List(Vec<Node>),
    Map(Vec<(String, Node)>),
}

impl Value {
    /// Names the type for a message. The value itself is never shown, because it may be secret.
    pub fn description(&self) -> &'static str {
        match self {
            Self::Null => "nothing",
            Self::Bool(_) => "true or false",
            Self::Integer(_) | Self::Float(_) => "a number",
            Self::Text(_) => "text",
            Self::List(_) => "a list",
            Self::Map(_) => "a map",
        }
    }
}

impl Node {
    pub fn new(line: usize, value: Value) -> Self {
        Self { line, value, ..Self::default() }
    }

    pub fn is_null(&self) -> bool {
        matches!(self.value, Value::Null)
    }

    pub fn get(&self, key: &str) -> Option<&Self> {
        let Value::Map(entries) = &self.value else {
            return None;
        };
        entries.iter().find(|(name, _)| name == key).map(|(_, node)| node)
    }

    pub fn text(&self) -> Option<&str> {
        if let Value::Text(text) = &self.value { Some(text) } else { None }
    }

    /// Returns the line of a field such as `spec.files[2].mode`, or of its nearest parent that exists.
    pub fn line_of(&self, field: &str) -> usize {
        let mut node = self;
        for step in field.split(['.', '[']) {
            let child = match (&node.value, step.strip_suffix(']')) {
                (Value::List(items), Some(index)) => {
                    index.parse().ok().and_then(|index: usize| items.get(index))
                }
                _ => node.get(step),
            };
            let Some(child) = child else { break };
            node = child;
        }
        node.line
    }

    /// Returns true if the tree has a template, an expression, a `validate`, an edit, or a reference to a source.
    /// Every finding of `Manifests::lint` needs one of these, so other configs can skip it.
    pub fn needs_lint(&self) -> bool {
        match &self.value {
            Value::Text(text) => has_markup(text),
            Value::List(items) => items.iter().any(Self::needs_lint),
            Value::Map(entries) => entries.iter().any(|(key, it)| {
                ["when", "validate", "forEach", "fileEdits"].contains(&key.as_str())
                    || key.ends_with("Ref")
                    || it.needs_lint()
            }),
            _ => false,
        }
    }

    /// Frees the values, and keeps only what `line_of` needs.
    pub fn reduce_to_outline(&mut self) {
        match &mut self.value {
            Value::List(items) => items.iter_mut().for_each(Self::reduce_to_outline),
            Value::Map(entries) => entries.iter_mut().for_each(|entry| entry.1.reduce_to_outline()),
            scalar => *scalar = Value::Null,
        }
    }
}

/// A map that is being built. As in kubectl, the later entry wins, even if it comes from a `<<` merge.
#[derive(Default)]
pub struct Entries {
    pub list: Vec<(String, Node)>,
    /// For each entry, true if it came from a `<<` merge. Replacing such an entry causes no warning.
    merged: Vec<bool>,
    /// The position of each key, which is filled only when `list` is too long to search.
    index: HashMap<String, usize>,
}

impl Entries {
    pub fn write(&mut self, key: String, value: Node) {
        self.insert(key, value, false);
    }

    pub fn merge(&mut self, from: Node) -> Result<(), Note> {
        let maps = if let Value::List(maps) = from.value { maps } else { vec![from] };
        // Within one list of maps, the first wins.
        for map in maps.into_iter().rev() {
            let Value::Map(entries) = map.value else {
                return Err(Note::new(map.line, "", "<< takes a map, or a list of maps"));
            };
            entries.into_iter().for_each(|(key, value)| self.insert(key, value, true));
        }
        Ok(())
    }

    fn insert(&mut self, key: String, mut value: Node, merged: bool) {
        let found = if self.list.len() < 16 {
            self.list.iter().position(|(other, _)| *other == key)
        } else {
            let unindexed = self.list.iter().zip(0..).skip(self.index.len());
            self.index.extend(unindexed.map(|((key, _), at)| (key.clone(), at)));
            self.index.get(&key).copied()
        };
        let Some(at) = found else {
            self.list.push((key, value));
            self.merged.push(merged);
            return;
        };
        let old = &self.list[at].1;
        let was_merged = mem::replace(&mut self.merged[at], merged);
        value.replaces = if was_merged { old.replaces } else { Some(old.line) };
        self.list[at].1 = value;
    }
}
