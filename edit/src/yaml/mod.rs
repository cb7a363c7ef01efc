//! Edits YAML line by line. Serializing the whole document again would lose its comments, and change what
//! scalars such as `0644` and `"no"` mean to the programs that read it.

mod build;
mod events;
mod flow;
mod limits;
mod list;
mod source;
mod splice;
mod tree;
mod values;

use serde_json::Value;

pub(super) use self::values::inherit;
use self::{
    build::holder,
    source::Source,
    tree::{Kind, Node},
};
use super::{
    error::Error,
    json::Json,
    syntax::{Borrowed, Content, ITEM, ItemPut, Put, RawValues, Syntax, dotted, not_in_text},
};

pub struct Yaml;

impl Syntax for Yaml {
    fn parse(&self, text: &str) -> Result<Value, Error> {
        values::parse(text)
    }

    fn content<'a>(&self, text: &'a str) -> Result<Box<dyn Content + 'a>, Error> {
        Ok(Box::new((Source::new(text)?, values::load(text)?)))
    }

    fn spelling<'a>(&self, text: &'a str) -> Result<Box<dyn RawValues + 'a>, Error> {
        Ok(Box::new(Source::new(text)?))
    }

    fn put(&self, text: &str, puts: &[Put<'_>]) -> Result<String, Error> {
        if !is_json(text) {
            return splice::put(&Source::new(text)?, puts);
        }
        let as_json = |raw: &str| Ok(self.parse(&holder(raw))?[ITEM].to_string());
        splice::with_converted(puts, as_json, |puts| Json.put(text, puts))?
    }

    fn item(&self, text: &str, path: &[String], index: usize) -> Result<String, Error> {
        list::item(&Source::new(text)?, path, index).ok_or_else(|| not_in_text(path))
    }

    fn put_item(&self, text: &str, put @ (path, ..): ItemPut<'_>) -> Result<String, Error> {
        match list::with(&Source::new(text)?, put)? {
            list::Changed::Text(text) => Ok(text),
            list::Changed::List(raw) => self.put(text, &[(path, Some(&raw))]),
        }
    }

    fn explain_failure(&self, text: &str, path: &[String], removes: bool) -> Option<String> {
        let source = Source::new(text).ok()?;
        let (name, parents) = path.split_last()?;
        let mut node = &*source.root;
        if removes && node.find(parents).is_some_and(|table| table.inherited(name).is_some()) {
            return Some(format!(
                "{} is inherited through `<<`, so it can't be removed here; give it a value instead",
                dotted(path)
            ));
        }
        for depth in 1..=path.len() {
            node = node.own(&path[depth - 1])?;
            let (here, is_last) = (dotted(&path[..depth]), depth == path.len());
            if !is_last && node.tag.as_ref().is_some_and(|tag| !tag.starts_with("!!")) {
                return Some(format!("{here} has a tag, which a merge can't look into"));
            }
            if !is_last && matches!(node.kind, Kind::Plain(_) | Kind::Quoted(_) | Kind::List(_)) {
                return None;
            }
            if node.repeated.get() || (is_last && node.has(|node| node.repeated.get())) {
                return Some(format!(
                    "{} can't be changed on its own, as an alias repeats an anchor in {here}",
                    dotted(path)
                ));
            }
        }
        None
    }
}

impl RawValues for Source<'_> {
    fn raw(&self, path: &[String]) -> Result<String, Error> {
        if let Some(entry) = self.follow(path).entries.get(path.len() - 1) {
            return Ok(self.raw_of(entry));
        }
        let node = self.root.find(path).ok_or_else(|| not_in_text(path))?;
        Ok(format!(" {}", flow::write(node, borrowed(&self.root, path).is_none())))
    }

    fn borrowed(&self, path: &[String]) -> Option<Borrowed> {
        borrowed(&self.root, path)
    }
}

