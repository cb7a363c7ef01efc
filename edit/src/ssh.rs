//! Rules for OpenSSH's config files, where a line's position decides whether it takes effect. A section lasts
//! until the next section, and the first value of a keyword wins.

use std::{collections::HashMap, ops::Range, path::Path, slice};

use super::{bytes::bare, error::Error, words::canonical};

/// Keywords that may be repeated, where each line adds to the earlier lines.
const CUMULATIVE: &str = "acceptenv allowgroups allowusers certificatefile denygroups denyusers \
    dynamicforward hostcertificate hostkey identityfile include listenaddress localforward \
    persourcepenalties port remoteforward sendenv subsystem";

#[derive(Clone, Copy, PartialEq)]
pub enum Ssh {
    Server,
    Client,
}

/// Returns the keyword and its arguments in lowercase. A comment or blank line has no words.
fn words(line: &[u8]) -> Vec<String> {
    let line = String::from_utf8_lossy(line).to_lowercase();
    let words = line.split([' ', '\t', '\r', '\n', '=', '"']).filter(|word| !word.is_empty());
    words.take_while(|word| !word.starts_with('#')).map(str::to_owned).collect()
}

/// The keyword must be in lowercase.
pub fn may_repeat(keyword: &str) -> bool {
    CUMULATIVE.split(' ').any(|known| known == keyword)
}

fn error_at(at: usize, message: &str) -> Error {
    Error::at(at + 1, 1, message)
}

impl Ssh {
    pub fn of(path: &Path) -> Option<Self> {
        let (name, folder) = (path.file_name()?.to_str()?, path.parent()?);
        if name.contains("sshd_config") || folder.ends_with("sshd_config.d") {
            return Some(Self::Server);
        }
        let is_client = name.contains("ssh_config")
            || folder.ends_with("ssh_config.d")
            || path.ends_with(".ssh/config");
        is_client.then_some(Self::Client)
    }

    pub fn opens_section(self, line: &[u8]) -> bool {
        words(line).first().is_some_and(|word| word == "match" || word == "host")
    }

    pub fn first_section(self, lines: &[Vec<u8>]) -> Option<usize> {
        lines.iter().position(|line| self.opens_section(line))
    }

    /// Returns true if a setting comes before the first section.
    fn starts_with_setting(self, lines: &[Vec<u8>]) -> bool {
        let first = lines.iter().find(|line| !words(line).is_empty());
        first.is_some_and(|line| !self.opens_section(line))
    }

    /// Returns true if our lines are meant for all connections. Indented lines are meant for a section.
    pub fn is_for_all(self, ours: &[Vec<u8>]) -> bool {
        let first = ours.iter().find(|line| !words(line).is_empty());
        first.is_some_and(|line| !line[0].is_ascii_whitespace() && !self.opens_section(line))
    }

    /// Returns, for each line, whether its position makes it apply to all connections.
    pub fn globals(self, lines: &[Vec<u8>]) -> Vec<bool> {
        let mut global = true;
        let step = |line: &Vec<u8>| {
            if self.opens_section(line) {
                let header = words(line).join(" ");
                global = self == Self::Client && matches!(&*header, "host *" | "match all");
            }
            global
        };
        lines.iter().map(step).collect()
    }

    /// Finds the first line that sets one of our keywords to another value for all connections.
    fn first_override(self, lines: &[Vec<u8>], ours: &[Vec<u8>]) -> Option<usize> {
        let ours = ours[..self.first_section(ours).unwrap_or(ours.len())].iter().rev();
        let mut open: HashMap<String, Vec<String>> = ours
            .map(|line| words(line))
            .filter_map(|words| Some((words.first()?.clone(), words)))
            .filter(|(keyword, _)| !may_repeat(keyword))
            .collect();
        lines.iter().zip(self.globals(lines)).position(|(line, global)| {
            let theirs = words(line);
            global && theirs.first().and_then(|it| open.remove(it)).is_some_and(|it| it != theirs)
        })
    }

    /// Refuses our lines if one of the lines `above` would override them.
    pub fn check_first(self, above: &[Vec<u8>], ours: &[Vec<u8>]) -> Result<(), Error> {
        let message = "this sets the same keyword as the edit, and OpenSSH keeps the first value; \
            remove this line, or cover it with a line edit's `match`";
        self.first_override(above, ours).map_or(Ok(()), |at| Err(error_at(at, message)))
    }

    /// Returns the position at which new lines take effect for all connections.
    pub fn place(self, lines: &[Vec<u8>], ours: &[Vec<u8>]) -> Result<usize, Error> {
        let has_section = self.first_section(ours).is_some();
        let end = self.first_section(lines).unwrap_or(lines.len());
        let at =
            if has_section { end } else { self.first_override(&lines[..end], ours).unwrap_or(end) };
        let at = enclosing_block(lines, at).unwrap_or(at);
        if has_section && self.starts_with_setting(&lines[at..]) {
            let message = "the edit's section would take in this block's settings; \
                give the section an edit of its own";
            return Err(error_at(at, message));
        }
        Ok(at)
    }

    /// Returns the position for one new line, or `None` if the line is already in effect.
    pub fn place_if_missing(
        self,
        lines: &[Vec<u8>],
        ours: &Vec<u8>,
    ) -> Result<Option<usize>, Error> {
        let mut all = lines.iter().zip(self.globals(lines));
        match all
            .position(|(line, global)| global && canonical(bare(line)) == canonical(bare(ours)))
        {
            Some(at) => self.check_first(&lines[..at], slice::from_ref(ours)).map(|()| None),
            None => self.place(lines, slice::from_ref(ours)).map(Some),
        }
    }

    /// Returns true if the block at `range` must move for the new lines `ours` to have the intended effect.
    pub fn must_move(
        self,
        lines: &[Vec<u8>],
        range: Range<usize>,
        ours: &[Vec<u8>],
    ) -> Result<bool, Error> {
        let below = &lines[range.end..];
        if self.is_for_all(ours) && !self.globals(lines)[range.start] {
            // A block in the last section was probably just appended. In any other section, someone put it.
            let message = "the block is inside a section, so it doesn't hold for all connections; \
                move it above the first section, or indent its text to keep it here";
            return self
                .first_section(below)
                .map_or(Ok(true), |_| Err(error_at(range.start, message)));
        }
        let gains_section =
            self.first_section(ours).is_some() && self.first_section(&lines[range]).is_none();
        Ok(gains_section && self.starts_with_setting(below))
    }
}

/// Finds the start of a marked block around `at`. The block's owner would overwrite a line added inside.
pub fn enclosing_block(lines: &[Vec<u8>], at: usize) -> Option<usize> {
    let is_marker = |line: &&Vec<u8>| line.starts_with(b"# BEGIN ") || line.starts_with(b"# END ");
    let begin = lines[..at].iter().rposition(|line| is_marker(&line))?;
    let end = lines[at..].iter().find(is_marker)?;
    (lines[begin].starts_with(b"# BEGIN ") && end.starts_with(b"# END ")).then_some(begin)
}
