//! Parses YAML or JSON into trees, and expands aliases and merge keys within size limits.

use std::{borrow::Cow, collections::HashMap, mem};

use granit_parser::{Event, Parser, ScalarStyle, Span, StrInput, StructureStyle, Tag};
use serde::de::IgnoredAny;

use super::{
    diagnostic::Note,
    encoding,
    node::{Entries, Node, Value},
    scalar,
};

const MAX_DEPTH: usize = 64;
/// This limit and the next are for one file, and count every copy that an anchor or alias makes.
const MAX_VALUES: usize = 500_000;
const MAX_TEXT_BYTES: usize = 32 << 20;

/// What becomes of a key such as `no` or `1.30`.
#[derive(Clone, Copy, PartialEq)]
pub enum Keys {
    AsKubectlReads,
    AsWritten,
}

/// Calls `take` with each document that is not empty, so that only one is in memory at a time.
pub fn documents(text: &str, keys: Keys, take: &mut impl FnMut(Node)) -> Result<(), Note> {
    let json = json_values(text);
    if json.is_none() {
        encoding::check_characters(text)?;
    }
    let is_json = json.is_some();
    let (mut usage, mut lines_before) = (Usage::default(), 0);
    for source in json.unwrap_or_else(|| vec![text]) {
        let events = Parser::new_from_str(source);
        let anchors = HashMap::new();
        Builder { source, keys, is_json, lines_before, events, anchors, usage: &mut usage }
            .stream(take)?;
        if is_json {
            lines_before += encoding::line_at(source.as_bytes(), source.len()) - 1;
        }
    }
    Ok(())
}

/// Splits concatenated JSON objects, each of which is also YAML. Returns `None` if the text is not JSON.
fn json_values(text: &str) -> Option<Vec<&str>> {
    if !text.trim_start().starts_with('{') {
        return None;
    }
    let mut stream = serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>();
    let (mut values, mut start) = (Vec::new(), 0);
    while let Some(value) = stream.next() {
        value.ok()?;
        values.push(&text[mem::replace(&mut start, stream.byte_offset())..start]);
    }
    Some(values)
}

fn too_deep(line: usize) -> Note {
    Note::new(line, "", format!("is nested deeper than the limit of {MAX_DEPTH} levels"))
}

#[derive(Default)]
struct Usage {
    values: usize,
    text_bytes: usize,
}

impl Usage {
    fn add(&mut self, text_bytes: usize, depth: usize, line: usize) -> Result<(), Note> {
        self.values += 1;
        self.text_bytes += text_bytes;
        if depth > MAX_DEPTH {
            return Err(too_deep(line));
        } else if self.values <= MAX_VALUES && self.text_bytes <= MAX_TEXT_BYTES {
            return Ok(());
        }
        let message = format!(
            "with its aliases expanded, the file is over the limit of {MAX_VALUES} values or {} MiB; split it, or use fewer aliases",
            MAX_TEXT_BYTES >> 20
        );
        Err(Note::new(line, "", message))
    }

    fn add_copy(&mut self, node: &Node, depth: usize, line: usize) -> Result<(), Note> {
        self.add(node.text().map_or(0, str::len), depth, line)?;
        match &node.value {
            Value::List(items) => {
                items.iter().try_for_each(|item| self.add_copy(item, depth + 1, line))
            }
            Value::Map(entries) => entries.iter().try_for_each(|(key, value)| {
                self.add(key.len(), depth, line)?;
                self.add_copy(value, depth + 1, line)
            }),
            _ => Ok(()),
        }
    }
}

struct Builder<'a, 'b> {
    source: &'a str,
    keys: Keys,
    is_json: bool,
    lines_before: usize,
    events: Parser<'a, StrInput<'a>>,
    anchors: HashMap<usize, Node>,
    usage: &'b mut Usage,
}

type SpannedEvent<'a> = (Event<'a>, Span);

#[derive(Clone, Copy)]
struct Nesting {
    depth: usize,
    brackets: bool,
}

impl Nesting {
    fn enter(self, style: StructureStyle) -> Self {
        Self { depth: self.depth + 1, brackets: style == StructureStyle::Flow }
    }
}

