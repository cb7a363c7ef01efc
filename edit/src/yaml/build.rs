use std::{cell::Cell, collections::HashMap, iter::Peekable, rc::Rc};

use granit_parser::{Event, ScalarStyle, Span, StructureStyle, Tag};

use super::{
    events::{events, leniently},
    flow,
    tree::{Kind, Node, Pair},
    values::key_text,
};
use crate::{error::Error, syntax::ITEM};

/// Parses a YAML text into a tree. The text must have passed `limits::check`.
pub fn tree(text: &str) -> Result<Rc<Node>, Error> {
    leniently(text, |text| {
        let mut builder =
            Builder { text, events: events(text).peekable(), anchors: HashMap::new() };
        Ok(builder.node()?.unwrap_or_default())
    })
}

/// Wraps a raw value in a document, under the key [`ITEM`].
pub fn holder(raw: &str) -> String {
    format!("{ITEM}:{raw}\n")
}

fn name(key: &Node) -> String {
    let is_word = |text: &str| {
        text.starts_with(char::is_alphabetic)
            && !["true", "false", "null"].iter().any(|word| text.eq_ignore_ascii_case(word))
    };
    match &key.target().kind {
        Kind::Plain(text) if !is_word(text) && !text.contains(' ') && key.tag.is_none() => {
            serde_yaml::from_str(text).map_or_else(|_| text.clone(), |key| key_text(&key))
        }
        Kind::Plain(text) | Kind::Quoted(text) => text.clone(),
        _ => flow::write(key, false),
    }
}

struct Builder<'a, Events: Iterator> {
    text: &'a str,
    events: Peekable<Events>,
    anchors: HashMap<usize, Rc<Node>>,
}

impl<'a, Events: Iterator<Item = Result<(Event<'a>, Span), Error>>> Builder<'a, Events> {
    /// Reads the next node. Returns `None` at the end of a collection, and leaves that event for the caller.
    fn node(&mut self) -> Result<Option<Rc<Node>>, Error> {
        let is_start =
            |event: &Event<'_>| matches!(event, Event::StreamStart | Event::DocumentStart(..));
        while self.next_if(is_start)?.is_some() {}
        let Some((event, span)) = self.next_if(Event::is_node)? else { return Ok(None) };
        let anchor = match self.next_if(|event| matches!(event, Event::Anchor(..)))? {
            Some((Event::Anchor(_, name), _)) => Some(name.into()),
            _ => None,
        };
        let (id, tag) = (event.anchor_id(), event.tag().map(tag_text));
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
                    name: name(key),
                    key: key.clone(),
                    value: value.clone(),
                };
                let pairs = items.as_chunks().0.iter().map(pair).collect();
                Kind::Table { pairs, flow: style == StructureStyle::Flow }
            }
            alias => {
                let target = alias.alias_id().and_then(|id| self.anchors.get(&id)).cloned();
                if let Some(target) = &target {
                    target.repeated.set(true);
                }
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

fn tag_text(tag: &Tag) -> Box<str> {
    match (tag.handle(), tag.suffix()) {
        ("", "!") => "!".to_owned(),
        ("!", suffix) => format!("!{suffix}"),
        ("tag:yaml.org,2002:", suffix) => format!("!!{suffix}"),
        (handle, suffix) => format!("!<{handle}{suffix}>"),
    }
    .into()
}
