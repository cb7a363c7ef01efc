//! Finds the edits of a file that contradict each other, without comparing every pair.

use std::{
    collections::{BTreeSet, HashMap},
    hash::Hash,
};

use serde_json::Value;

use super::{block::Block, line::Line, matching, merge::Key, part::Part};

/// Returns the sorted pairs `(i, j)`, with `i < j`, where a part of edit `i` contradicts a part of edit `j`.
pub fn contradictions(edits: &[&[Part]]) -> Vec<(usize, usize)> {
    if edits.len() < 2 {
        return Vec::new();
    }
    let (mut keys, mut blocks, mut lines) = (Vec::new(), Vec::new(), Vec::new());
    let (mut items, mut settings) = (Vec::new(), HashMap::<_, Vec<_>>::new());
    for (edit, parts) in edits.iter().enumerate() {
        for part in *parts {
            match part {
                Part::Key(key) => keys.push((edit, key)),
                Part::Block(block) => blocks.push((edit, block)),
                Part::Line(line) => lines.push((edit, line)),
                Part::Item(_) | Part::Directive(_) | Part::Replace(_) => items.push((edit, part)),
                Part::Setting(_) => settings.entry(part.label()).or_default().push((edit, part)),
            }
        }
    }
    let mut pairs = Pairs::default();
    among_keys(&keys, &mut pairs);
    among_blocks(&blocks, &mut pairs);
    between_lines_and_blocks(&lines, &blocks, &mut pairs);
    let all =
        edits.iter().enumerate().flat_map(|(edit, it)| it.iter().map(move |part| (edit, part)));
    pairs.among(&items, &Vec::from_iter(all));
    settings.values().for_each(|alike| pairs.among(alike, alike));
    pairs.0.into_iter().collect()
}

#[derive(Default)]
struct Pairs(BTreeSet<(usize, usize)>);

impl Pairs {
    fn between(&mut self, these: &[usize], those: &[usize]) {
        for &one in these {
            let others = those.iter().filter(|other| **other != one);
            self.0.extend(others.map(|&other| (one.min(other), one.max(other))));
        }
    }

    fn among(&mut self, these: &[(usize, &Part)], those: &[(usize, &Part)]) {
        for (edit, part) in these {
            let conflicting =
                those.iter().filter(|(other, it)| other != edit && part.contradicts(it));
            self.between(&[*edit], &Vec::from_iter(conflicting.map(|(other, _)| *other)));
        }
    }

    fn between_groups<K>(&mut self, groups: &HashMap<K, Vec<usize>>) {
        for (at, these) in groups.values().enumerate() {
            groups.values().take(at).for_each(|those| self.between(these, those));
        }
    }
}

/// Groups the indices of edits by the value that each is paired with.
fn owners<K: Hash + Eq>(things: impl Iterator<Item = (usize, K)>) -> HashMap<K, Vec<usize>> {
    let mut owners: HashMap<K, Vec<usize>> = HashMap::new();
    for (edit, thing) in things {
        let edits = owners.entry(thing).or_default();
        if edits.last() != Some(&edit) {
            edits.push(edit);
        }
    }
    owners
}

fn among_keys(keys: &[(usize, &Key)], pairs: &mut Pairs) {
    pairs.between_groups(&owners(keys.iter().map(|(edit, key)| (*edit, key.format))));

    // Compare keys with the same path and value only once, to avoid quadratic time when many agree.
    type ByValue<'a> = HashMap<&'a Value, (&'a Key, Vec<usize>)>;
    let mut by_path: HashMap<&[String], ByValue<'_>> = HashMap::new();
    for (edit, key) in keys {
        let by_value = by_path.entry(&key.path).or_default();
        by_value.entry(&key.value).or_insert((key, Vec::new())).1.push(*edit);
    }
    for (inner, these) in by_path.values().flat_map(HashMap::values) {
        let around = (0..=inner.path.len()).filter_map(|depth| by_path.get(&inner.path[..depth]));
        for (_, those) in around.flat_map(HashMap::values).filter(|(key, _)| key.excludes(inner)) {
            pairs.between(these, those);
        }
    }
}

fn among_blocks(blocks: &[(usize, &Block)], pairs: &mut Pairs) {
    let mut by_name: HashMap<&str, Vec<(usize, &str)>> = HashMap::new();
    for (edit, block) in blocks {
        by_name.entry(&block.name).or_default().push((*edit, &block.content));
    }
    for contents in by_name.into_values() {
        pairs.between_groups(&owners(contents.into_iter()));
    }
}

/// A line edit contradicts every edit that wants a line which the line edit would replace or remove.
fn between_lines_and_blocks(
    lines: &[(usize, &Line)],
    blocks: &[(usize, &Block)],
    pairs: &mut Pairs,
) {
    let alone = lines.iter().filter_map(|(edit, line)| Some((*edit, line.wanted()?.clone())));
    let in_blocks = blocks.iter().flat_map(|(edit, block)| block.lines().map(|line| (*edit, line)));
    let wanted = owners(alone.chain(in_blocks));
    let (texts, wanted_by): (Vec<_>, Vec<_>) =
        wanted.iter().map(|(text, edits)| (text.as_bytes(), edits)).unzip();
    let (edits, lines): (Vec<usize>, Vec<&Line>) = lines.iter().copied().unzip();
    matching::changes(&lines, &texts, |line, text| pairs.between(&[edits[line]], wanted_by[text]));
}
