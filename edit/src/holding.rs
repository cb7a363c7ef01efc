//! Finds the edits of a file that are already applied, and parses the file only once for all of them.

use std::{
    collections::{HashMap, HashSet},
    path::Path,
};

use super::{
    block::Block,
    bytes::{Lines, bare, editable, split},
    document::Document,
    line::Line,
    matching,
    part::Part,
    ssh::Ssh,
};

/// Returns true for each edit that [`apply_to`](crate::apply_to) would accept without changing the content.
///
/// False only means that the caller must apply the edit to find out. That is the result for OpenSSH files, list
/// items, settings, replacements, a line that is spaced differently or also commented out, and parts that undo each other.
pub fn holding(edits: &[&[Part]], path: &Path, content: &[u8]) -> Vec<bool> {
    let (Ok((_, text)), None) = (editable(content), Ssh::of(path)) else {
        return vec![false; edits.len()];
    };
    let mut holds = vec![true; edits.len()];
    let (mut documents, mut blocks, mut lines) = (HashMap::new(), Vec::new(), Vec::new());
    for (edit, parts) in edits.iter().enumerate() {
        for part in *parts {
            match part {
                Part::Key(key) => {
                    let open = || Document::open(key.format, text);
                    let file = documents.entry(key.format).or_insert_with(open);
                    holds[edit] &= file.as_ref().is_ok_and(|file| key.holds(file.root()));
                }
                Part::Block(block) => blocks.push((edit, block)),
                Part::Line(line) => lines.push((edit, line)),
                Part::Item(_) | Part::Setting(_) | Part::Directive(_) | Part::Replace(_) => {
                    holds[edit] = false
                }
            }
        }
    }
    if !blocks.is_empty() || !lines.is_empty() {
        let file = split(text);
        check_blocks(&blocks, &file, &mut holds);
        check_lines(&lines, &file, &mut holds);
    }
    holds
}

fn check_blocks(blocks: &[(usize, &Block)], file: &Lines, holds: &mut [bool]) {
    let mut comments: HashMap<String, Vec<usize>> = HashMap::new();
    for (at, line) in file.iter().enumerate().filter(|(_, line)| line.starts_with(b"# ")) {
        let line = String::from_utf8_lossy(line).trim_end().to_owned();
        comments.entry(line).or_default().push(at);
    }
    let places = |marker: String| comments.get(marker.trim_end()).map_or(&[][..], Vec::as_slice);
    for (edit, block) in blocks {
        holds[*edit] &= match block.markers().map(places) {
            [&[begin], &[end]] if begin < end => {
                block.check().is_ok() && block.is_in(&file[begin..=end])
            }
            _ => false,
        };
    }
}

fn check_lines(lines: &[(usize, &Line)], file: &Lines, holds: &mut [bool]) {
    let present: HashSet<&[u8]> = file.iter().map(|line| bare(line)).collect();
    let (edits, lines): (Vec<usize>, Vec<&Line>) = lines.iter().copied().unzip();
    let texts = Vec::from_iter(present.iter().copied());
    let valid = matching::changes(&lines, &texts, |line, _| holds[edits[line]] = false);
    for ((edit, line), valid) in edits.into_iter().zip(lines).zip(valid) {
        holds[edit] &= valid && line.wanted().is_none_or(|line| present.contains(line.as_bytes()));
    }
}
