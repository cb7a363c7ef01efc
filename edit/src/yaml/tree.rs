//! A YAML document as it is written: where each key is, and how each scalar is spelt.

use std::{cell::Cell, ops::Range, rc::Rc};

#[derive(Default)]
pub struct Node {
    pub kind: Kind,
    /// The node's bytes in the text. For a collection, only the end is exact.
    pub bytes: Range<usize>,
    pub anchor: Option<Box<str>>,
    pub tag: Option<Box<str>>,
    /// True if an alias refers to this node.
    pub repeated: Cell<bool>,
}

#[derive(Default)]
pub enum Kind {
    #[default]
    Empty,
    Plain(String),
    Quoted(String),
    Alias(Box<str>, Option<Rc<Node>>),
    List(Vec<Rc<Node>>),
    Table {
        pairs: Vec<Pair>,
        flow: bool,
    },
}

pub struct Pair {
    /// The key as it appears in a path.
    pub name: String,
    pub key: Rc<Node>,
    pub value: Rc<Node>,
}

impl Pair {
    pub fn merges(&self) -> bool {
        matches!(&self.key.kind, Kind::Plain(text) if text == "<<")
    }
}

impl Node {
    /// Returns the node that this alias refers to, or this node if it is not an alias.
    pub fn target(&self) -> &Self {
        if let Kind::Alias(_, Some(target)) = &self.kind { target } else { self }
    }

    /// Returns the pairs that are written in this table, without inherited pairs.
    pub fn pairs(&self) -> &[Pair] {
        if let Kind::Table { pairs, .. } = &self.kind { pairs } else { &[] }
    }

    pub fn own(&self, name: &str) -> Option<&Self> {
        let pair = self.pairs().iter().find(|pair| pair.name == name && !pair.merges())?;
        Some(&pair.value)
    }

    /// Returns the tables that `<<` merges in, in order of precedence.
    pub fn bases(&self) -> Vec<&Self> {
        let merged = self.target().pairs().iter().find(|pair| pair.merges());
        match merged.map(|pair| pair.value.target()) {
            Some(Self { kind: Kind::List(bases), .. }) => {
                bases.iter().map(|base| &**base).collect()
            }
            base => base.into_iter().collect(),
        }
    }

    pub fn inherited(&self, name: &str) -> Option<&Self> {
        self.bases().into_iter().find_map(|base| base.get(name))
    }

    pub fn get(&self, name: &str) -> Option<&Self> {
        self.target().own(name).or_else(|| self.inherited(name))
    }

    pub fn find(&self, path: &[String]) -> Option<&Self> {
        path.iter().try_fold(self, |node, name| node.get(name))
    }

    /// Returns the table's own keys, and then the inherited keys. A key may appear twice.
    pub fn names(&self) -> Vec<String> {
        let own = self.target().pairs().iter().filter(|pair| !pair.merges());
        let inherited = self.bases().into_iter().flat_map(Self::names);
        own.map(|pair| pair.name.clone()).chain(inherited).collect()
    }

    /// Returns true if this node or any node inside it passes the test.
    pub fn has(&self, test: impl Fn(&Self) -> bool + Copy) -> bool {
        test(self)
            || matches!(&self.kind, Kind::List(items) if items.iter().any(|item| item.has(test)))
            || self.pairs().iter().any(|pair| pair.key.has(test) || pair.value.has(test))
    }

    pub fn has_alias(&self) -> bool {
        self.has(|it| matches!(it.kind, Kind::Alias(..)))
    }

    /// Returns the last scalar or alias that is written inside this node.
    pub fn last(&self) -> &Self {
        let inner = match &self.kind {
            Kind::List(items) => items.last(),
            _ => self.pairs().last().map(|pair| &pair.value),
        };
        inner.map_or(self, |inner| inner.last())
    }
}
