//! Edits the items of a list. In block style the other items keep their lines. A list in brackets is rewritten.

use std::ops::Range;

use super::{
    build, flow,
    source::{Source, indent_of, is_blank_or_comment},
    tree::{Kind, Node},
};
use crate::{
    error::Error,
    syntax::{ITEM, ItemPut, not_in_text},
};

pub enum Changed {
    Text(String),
    /// The new list, as a raw value that the caller must put in the file.
    List(String),
}

pub fn item(source: &Source<'_>, path: &[String], index: usize) -> Option<String> {
    let node = items(source, path)?.get(index)?.to_owned();
    let (false, Some((_, spans))) = (node.has_alias(), in_block(source, path)) else {
        return Some(format!("{ITEM}: {}\n", flow::write(node, false)));
    };
    let lines = source.lines[spans[index].clone()].join("\n");
    Some(format!("{ITEM}:\n{}\n", lines.replacen('-', " ", 1)))
}

pub fn with(source: &Source<'_>, (path, index, item): ItemPut<'_>) -> Result<Changed, Error> {
    let old = items(source, path).ok_or_else(|| not_in_text(path))?;
    let block = if item.is_some() || old.len() > 1 { in_block(source, path) } else { None };
    let Some((column, spans)) = block else {
        let holder = item.map(build::tree).transpose()?;
        let new = holder.and_then(|holder| Some(flow::write(holder.own(ITEM)?, false)));
        let mut all = Vec::from_iter(old.iter().map(|item| flow::write(item, true)));
        all.splice(index.map_or(old.len()..old.len(), |index| index..index + 1), new);
        return Ok(Changed::List(format!(" [{}]", all.join(", "))));
    };
    let end = spans.last().map_or(0, |last| last.end);
    let mut lines = Vec::from_iter(source.lines.iter().map(|line| (*line).to_owned()));
    let new = item.map(|item| dashed(item, column)).unwrap_or_default();
    lines.splice(index.map_or(end..end, |index| spans[index].clone()), new);
    Ok(Changed::Text(lines.join("\n") + "\n"))
}

fn items<'a>(source: &'a Source<'_>, path: &[String]) -> Option<Vec<&'a Node>> {
    let Kind::List(items) = &source.root.find(path)?.target().kind else { return None };
    Some(items.iter().map(|item| &**item).collect())
}

/// Returns the column of the dashes and the lines of each item, or `None` if the list is not in block style.
fn in_block(source: &Source<'_>, path: &[String]) -> Option<(usize, Vec<Range<usize>>)> {
    let entries = source.follow(path).entries;
    let entry = entries.get(path.len() - 1).filter(|entry| source.is_simple(entry))?;
    let (Kind::List(items), whole) = (&entry.value.kind, source.lines_of(entry)) else {
        return None;
    };
    let written =
        Vec::from_iter(whole.clone().skip(1).filter(|at| !is_blank_or_comment(source.lines[*at])));
    let column = indent_of(source.lines[*written.first()?]);
    let is_dash = |at: &usize| {
        let line = source.lines[*at];
        indent_of(line) == column && line.split_whitespace().next() == Some("-")
    };
    let starts = Vec::from_iter(written.iter().copied().filter(is_dash));
    // A comment above an item doesn't belong to the previous item.
    let is_own = |at: &usize| {
        !is_blank_or_comment(source.lines[*at]) || indent_of(source.lines[*at]) > column
    };
    let span = |(start, next): (&usize, &usize)| Some(*start..(*start..*next).rfind(is_own)? + 1);
    let spans = starts.iter().zip(starts.iter().skip(1).chain([&whole.end])).map(span);
    spans.collect::<Option<Vec<_>>>().filter(|it| it.len() == items.len()).map(|it| (column, it))
}

fn dashed(item: &str, column: usize) -> Vec<String> {
    let (head, rest) = item.split_once('\n').unwrap_or((item, ""));
    let (head, margin) = (&head[ITEM.len() + 1..], " ".repeat(column));
    let mut lines = Vec::from_iter(rest.lines().map(str::to_owned));
    let first = lines.iter().position(|line| !is_blank_or_comment(line));
    let indent = first.map_or(0, |first| indent_of(&lines[first]));
    let is_elsewhere = indent < column + 2 || indent > column + 4;
    for line in lines.iter_mut().filter(|line| is_elsewhere && !line.is_empty()) {
        *line = format!("{margin}  {}", &line[indent_of(line).min(indent)..]);
    }
    match first {
        Some(first) if is_blank_or_comment(head) => {
            lines[first].replace_range(column..=column, "-")
        }
        _ => lines.insert(0, format!("{margin}-{head}")),
    }
    lines
}
