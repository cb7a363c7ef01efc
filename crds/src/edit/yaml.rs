//! YAML, edited by its lines. Writing a whole document out again would lose its comments, and change
//! what scalars such as `0644` and `"no"` mean to the programs that read it.

use std::ops::Range;

use serde_json::{Map, Value};
use serde_yaml::{Mapping, Value as YamlValue};

use super::{
    Error,
    json::Json,
    merge::{Syntax, lost},
};

pub struct Yaml;

/// One `key: value` of a block mapping.
struct Entry {
    key: String,
    /// From the key's line to the value's last.
    lines: Range<usize>,
    indent: usize,
    /// Where, in its first line, the text after the colon starts.
    value_at: usize,
}

/// How far a path leads through block mappings.
struct Trail {
    entries: Vec<Entry>,
    /// The entries of the last block mapping looked into.
    siblings: Vec<Entry>,
}

impl Syntax for Yaml {
    fn parse(&self, text: &str) -> Result<Value, Error> {
        let value = load(text)?;
        Ok(if value.is_null() { Value::Object(Map::new()) } else { meaning(&value) })
    }

    fn keys(&self, text: &str, path: &[String]) -> Result<Vec<String>, Error> {
        let root = load(text)?;
        Ok(find(&root, path)
            .and_then(YamlValue::as_mapping)
            .into_iter()
            .flat_map(Mapping::keys)
            .map(key_text)
            .collect())
    }

    /// What follows the colon, with further lines as if the key were not indented.
    fn raw(&self, text: &str, path: &[String]) -> Result<String, Error> {
        let lines: Vec<&str> = text.lines().collect();
        let trail = follow(&lines, path);
        let Some(entry) = trail.entries.get(path.len() - 1) else {
            return Ok(format!(" {}", flow(find(&load(text)?, path).ok_or_else(|| lost(path))?)));
        };
        let rest = lines[entry.lines.start + 1..entry.lines.end]
            .iter()
            .map(|line| &line[indent_of(line).min(entry.indent)..]);
        Ok([&lines[entry.lines.start][entry.value_at..]]
            .into_iter()
            .chain(rest)
            .collect::<Vec<_>>()
            .join("\n"))
    }

    fn put(&self, text: &str, path: &[String], raw: Option<&str>) -> Result<String, Error> {
        let value = raw
            .map(|raw| load(&format!("value:{raw}\n")))
            .transpose()?
            .map(|holder| holder["value"].clone());
        if text.trim_start().starts_with('{') && Json.parse(text).is_ok() {
            return Json.put(text, path, value.map(|value| meaning(&value).to_string()).as_deref());
        }
        let lines: Vec<&str> = text.lines().collect();
        let Trail { entries, siblings } = follow(&lines, path);
        let (depth, root) = (entries.len(), load(text)?);
        let set = |entry: &Entry, raw: &str| {
            (
                entry.lines.clone(),
                indented(&lines[entry.lines.start][..entry.value_at], raw, entry.indent),
            )
        };
        let (range, new) = match (entries.last(), raw, siblings.last()) {
            (Some(entry), Some(raw), _) if depth == path.len() => set(entry, raw),
            // A key with nothing under it would be a null.
            (Some(_), None, _) if depth == path.len() && depth > 1 && siblings.is_empty() => {
                set(&entries[depth - 2], " {}")
            }
            (Some(entry), None, _) if depth == path.len() => (entry.lines.clone(), Vec::new()),
            (_, Some(raw), Some(last)) => {
                (last.lines.end..last.lines.end, nested(&path[depth..], raw, last.indent))
            }
            (None, Some(raw), None) if root.is_null() => {
                (lines.len()..lines.len(), nested(path, raw, 0))
            }
            (None, ..) => {
                return Err(Error::Refused(
                    "is one flow mapping that is not JSON; write it in block style".into(),
                ));
            }
            (Some(entry), ..) => {
                match (find(&root, &path[..depth]).ok_or_else(|| lost(path))?, raw) {
                    (holder, Some(raw))
                        if holder.is_null()
                            || holder.as_mapping().is_some_and(Mapping::is_empty) =>
                    {
                        let (range, key_line) = set(entry, "");
                        (range, [key_line, nested(&path[depth..], raw, entry.indent + 2)].concat())
                    }
                    (holder, _) => set(
                        entry,
                        &format!(" {}", flow(&with(holder.clone(), &path[depth..], value))),
                    ),
                }
            }
        };
        let mut edited: Vec<String> = lines.iter().map(|line| (*line).to_owned()).collect();
        edited.splice(range, new);
        Ok(edited.iter().map(|line| format!("{line}\n")).collect())
    }
}

/// `siblings` leaves out the entry that the path leads to.
fn follow(lines: &[&str], path: &[String]) -> Trail {
    let mut trail = Trail { entries: Vec::new(), siblings: Vec::new() };
    for key in path {
        trail.siblings = match trail.entries.last() {
            None => entries(lines, 0..lines.len()),
            Some(parent) if is_filler(&lines[parent.lines.start][parent.value_at..]) => {
                entries(lines, parent.lines.start + 1..parent.lines.end)
            }
            Some(_) => Vec::new(),
        };
        let Some(at) = trail.siblings.iter().position(|entry| entry.key == *key) else { break };
        trail.entries.push(trail.siblings.remove(at));
    }
    trail
}

