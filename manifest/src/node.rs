//! A document as a tree that remembers its lines.

use std::{collections::HashMap, mem};

use hostconfig_template::has_markup;

use super::diagnostic::Note;

#[derive(Clone, Default)]
pub struct Node {
    /// For the value of a map entry, the line of its key.
    pub line: usize,
    pub value: Value,
    /// It began with a `!` that YAML took for a tag, and dropped.
    pub lost_tag: bool,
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
    /// What it is, for a message. Never the value itself, which may be a secret.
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

    /// The line of a field such as `spec.files[2].mode`, or else of its nearest parent.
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

    /// Whether it has markup, a `when`, a `validate`, or a reference to a source. Every slip takes one.
    pub fn needs_lint(&self) -> bool {
        match &self.value {
            Value::Text(text) => has_markup(text),
            Value::List(items) => items.iter().any(Self::needs_lint),
            Value::Map(entries) => entries.iter().any(|(key, it)| {
                key == "when" || key == "validate" || key.ends_with("Ref") || it.needs_lint()
            }),
            _ => false,
        }
    }

    /// Frees the text, and keeps what `line_of` needs.
    pub fn reduce_to_outline(&mut self) {
        match &mut self.value {
            Value::List(items) => items.iter_mut().for_each(Self::reduce_to_outline),
            Value::Map(entries) => entries.iter_mut().for_each(|entry| entry.1.reduce_to_outline()),
            scalar => *scalar = Value::Null,
        }
    }
}

/// A map in the making. As in kubectl, what comes later wins, even a merge over a written key.
#[derive(Default)]
pub struct Entries {
    pub list: Vec<(String, Node)>,
    /// Whether each entry was merged in, so that replacing it is what the author means.
    merged: Vec<bool>,
    /// Filled only once a search of `list` would be slow.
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
