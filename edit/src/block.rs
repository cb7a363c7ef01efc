//! Edits a block between marker lines. Every other byte of the file is kept.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::{
    bytes::{Lines, RawBytes, bare, insert, join, line_end, replace, split},
    error::Error,
    ssh::Ssh,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Block {
    pub name: String,
    pub content: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct BlockUndo {
    pub(super) ours: Block,
    was: Option<RawBytes>,
    /// The line end that was added to the file's last line, or empty if none was added.
    added_end: String,
}

impl Block {
    pub(super) fn markers(&self) -> [String; 2] {
        ["BEGIN", "END"].map(|word| format!("# {word} hostconfig {}", self.name))
    }

    pub(super) fn lines(&self) -> impl Iterator<Item = String> {
        let [begin, end] = self.markers();
        let content = self.content.lines().map(|line| line.trim_end_matches('\r').to_owned());
        [begin].into_iter().chain(content).chain([end])
    }

    pub fn check(&self) -> Result<(), Error> {
        let is_marker = |line: &str| {
            line.starts_with("# BEGIN hostconfig ") || line.starts_with("# END hostconfig ")
        };
        if self.content.lines().any(is_marker) {
            Err(Error::Refused("holds a marker line; leave the markers out".into()))
        } else {
            Ok(())
        }
    }

    fn find(&self, lines: &[Vec<u8>]) -> Result<Option<Range<usize>>, Error> {
        let [begins, ends] = self.markers().map(|marker| {
            let is_marker =
                |at: &usize| String::from_utf8_lossy(&lines[*at]).trim_end() == marker.trim_end();
            Vec::from_iter((0..lines.len()).filter(is_marker))
        });
        match (&begins[..], &ends[..]) {
            ([], []) => Ok(None),
            ([begin], [end]) if begin < end => Ok(Some(*begin..end + 1)),
            _ => {
                let line = begins.iter().chain(&ends).max().map_or(1, |at| at + 1);
                Err(Error::at(line, 1, "the block's BEGIN and END markers don't pair up"))
            }
        }
    }

    pub(super) fn is_in(&self, lines: &[Vec<u8>]) -> bool {
        lines.iter().map(|line| bare(line)).eq(self.lines().map(String::into_bytes))
    }

    pub(super) fn apply(
        &self,
        text: &mut Vec<u8>,
        ssh: Option<Ssh>,
    ) -> Result<Option<BlockUndo>, Error> {
        self.check()?;
        let (end, mut lines) = (line_end(text), split(text));
        let wanted: Lines = self.lines().map(|line| (line + end).into_bytes()).collect();
        let found = self.find(&lines)?;
        let moves = match (ssh, &found) {
            (Some(ssh), Some(range)) => ssh.must_move(&lines, range.clone(), &wanted)?,
            _ => false,
        };
        let holds = !moves && found.clone().is_some_and(|range| self.is_in(&lines[range]));
        let was = found.clone().map(|range| RawBytes(lines.drain(range).flatten().collect()));
        let global = ssh.filter(|ssh| ssh.is_for_all(&wanted));
        let at = match (found, global) {
            (Some(range), _) if !moves => range.start,
            (_, Some(ssh)) => ssh.place(&lines, &wanted)?,
            (_, None) => lines.len(),
        };
        global.map_or(Ok(()), |ssh| ssh.check_first(&lines[..at], &wanted))?;
        if holds {
            return Ok(None);
        }
        let added_end = insert(&mut lines, at, wanted, end);
        *text = lines.concat();
        Ok(Some(BlockUndo { ours: self.clone(), was, added_end }))
    }
}

impl BlockUndo {
    pub(super) fn revert(&self, text: &[u8]) -> Result<Vec<u8>, Error> {
        let mut lines = split(text);
        match self.ours.find(&lines)? {
            Some(range) if self.ours.is_in(&lines[range.clone()]) => {
                replace(&mut lines, range, self.was.as_ref(), &self.added_end)
            }
            Some(range) if Some(RawBytes(lines[range.clone()].concat())) != self.was => {
                return Err(Error::ChangedSince);
            }
            _ => {}
        }
        Ok(join(lines, line_end(text)))
    }

    pub(super) fn and(self, later: Self) -> Self {
        Self { ours: later.ours, ..self }
    }
}
