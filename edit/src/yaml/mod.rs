//! YAML, edited by its lines. Writing a whole document out again would lose its comments, and change
//! what scalars such as `0644` and `"no"` mean to the programs that read it.

mod build;
mod events;
mod flow;
mod limits;
mod list;
mod meaning;
mod source;
mod tree;

use std::ops::Range;

use serde_json::Value;

pub(super) use self::meaning::inherit;
use self::{
    source::{Source, Trail, indented},
    tree::{Kind, Node},
};
use super::{
    error::Error,
    json::Json,
    syntax::{Borrowed, Content, ITEM, Syntax, dotted, lost},
};

pub struct Yaml;

impl Syntax for Yaml {
    fn parse(&self, text: &str) -> Result<Value, Error> {
        meaning::parse(text)
    }

    fn content<'a>(&self, text: &'a str) -> Result<Box<dyn Content + 'a>, Error> {
        Ok(Box::new((Source::new(text)?, meaning::load(text)?)))
    }

    fn raw(&self, text: &str, path: &[String]) -> Result<String, Error> {
        let source = Source::new(text)?;
        if let Some(entry) = source.follow(path).entries.get(path.len() - 1) {
            return Ok(source.raw(entry));
        }
        let node = source.root.find(path).ok_or_else(|| lost(path))?;
        Ok(format!(" {}", flow::write(node, borrowed(&source.root, path).is_none())))
    }

    fn put(&self, text: &str, path: &[String], raw: Option<&str>) -> Result<String, Error> {
        if is_json(text) {
            let holder = raw.map(|raw| self.parse(&holder(raw))).transpose()?;
            return Json.put(text, path, holder.map(|holder| holder[ITEM].to_string()).as_deref());
        }
        let source = Source::new(text)?;
        let (range, new) = splice(&source, path, raw)?;
        let (above, below) = (&source.lines[..range.start], &source.lines[range.end..]);
        let lines = above.iter().copied().chain(new.iter().map(String::as_str));
        Ok(lines.chain(below.iter().copied()).flat_map(|line| [line, "\n"]).collect())
    }

    fn item(&self, text: &str, path: &[String], index: usize) -> Result<String, Error> {
        list::item(&Source::new(text)?, path, index).ok_or_else(|| lost(path))
    }

    fn put_item(
        &self,
        text: &str,
        path: &[String],
        index: Option<usize>,
        item: Option<&str>,
    ) -> Result<String, Error> {
        match list::with(&Source::new(text)?, path, index, item)? {
            list::Changed::Text(text) => Ok(text),
            list::Changed::List(raw) => self.put(text, path, Some(&raw)),
        }
    }

    fn borrowed(&self, text: &str, path: &[String]) -> Result<Option<Borrowed>, Error> {
        Ok(borrowed(&*build::tree(text)?, path))
    }

    fn hindrance(&self, text: &str, path: &[String], removes: bool) -> Option<String> {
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

impl Content for (Source<'_>, serde_yaml::Value) {
    fn keys(&self, path: &[String]) -> Result<Vec<String>, Error> {
        Ok(self.0.root.find(path).ok_or_else(|| lost(path))?.names())
    }

    fn raw(&self, path: &[String]) -> Result<String, Error> {
        let (source, loaded) = self;
        let entries = source.follow(path).entries;
        let is_plain_block = entries.len() == path.len()
            && entries.iter().all(|entry| source.is_simple(entry))
            && entries.iter().rev().skip(1).all(|entry| source.is_bare(entry));
        match (entries.last().filter(|_| is_plain_block), meaning::find(loaded, path)) {
            (Some(entry), _) if !entry.value.has_alias() => Ok(source.raw(entry)),
            (None, Some(value)) => Ok(format!(" {}", meaning::one_line(value))),
            // The file has none of the content's anchors.
            _ => {
                let node = source.root.find(path).ok_or_else(|| lost(path))?;
                Ok(format!(" {}", flow::write(node, false)))
            }
        }
    }
}

fn is_json(text: &str) -> bool {
    text.trim_start().starts_with('{') && Json.parse(text).is_ok()
}

fn holder(raw: &str) -> String {
    format!("{ITEM}:{raw}\n")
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

/// The lines to replace, and what with.
fn splice(
    source: &Source<'_>,
    path: &[String],
    raw: Option<&str>,
) -> Result<(Range<usize>, Vec<String>), Error> {
    let Trail { entries, lacking } = source.follow(path);
    let rest = &path[entries.len()..];
    let rewritten = |table: &Node, rest: &[String], in_place| -> Result<String, Error> {
        let holder = raw.map(|raw| build::tree(&holder(raw))).transpose()?;
        let value = holder.and_then(|holder| Some(flow::write(holder.own(ITEM)?, true)));
        Ok(format!(" {}", flow::with(table, rest, value.as_deref(), in_place)))
    };
    if let Some((table, last)) = lacking {
        let inherited = table.inherited(&rest[0]).filter(|_| rest.len() > 1);
        let new = match (inherited, raw) {
            (Some(base), _) => {
                nested(&rest[..1], &rewritten(base, &rest[1..], false)?, last.indent)
            }
            (None, Some(raw)) => nested(rest, raw, last.indent),
            (None, None) => Vec::new(),
        };
        let end = source.lines_of(&last).end;
        return Ok((end..end, new));
    }
    Ok(match (&entries[..], raw) {
        ([], _) if matches!(source.root.kind, Kind::Table { flow: true, .. }) => {
            let message = "is one flow mapping that is not JSON; write it in block style";
            return Err(Error::Refused(message.into()));
        }
        ([], raw) => {
            // The document is empty, or only says `null`.
            let Range { start, end } = source.root.bytes;
            let (line, lines) = (source.line_at(start), &source.lines);
            let last = lines.iter().position(|line| line.starts_with("...")).unwrap_or(lines.len());
            let range = if start < end && line < last { line..line + 1 } else { last..last };
            (range, raw.map(|raw| nested(path, raw, 0)).unwrap_or_default())
        }
        ([.., entry], Some(raw)) if rest.is_empty() => source.set(entry, raw),
        // A key with nothing under it would be a null.
        ([.., parent, _], None) if rest.is_empty() && parent.value.pairs().len() == 1 => {
            source.set(parent, " {}")
        }
        ([.., entry], None) if rest.is_empty() => (source.lines_of(entry), Vec::new()),
        ([.., entry], Some(raw)) if entry.value.target().pairs().is_empty() => {
            let (range, key_line) = source.set(entry, "");
            (range, [key_line, nested(rest, raw, entry.indent + 2)].concat())
        }
        ([.., entry], _) => source.set(entry, &rewritten(entry.value, rest, true)?),
    })
}

fn nested(path: &[String], raw: &str, indent: usize) -> Vec<String> {
    let level = |(depth, key): (usize, &String)| {
        let indent = indent + 2 * depth;
        let key = format!("{}{}:", " ".repeat(indent), flow::quoted_key(key));
        indented(&key, if depth + 1 == path.len() { raw } else { "" }, indent)
    };
    path.iter().enumerate().flat_map(level).collect()
}
