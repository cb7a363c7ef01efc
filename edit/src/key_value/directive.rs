//! A key with its declared lines, and how the content of an edit is parsed into such keys.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use super::{
    rows::{Index, Place, Row},
    tables::ADVICE,
};
use crate::{
    bytes::{RawBytes, split},
    error::Error,
    merge::MAX_KEYS,
    ssh::{self, Ssh},
};

/// The most lines that one key may have, in the edit or in the file. Each is recorded for Revert.
pub(super) const MAX_REPEATS: usize = 1000;

/// A directive is a key, with all the lines that the file must have for it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Directive {
    pub(super) place: Place,
    /// The key as the edit spells it, or in lowercase if the file's reader ignores its case.
    pub(super) name: String,
    /// The line that opens the key's section, as written in the edit.
    pub(super) header: Option<String>,
    /// The lines as written in the edit. Only the lines of a section are indented.
    pub(super) lines: Vec<String>,
    pub(super) values: Vec<RawBytes>,
}

/// Parses the content of an edit.
pub fn directives(content: &str, ssh: Option<Ssh>) -> Result<Vec<Directive>, Error> {
    let (mut all, mut positions) = (Vec::<Directive>::new(), HashMap::new());
    let (mut section, mut header, mut empty_section) = (None, None, None);
    for (number, line) in (1..).zip(content.lines()) {
        let Some(row) = Row::parse(line.as_bytes(), ssh) else { continue };
        let refuse = |why: &str| Err(Error::at(number, 1, why));
        if line.contains(|c: char| c.is_control() && c != '\t') {
            return refuse("this line has a control character; remove it");
        } else if row.name().is_empty() {
            return refuse("this line has no key");
        } else if ssh.is_none() && (row.has_equals_sign() || row.name().starts_with(b"[")) {
            return refuse("this is not a `KEY value` line; for `KEY=value`, use INI or Env");
        } else if !matches!(row.name(), [b'A'..=b'Z' | b'a'..=b'z' | b'_', ..]) {
            return refuse(&format!("this line starts with no keyword, and {ADVICE}"));
        } else if ssh.is_some() && row.value.is_empty() {
            return refuse("OpenSSH needs a value after each keyword");
        }
        if let Some(name) = row.header(ssh) {
            if empty_section.is_some() {
                break;
            }
            (section, header) = (Some(name), Some(line.trim().to_owned()));
            empty_section = Some(number);
            continue;
        }
        empty_section = None;
        let place = Place { section: section.clone(), key: row.folded_name() };
        let name = if ssh.is_some() { place.key.clone() } else { line[row.key.clone()].to_owned() };
        let at = *positions.entry(place.clone()).or_insert(all.len());
        if at == all.len() {
            let (header, lines, values) = (header.clone(), Vec::new(), Vec::new());
            all.push(Directive { place, name, header, lines, values });
        } else if all[at].name != name {
            return refuse("an earlier line has this key in another case; spell the two alike");
        } else if ssh.is_some() && !ssh::may_repeat(&name) {
            return refuse("OpenSSH keeps only the first value of this keyword; give it once");
        } else if ssh.is_none() && at + 1 < all.len() {
            return refuse(
                "another key stands between this key's lines, but a merge keeps each key's lines together; reorder them, or use `block` if the order matters",
            );
        } else if all[at].lines.len() == MAX_REPEATS {
            return refuse(&format!("this key is over the limit of {MAX_REPEATS} lines"));
        }
        let margin = if section.is_some() { "    " } else { "" };
        all[at].lines.push(format!("{margin}{}", line.trim_ascii()));
        all[at].values.push(row.words());
    }
    match (empty_section, all.len()) {
        (Some(number), _) => Err(Error::at(number, 1, "this section has no keyword; remove it")),
        (_, 0) => Err(Error::Refused("has no key to merge".into())),
        (_, count) if count > MAX_KEYS => {
            Err(Error::Refused(format!("is over the limit of {MAX_KEYS} keys; split the edit")))
        }
        _ => Ok(all),
    }
}

/// Returns true if a line has a key and a space but no value, as `allow {{ vars.x }}` has for an empty var.
pub fn has_key_with_empty_value(content: &str) -> bool {
    let mut padded = content.lines().filter(|line| line.ends_with([' ', '\t']));
    padded.any(|line| Row::parse(line.as_bytes(), None).is_some_and(|row| row.value.is_empty()))
}

impl Directive {
    /// Returns the key's lines, below the header of their section.
    pub fn text(&self) -> String {
        Vec::from_iter(self.header.iter().chain(&self.lines).map(String::as_str)).join("\n")
    }

    pub(crate) fn lines(&self) -> impl Iterator<Item = String> {
        self.lines.iter().cloned()
    }

    pub(crate) fn label(&self) -> String {
        let section = self.place.section.as_ref().map(|name| format!("[{name}] "));
        format!("{}{}", section.unwrap_or_default(), self.name)
    }

    pub(crate) fn contradicts(&self, other: &Self) -> bool {
        self.place == other.place && self.values != other.values
    }

    /// Returns true if this key would replace or remove one of the lines that another edit wants. A line with one
    /// of our values is safe only if that edit `can_share` it. A block can't, because it keeps a copy of its own.
    pub(crate) fn would_change(
        &self,
        theirs: impl Iterator<Item = String>,
        can_share: bool,
    ) -> bool {
        let lines = Vec::from_iter(theirs).join("\n");
        if !lines.to_ascii_lowercase().contains(&self.place.key) {
            return false;
        }
        // An indented line is meant for some section of an OpenSSH file, and its edit doesn't say which.
        let lines = split(lines.as_bytes());
        let index = Index::of(&lines, Some(Ssh::Server));
        let mut rows = index.find(&self.place).iter().map(|(_, row)| row);
        rows.any(|row| {
            let is_shared = can_share && self.values.contains(&row.words());
            (self.header.is_some() || row.key.start == 0) && !is_shared
        })
    }
}
