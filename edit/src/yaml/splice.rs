//! Turns changes of keys into replacements of lines in a YAML text.

use std::{cmp::Reverse, collections::HashMap, ops::Range};

use super::{
    build::{self, holder},
    flow,
    source::{Source, Trail, indented},
    tree::{Kind, Node},
};
use crate::{
    error::Error,
    syntax::{ITEM, Put, not_in_text},
};

/// The lines to replace, and the new lines.
type Splice = (Range<usize>, Vec<String>);

pub fn put(source: &Source<'_>, puts: &[Put<'_>]) -> Result<String, Error> {
    // Group the changes in one flow mapping, or under one new key, because they rewrite the same lines.
    let mut groups: Vec<(Trail<'_>, Vec<Put<'_>>)> = Vec::new();
    let (mut positions, mut removals) = (HashMap::new(), HashMap::<_, usize>::new());
    for &(path, raw) in puts {
        let trail = source.follow(path);
        let shared = &path[..trail.entries.len() + usize::from(trail.missing_in.is_some())];
        if raw.is_none() && trail.entries.len() == path.len() {
            *removals.entry(&path[..path.len() - 1]).or_default() += 1;
        }
        let at = *positions.entry(shared).or_insert(groups.len());
        if at == groups.len() {
            groups.push((trail, Vec::new()));
        }
        groups[at].1.push((path, raw));
    }
    let mut splices = Vec::new();
    for (trail, puts) in &groups {
        let (depth, (path, raw)) = (trail.entries.len(), puts[0]);
        let splice = match &trail.entries[..] {
            // Write `{}` when a table loses all its keys, because a key with no value would be null.
            [.., parent, _]
                if raw.is_none()
                    && depth == path.len()
                    && removals.get(&path[..depth - 1]) == Some(&parent.value.pairs().len()) =>
            {
                let (range, mut lines) = source.set(parent, " {}");
                lines.extend(source.comments_between_keys(parent).map(str::to_owned));
                (range, lines)
            }
            _ => {
                let below = puts.iter().map(|(path, raw)| (&path[depth..], *raw));
                splice(source, trail, &Vec::from_iter(below))?
            }
        };
        splices.push((splice, Reverse(depth)));
    }
    // Where two tables end at one line, the new keys of the inner table come first.
    splices.sort_by_key(|((lines, _), depth)| (lines.start, lines.end, *depth));
    splices.dedup_by(|(one, _), (other, _)| !one.0.is_empty() && one == other);
    let (mut lines, mut at) = (Vec::<&str>::new(), 0);
    for ((range, new), _) in &splices {
        lines.extend(source.lines.get(at..range.start).ok_or_else(|| not_in_text(puts[0].0))?);
        lines.extend(new.iter().map(String::as_str));
        at = range.end;
    }
    lines.extend(&source.lines[at..]);
    Ok(lines.into_iter().flat_map(|line| [line, "\n"]).collect())
}

/// Returns the lines to replace for one group of changes, whose paths are relative to the trail's end.
fn splice(source: &Source<'_>, trail: &Trail<'_>, puts: &[Put<'_>]) -> Result<Splice, Error> {
    if let Some((table, last)) = &trail.missing_in {
        let (path, _) = puts[0];
        let new = match table.inherited(&path[0]) {
            Some(base) if path.len() > 1 => {
                let below = Vec::from_iter(puts.iter().map(|(path, raw)| (&path[1..], *raw)));
                nested(&[(&path[..1], Some(&rewritten(base, &below, false)?))], last.indent)
            }
            _ => nested(puts, last.indent),
        };
        let end = source.lines_of(last).end;
        return Ok((end..end, new));
    }
    Ok(match (trail.entries.last(), puts) {
        (None, _) if matches!(source.root.kind, Kind::Table { flow: true, .. }) => {
            let message = "is one flow mapping that is not JSON; write it in block style";
            return Err(Error::Refused(message.into()));
        }
        (None, _) => {
            // The document is empty, or only says `null`.
            let Range { start, end } = source.root.bytes;
            let (line, lines) = (source.line_at(start), &source.lines);
            let last = lines.iter().position(|line| line.starts_with("...")).unwrap_or(lines.len());
            let range = if start < end && line < last { line..line + 1 } else { last..last };
            (range, nested(puts, 0))
        }
        (Some(entry), [([], Some(raw))]) => source.set(entry, raw),
        (Some(entry), [([], None)]) => (source.lines_of(entry), Vec::new()),
        (Some(entry), [(_, Some(_)), ..]) if entry.value.target().pairs().is_empty() => {
            let (range, key_line) = source.set(entry, "");
            (range, [key_line, nested(puts, entry.indent + 2)].concat())
        }
        (Some(entry), _) => source.set(entry, &rewritten(entry.value, puts, true)?),
    })
}

/// Returns the changed table as a raw value in flow style.
fn rewritten(table: &Node, puts: &[Put<'_>], in_place: bool) -> Result<String, Error> {
    let in_flow = |raw: &str| {
        let holder = build::tree(&holder(raw))?;
        Ok(holder.own(ITEM).map(|value| flow::write(value, true)).unwrap_or_default())
    };
    with_converted(puts, in_flow, |puts| format!(" {}", flow::with(table, puts, in_place)))
}

/// Calls `work` with the same changes, after passing each raw value through `convert`.
pub fn with_converted<T>(
    puts: &[Put<'_>],
    convert: impl Fn(&str) -> Result<String, Error>,
    work: impl FnOnce(&[Put<'_>]) -> T,
) -> Result<T, Error> {
    let values = puts.iter().map(|(_, raw)| raw.map(&convert).transpose());
    let values = values.collect::<Result<Vec<_>, _>>()?;
    let puts = puts.iter().zip(&values).map(|((path, _), value)| (*path, value.as_deref()));
    Ok(work(&Vec::from_iter(puts)))
}

/// Returns the lines for new keys, including their parent tables.
fn nested(puts: &[Put<'_>], indent: usize) -> Vec<String> {
    let puts = Vec::from_iter(puts.iter().copied().filter(|(_, raw)| raw.is_some()));
    let lines = |(name, below): (&String, Vec<Put<'_>>)| {
        let key = format!("{}{}:", " ".repeat(indent), flow::quoted_key(name));
        match below[..] {
            [([], Some(raw))] => indented(&key, raw, indent),
            _ => [vec![key], nested(&below, indent + 2)].concat(),
        }
    };
    flow::by_first_key(&puts).into_iter().flat_map(lines).collect()
}