/// The entries of the block mapping in `range`; none if something else is there.
fn entries(lines: &[&str], range: Range<usize>) -> Vec<Entry> {
    let mut entries: Vec<Entry> = Vec::new();
    for at in range {
        let (line, indent) = (lines[at], indent_of(lines[at]));
        let is_item = line[indent..].starts_with("- ") || &line[indent..] == "-";
        match entries.last_mut() {
            // Inside a block scalar, a line that looks like a comment is text.
            Some(last)
                if indent > last.indent
                    && !line.trim().is_empty()
                    && lines[last.lines.clone()].iter().any(|line| opens_block_scalar(line)) =>
            {
                last.lines.end = at + 1
            }
            _ if is_filler(line)
                || line.starts_with("---")
                || line.starts_with("...")
                || line.starts_with('%') => {}
            Some(last) if indent > last.indent || is_item => last.lines.end = at + 1,
            last => match (split_key(line, indent).filter(|_| !is_item), last) {
                (Some((key, value_at)), _) => {
                    entries.push(Entry { key, lines: at..at + 1, indent, value_at })
                }
                (None, Some(last)) => last.lines.end = at + 1,
                (None, None) => break,
            },
        }
    }
    entries
}

fn split_key(line: &str, indent: usize) -> Option<(String, usize)> {
    let colons = line
        .match_indices(':')
        .map(|(at, _)| at)
        .filter(|at| line[at + 1..].chars().next().is_none_or(|next| next == ' ' || next == '\t'));
    let is_flow = line[indent..].starts_with(['{', '[']);
    colons
        .filter(|_| !is_flow)
        .find_map(|at| Some((key_text(&serde_yaml::from_str(&line[indent..at]).ok()?), at + 1)))
}

fn opens_block_scalar(line: &str) -> bool {
    line.trim_end().trim_end_matches(['+', '-']).ends_with(['|', '>'])
}

fn is_filler(text: &str) -> bool {
    text.trim().is_empty() || text.trim_start().starts_with('#')
}

fn indent_of(line: &str) -> usize {
    line.len() - line.trim_start_matches(' ').len()
}

fn indented(key: &str, raw: &str, indent: usize) -> Vec<String> {
    let line = |(at, line): (usize, &str)| match at {
        0 => format!("{key}{line}"),
        _ if line.is_empty() => String::new(),
        _ => format!("{:indent$}{line}", ""),
    };
    raw.split('\n').enumerate().map(line).collect()
}

fn nested(path: &[String], raw: &str, indent: usize) -> Vec<String> {
    let level = |(depth, key): (usize, &String)| {
        let indent = indent + 2 * depth;
        indented(
            &format!("{:indent$}{}:", "", quoted_key(key)),
            if depth + 1 == path.len() { raw } else { "" },
            indent,
        )
    };
    path.iter().enumerate().flat_map(level).collect()
}

fn quoted_key(key: &str) -> String {
    let is_word = ["y", "n", "yes", "no", "on", "off", "true", "false", "null"]
        .contains(&key.to_lowercase().as_str());
    let plain = key.starts_with(|c: char| c.is_ascii_alphabetic())
        && key.chars().all(|c| c.is_ascii_alphanumeric() || "_-./".contains(c));
    if plain && !is_word { key.to_owned() } else { Value::from(key).to_string() }
}

/// On one line, keys in their order, strings in quotes.
fn flow(value: &YamlValue) -> String {
    match value {
        YamlValue::Mapping(table) => {
            let pairs = table
                .iter()
                .map(|(key, value)| format!("{}: {}", quoted_key(&key_text(key)), flow(value)));
            format!("{{{}}}", pairs.collect::<Vec<_>>().join(", "))
        }
        YamlValue::Sequence(values) => {
            format!("[{}]", values.iter().map(flow).collect::<Vec<_>>().join(", "))
        }
        YamlValue::Tagged(tagged) => format!("{} {}", tagged.tag, flow(&tagged.value)),
        scalar => meaning(scalar).to_string(),
    }
}

fn with(holder: YamlValue, path: &[String], value: Option<YamlValue>) -> YamlValue {
    let Some((key, rest)) = path.split_first() else { return value.unwrap_or_default() };
    let mut table = holder.as_mapping().cloned().unwrap_or_default();
    let key = table
        .keys()
        .find(|known| key_text(known) == *key)
        .cloned()
        .unwrap_or_else(|| key.as_str().into());
    if rest.is_empty() && value.is_none() {
        table.shift_remove(&key);
    } else {
        let inner = with(table.get(&key).cloned().unwrap_or_default(), rest, value);
        table.insert(key, inner);
    }
    YamlValue::Mapping(table)
}

fn load(text: &str) -> Result<YamlValue, Error> {
    serde_yaml::from_str(text).map_err(|error| {
        let message = error.to_string().split(" at line ").next().unwrap_or_default().to_owned();
        let (line, column) =
            error.location().map_or((1, 1), |place| (place.line(), place.column()));
        Error::Syntax { line, column, message }
    })
}

fn find<'a>(root: &'a YamlValue, path: &[String]) -> Option<&'a YamlValue> {
    path.iter().try_fold(root, |value, wanted| {
        value.as_mapping()?.iter().find(|(key, _)| key_text(key) == *wanted).map(|(_, value)| value)
    })
}

fn key_text(key: &YamlValue) -> String {
    key.as_str().map_or_else(|| meaning(key).to_string(), str::to_owned)
}

fn meaning(value: &YamlValue) -> Value {
    match value {
        YamlValue::Mapping(table) => Value::Object(
            table.iter().map(|(key, value)| (key_text(key), meaning(value))).collect(),
        ),
        YamlValue::Sequence(values) => values.iter().map(meaning).collect(),
        YamlValue::Tagged(tagged) => {
            Value::Array(vec![tagged.tag.to_string().into(), meaning(&tagged.value)])
        }
        YamlValue::Number(number) if !number.is_finite() => number.to_string().into(),
        scalar => serde_json::to_value(scalar).unwrap_or_default(),
    }
}