impl Content for (Source<'_>, serde_yaml::Value) {
    fn keys(&self, path: &[String]) -> Result<Vec<String>, Error> {
        Ok(self.0.root.find(path).ok_or_else(|| not_in_text(path))?.names())
    }

    fn raw(&self, path: &[String]) -> Result<String, Error> {
        let (source, loaded) = self;
        let entries = source.follow(path).entries;
        let is_plain_block = entries.len() == path.len()
            && entries.iter().all(|entry| source.is_simple(entry))
            && entries.iter().rev().skip(1).all(|entry| source.is_bare(entry));
        let block_entry = if is_plain_block { entries.last() } else { None };
        match (block_entry, values::find(loaded, path)) {
            (Some(entry), _) if !entry.value.has_alias() => Ok(source.raw_of(entry)),
            (None, Some(value)) if !value.as_str().is_some_and(depends_on_quotes) => {
                Ok(format!(" {}", values::one_line(value)))
            }
            // Expand aliases, because the host's file doesn't have the anchors of the edit's content.
            _ => {
                let node = source.root.find(path).ok_or_else(|| not_in_text(path))?;
                Ok(format!(" {}", flow::write(node, false)))
            }
        }
    }
}

/// Returns true if any key or list item in the text has no value written.
pub fn has_empty_value(text: &str) -> bool {
    let is_empty = |node: &Node| match &node.kind {
        Kind::Empty => node.tag.is_none(),
        // The parser reports an empty value as `~` too.
        Kind::Plain(value) => value == "~" && text.get(node.bytes.clone()) != Some("~"),
        _ => false,
    };
    build::tree(text).is_ok_and(|root| root.has(is_empty))
}

/// Returns the raw value `new`, with the comment from the first line of `old` if there is room for it.
pub fn with_comment_of(old: &str, new: &str) -> String {
    let first_line = |raw: &'_ str| raw.split('\n').next().unwrap_or_default().len();
    let comment = |raw: &str| {
        let line = &raw[..first_line(raw)];
        let parsed = |line: &str| values::load(&holder(line)).ok();
        let whole = parsed(line)?;
        let mut marks = line.match_indices('#').map(|(at, _)| line[..at].trim_end().len()).take(20);
        let start = marks.find(|at| {
            line[*at..].starts_with([' ', '\t']) && parsed(&line[..*at]).as_ref() == Some(&whole)
        })?;
        Some(line[start..].to_owned())
    };
    let (line, rest) = new.split_at(first_line(new));
    let has_room = rest.is_empty() || line.trim().is_empty() || line.trim().starts_with(['|', '>']);
    match old.contains('#').then(|| comment(old)).flatten() {
        Some(old) if has_room && comment(new).is_none() => {
            format!("{}{old}{rest}", line.trim_end())
        }
        _ => new.to_owned(),
    }
}

/// Returns true if the word is a string only when it is quoted. Kubernetes and Python read YAML 1.1, in which a
/// bare `yes` is true and a bare `0644` is a number.
pub fn depends_on_quotes(text: &str) -> bool {
    let digits = text.trim_start_matches(['+', '-']);
    let is_number = digits.starts_with(|it: char| it.is_ascii_digit())
        && digits.chars().all(|it| it.is_ascii_digit() || it == '_');
    is_number || ["y", "n", "yes", "no", "on", "off"].iter().any(|it| it.eq_ignore_ascii_case(text))
}

/// Returns true if only one of the two raw values is quoted or tagged.
pub fn differ_in_quotes(one: &str, other: &str) -> bool {
    let is_bare = |raw: &str| {
        let holder = build::tree(&holder(raw)).ok()?;
        let value = holder.own(ITEM)?;
        Some(matches!(value.kind, Kind::Plain(_)) && value.tag.is_none())
    };
    is_bare(one).zip(is_bare(other)).is_some_and(|(one, other)| one != other)
}

pub fn is_json(text: &str) -> bool {
    text.trim_start().starts_with('{') && Json.parse(text).is_ok()
}

fn borrowed(root: &Node, path: &[String]) -> Option<Borrowed> {
    let mut node = root;
    for (depth, name) in path.iter().enumerate() {
        if matches!(node.kind, Kind::Alias(..)) {
            return Some(Borrowed::Alias(depth.checked_sub(1)?));
        }
        let Some(own) = node.own(name) else {
            return node.inherited(name).map(|_| Borrowed::Inherited(depth));
        };
        node = own;
    }
    None
}