impl<'a> Builder<'a, '_> {
    fn line(&self, span: &Span) -> usize {
        self.lines_before + span.start.line()
    }

    fn next(&mut self) -> Result<SpannedEvent<'a>, Note> {
        loop {
            let next = self.events.next_event().ok_or_else(|| Note::new(0, "", "ends early"))?;
            let (event, span) = next.map_err(|error| {
                let (line, info) = (self.lines_before + error.marker().line(), error.info());
                if info.contains("recursion limit") {
                    return too_deep(line);
                }
                let advice =
                    "check the indentation, and put text with special characters in quotes";
                Note::new(line, "", format!("is not valid YAML: {info}; {advice}"))
            })?;
            let ends = matches!(event, Event::SequenceEnd | Event::MappingEnd | Event::StreamEnd);
            if ends || matches!(event, Event::DocumentStart(..)) || event.is_node() {
                return Ok((event, span));
            }
        }
    }

    fn stream(&mut self, take: &mut impl FnMut(Node)) -> Result<(), Note> {
        let mut first = true;
        while let (Event::DocumentStart(marked, _), start) = self.next()? {
            self.anchors.clear();
            let next = self.next()?;
            let document = self.node(next, Nesting { depth: 0, brackets: false })?;
            // kubectl splits on `---` lines. It refuses content on such a line, and drops what follows `...`.
            let separate = if marked { document.line > self.line(&start) } else { first };
            first = false;
            if document.is_null() {
                continue;
            }
            if !separate {
                let message = "start each document with --- on a line of its own";
                return Err(Note::new(document.line, "", message));
            }
            take(document);
        }
        Ok(())
    }

    fn node(&mut self, (event, span): SpannedEvent<'a>, nesting: Nesting) -> Result<Node, Note> {
        let (line, anchor) = (self.line(&span), event.anchor_id());
        let lost_tag = event
            .tag()
            .is_some_and(|tag| !tag.is_yaml_core_schema() && standard_tag(tag) != Some("binary"));
        self.usage.add(event.scalar().map_or(0, |(text, _)| text.len()), nesting.depth, line)?;
        let mut spelling = None;
        let value = match event {
            Event::Scalar(text, style, _, tag) => {
                if style == ScalarStyle::Plain && tag.is_none() {
                    spelling = scalar::lost_spelling(&text);
                }
                self.check_spelling(&text, style, &span, nesting)
                    .and_then(|()| resolve(text, style, tag.as_deref()))
                    .map_err(|message| Note::new(line, "", message))?
            }
            Event::SequenceStart(style, ..) => self.list(nesting.enter(style))?,
            Event::MappingStart(style, ..) => self.map(nesting.enter(style))?,
            other => {
                let message = "an alias needs a finished anchor earlier in the same document";
                let original = other.alias_id().and_then(|id| self.anchors.get(&id));
                let original = original.ok_or_else(|| Note::new(line, "", message))?;
                self.usage.add_copy(original, nesting.depth, line)?;
                return Ok(Node { line, ..original.clone() });
            }
        };
        let node = Node { lost_tag, spelling, ..Node::new(line, value) };
        if let Some(anchor) = anchor {
            self.usage.add_copy(&node, nesting.depth, line)?;
            self.anchors.insert(anchor, node.clone());
        }
        Ok(node)
    }

    /// Refuses what YAML 1.2 allows and kubectl doesn't.
    fn check_spelling(
        &self,
        text: &str,
        style: ScalarStyle,
        span: &Span,
        nesting: Nesting,
    ) -> Result<(), String> {
        let escapes_slash = || {
            let written = span.slice(self.source).unwrap_or_default();
            written.contains("\\/") && written.replace("\\\\", "").contains("\\/")
        };
        match style {
            ScalarStyle::Plain if nesting.brackets && text.contains('?') => {
                Err("kubectl refuses a bare ? inside brackets; put the text in quotes".into())
            }
            ScalarStyle::DoubleQuoted if !self.is_json && text.contains('/') && escapes_slash() => {
                Err("kubectl refuses the escape \\/; write / or \\\\/".into())
            }
            _ => Ok(()),
        }
    }

    fn list(&mut self, nesting: Nesting) -> Result<Value, Note> {
        let mut items = Vec::new();
        loop {
            match self.next()? {
                (Event::SequenceEnd, _) => return Ok(Value::List(items)),
                next => items.push(self.node(next, nesting)?),
            }
        }
    }

    fn map(&mut self, nesting: Nesting) -> Result<Value, Note> {
        let mut entries = Entries::default();
        loop {
            let next = self.next()?;
            if matches!(next.0, Event::MappingEnd) {
                return Ok(Value::Map(entries.list));
            }
            let merges = next.0.scalar() == Some(("<<", ScalarStyle::Plain));
            let key = self.node(next, nesting)?;
            let next = self.next()?;
            let value = Node { line: key.line, ..self.node(next, nesting)? };
            if merges {
                entries.merge(value)?;
            } else {
                let written = key.spelling.clone().filter(|_| self.keys == Keys::AsWritten);
                entries.write(written.map_or_else(|| key_text(key), |it| Ok(it.into()))?, value);
            }
        }
    }
}

/// Returns the name of a standard tag, such as `str` for `!!str`.
fn standard_tag(tag: &Tag) -> Option<&str> {
    (tag.handle() == "tag:yaml.org,2002:").then(|| tag.suffix()).or(tag.core_suffix())
}

fn resolve(text: Cow<'_, str>, style: ScalarStyle, tag: Option<&Tag>) -> Result<Value, String> {
    match tag {
        Some(tag) => scalar::tagged(standard_tag(tag).unwrap_or_default(), text),
        None if style == ScalarStyle::Plain => Ok(scalar::plain(text)),
        None => Ok(Value::Text(text.into_owned())),
    }
}

fn key_text(key: Node) -> Result<String, Note> {
    match key.value {
        Value::Text(text) => Ok(text),
        Value::Bool(value) => Ok(value.to_string()),
        Value::Integer(value) => Ok(value.to_string()),
        Value::Float(value) => Ok((value as f32).to_string()),
        other => {
            let found = other.description();
            let message = format!("has {found} as a key; put text that starts with {{{{ in quotes");
            Err(Note::new(key.line, "", message))
        }
    }
}
