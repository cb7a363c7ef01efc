//! A YAML document as it is written: where each key is, and how each scalar is spelt.

use std::{cell::Cell, collections::HashMap, iter::Peekable, ops::Range, rc::Rc};

use granit_parser::{Event, ScalarStyle, Span, StructureStyle, Tag};

use super::{
    events::{events, leniently},
    meaning::key_text,
};
use crate::edit::Error;

#[derive(Default)]
pub struct Node {
    pub kind: Kind,
    /// Of a collection, only the end is exact.
    pub bytes: Range<usize>,
    pub anchor: Option<Box<str>>,
    pub tag: Option<Box<str>>,
    /// An alias refers to it.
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
    /// The key, as a path has it.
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
    /// The text must be within the limits.
    pub fn parse(text: &str) -> Result<Rc<Self>, Error> {
        leniently(text, |text| {
            let mut builder =
                Builder { text, events: events(text).peekable(), anchors: HashMap::new() };
            Ok(builder.node()?.unwrap_or_default())
        })
    }

    /// Itself, or what it is an alias of.
    pub fn target(&self) -> &Self {
        if let Kind::Alias(_, Some(target)) = &self.kind { target } else { self }
    }

    /// Those that are written here.
    pub fn pairs(&self) -> &[Pair] {
        if let Kind::Table { pairs, .. } = &self.kind { pairs } else { &[] }
    }

    pub fn own(&self, name: &str) -> Option<&Self> {
        let pair = self.pairs().iter().find(|pair| pair.name == name && !pair.merges())?;
        Some(&pair.value)
    }

    /// The tables that `<<` brings in, the winning one first.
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

    /// Its own keys, then those that it inherits. One may come twice.
    pub fn names(&self) -> Vec<String> {
        let own = self.target().pairs().iter().filter(|pair| !pair.merges());
        let inherited = self.bases().into_iter().flat_map(Self::names);
        own.map(|pair| pair.name.clone()).chain(inherited).collect()
    }

    /// Whether it, or anything written inside it, passes the test.
    pub fn has(&self, test: fn(&Self) -> bool) -> bool {
        test(self)
            || matches!(&self.kind, Kind::List(items) if items.iter().any(|item| item.has(test)))
            || self.pairs().iter().any(|pair| pair.key.has(test) || pair.value.has(test))
    }

    /// The scalar or alias that is written last in it.
    pub fn last(&self) -> &Self {
        let inner = match &self.kind {
            Kind::List(items) => items.last(),
            _ => self.pairs().last().map(|pair| &pair.value),
        };
        inner.map_or(self, |inner| inner.last())
    }

    fn name(&self) -> String {
        let is_word = |text: &str| {
            text.starts_with(char::is_alphabetic)
                && !["true", "false", "null"].iter().any(|word| text.eq_ignore_ascii_case(word))
        };
        match &self.target().kind {
            Kind::Plain(text) if !is_word(text) && !text.contains(' ') && self.tag.is_none() => {
                serde_yaml::from_str(text).map_or_else(|_| text.clone(), |key| key_text(&key))
            }
            Kind::Plain(text) | Kind::Quoted(text) => text.clone(),
            _ => super::flow::write(self, false),
        }
    }
}

struct Builder<'a, Events: Iterator> {
    text: &'a str,
    events: Peekable<Events>,
    anchors: HashMap<usize, Rc<Node>>,
}

impl<'a, Events: Iterator<Item = Result<(Event<'a>, Span), Error>>> Builder<'a, Events> {
    /// Nothing at the end of a collection, which it leaves for the caller.
    fn node(&mut self) -> Result<Option<Rc<Node>>, Error> {
        let is_start =
            |event: &Event<'_>| matches!(event, Event::StreamStart | Event::DocumentStart(..));
        while self.next_if(is_start)?.is_some() {}
        let Some((event, span)) = self.next_if(Event::is_node)? else { return Ok(None) };
        let anchor = match self.next_if(|event| matches!(event, Event::Anchor(..)))? {
            Some((Event::Anchor(_, name), _)) => Some(name.into()),
            _ => None,
        };
        let (id, tag) = (event.anchor_id(), event.tag().map(spelling));
        let start = span.start.byte_offset().unwrap_or_default();
        let mut end = span.end;
        let mut items = Vec::new();
        if matches!(event, Event::SequenceStart(..) | Event::MappingStart(..)) {
            while let Some(item) = self.node()? {
                items.push(item);
            }
            end = self.next_if(|_| true)?.map_or(end, |(_, span)| span.end);
        }
        let kind = match event {
            Event::Scalar(text, ScalarStyle::Plain, ..) if text.is_empty() => Kind::Empty,
            Event::Scalar(text, ScalarStyle::Plain, ..) => Kind::Plain(text.into_owned()),
            Event::Scalar(text, ..) => Kind::Quoted(text.into_owned()),
            Event::SequenceStart(..) => Kind::List(items),
            Event::MappingStart(style, ..) => {
                let pair = |[key, value]: &[Rc<Node>; 2]| Pair {
                    name: key.name(),
                    key: key.clone(),
                    value: value.clone(),
                };
                let pairs = items.as_chunks().0.iter().map(pair).collect();
                Kind::Table { pairs, flow: style == StructureStyle::Flow }
            }
            alias => {
                let target = alias.alias_id().and_then(|id| self.anchors.get(&id)).cloned();
                target.iter().for_each(|target| target.repeated.set(true));
                Kind::Alias(span.slice(self.text).unwrap_or_default().into(), target)
            }
        };
        let bytes = start..end.byte_offset().unwrap_or_default();
        let node = Rc::new(Node { kind, bytes, anchor, tag, repeated: Cell::new(false) });
        self.anchors.extend(id.map(|id| (id, node.clone())));
        Ok(Some(node))
    }

    fn next_if(
        &mut self,
        test: impl Fn(&Event<'a>) -> bool,
    ) -> Result<Option<(Event<'a>, Span)>, Error> {
        self.events.next_if(|step| step.as_ref().map_or(true, |(event, _)| test(event))).transpose()
    }
}

fn spelling(tag: &Tag) -> Box<str> {
    match (tag.handle(), tag.suffix()) {
        ("", "!") => "!".to_owned(),
        ("!", suffix) => format!("!{suffix}"),
        ("tag:yaml.org,2002:", suffix) => format!("!!{suffix}"),
        (handle, suffix) => format!("!<{handle}{suffix}>"),
    }
    .into()
}
