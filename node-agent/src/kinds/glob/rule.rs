//! Decides whether an entry matches a path, and which state it wants there.

use std::{
    ffi::OsStr,
    path::{Path, PathBuf},
};

use hostconfig_crds::resources::FileType;
use wildmatch::WildMatch;

use super::{desired::Glob, found::State};
use crate::{
    host::Host,
    kinds::{
        file::{SET_ID, Wanted, account_ids},
        paths::{resolve, resolve_entry},
    },
    model::Problem,
};

/// A name is the part of a pattern between two slashes.
pub struct Name {
    pub text: String,
    wildcard: Option<WildMatch>,
}

/// An entry with its path and its accounts resolved on this host.
pub struct Rule {
    pub glob: Glob,
    /// The part of the path before the first name that has a wildcard, as it is written.
    pub fixed: PathBuf,
    /// The same path without links.
    pub root: PathBuf,
    pub names: Vec<Name>,
    uid: Option<u32>,
    gid: Option<u32>,
}

impl Name {
    fn new(text: &str, is_pattern: bool) -> Self {
        let wildcard = (is_pattern && text.contains(['*', '?'])).then(|| WildMatch::new(text));
        Self { text: text.to_owned(), wildcard }
    }

    pub fn is_plain(&self) -> bool {
        self.wildcard.is_none()
    }

    /// As in a shell, a wildcard doesn't match a dot at the start of a name.
    pub fn matches(&self, name: &OsStr) -> bool {
        let Some(wildcard) = &self.wildcard else { return name == self.text.as_str() };
        let name = name.to_string_lossy();
        (self.text.starts_with('.') || !name.starts_with('.')) && wildcard.matches(&name)
    }
}

impl Rule {
    pub async fn locate(glob: &Glob, host: &dyn Host) -> Result<Self, Problem> {
        let (uid, gid) = account_ids(host, [&glob.owner, &glob.group]).await?;
        let mut rule = Self { uid, gid, ..Self::as_written(glob) };
        rule.root = match rule.names.is_empty() {
            true => resolve_entry(host, &rule.fixed).path,
            false => resolve(host, &rule.fixed).path,
        };
        Ok(rule)
    }

    fn as_written(glob: &Glob) -> Self {
        let all = glob.path.split('/').skip(1).map(|it| Name::new(it, glob.is_pattern));
        let mut names = Vec::from_iter(all);
        let plain = names.iter().take_while(|it| it.is_plain()).count();
        let fixed = Path::new("/").join(PathBuf::from_iter(names.drain(..plain).map(|it| it.text)));
        Self { glob: glob.clone(), root: fixed.clone(), fixed, names, uid: None, gid: None }
    }

    pub fn selects(&self, path: &Path, file_type: FileType) -> bool {
        let Ok(rest) = path.strip_prefix(&self.root) else { return false };
        let depth = rest.iter().count();
        let is_below = depth > self.names.len();
        let has_type = match (self.glob.file_type, file_type) {
            // Programs read a file through a link, so a link of the same name has to go too.
            (FileType::File, FileType::Symlink) => self.glob.removes,
            (FileType::Directory, FileType::File) => is_below,
            (wanted, found) => wanted == found,
        };
        has_type
            && depth >= self.names.len()
            && (self.glob.recursive || !is_below)
            && self.names.iter().zip(rest).all(|(pattern, name)| pattern.matches(name))
    }

    /// Returns the state that a match must have, or `None` if it must go. `first_mode` is the mode that the
    /// match had before our first change.
    pub fn apply(&self, now: State, first_mode: Option<u32>) -> Option<State> {
        if self.glob.removes {
            return None;
        }
        let (was, is_file) = (now.attributes, now.file_type == FileType::File);
        let (uid, gid) = (self.uid.unwrap_or(was.uid), self.gid.unwrap_or(was.gid));
        let is_program = (was.mode | first_mode.unwrap_or(0)) & 0o111 != 0;
        let mode = match self.glob.mode {
            Some(mode) if is_file && self.glob.recursive => {
                mode & if is_program { 0o777 } else { 0o666 }
            }
            Some(mode) => mode,
            // A new owner or group clears the set-ID bits, as chown does.
            None if is_file && (uid, gid) != (was.uid, was.gid) => {
                self.glob.limits.narrow(was.mode & !SET_ID)
            }
            None => self.glob.limits.narrow(was.mode),
        };
        Some(State { attributes: Wanted { mode, uid, gid }, ..now })
    }

    /// Whether this entry would leave the path as it is. `None` stands for a missing path.
    pub fn accepts(&self, path: &Path, state: Option<State>) -> bool {
        state.is_none_or(|it| !self.selects(path, it.file_type) || self.apply(it, None) == state)
    }
}

#[cfg(test)]
mod tests {
    use FileType::{Directory, File, Symlink};

    use super::*;

    fn rule(path: &str, file_type: FileType, recursive: bool) -> Rule {
        let path = path.to_owned();
        Rule::as_written(&Glob { path, file_type, recursive, is_pattern: true, ..Glob::default() })
    }

    #[test]
    fn the_pattern_and_the_type_select_the_matches() {
        for (pattern, wanted, recursive, path, found, is_match) in [
            ("/a/*", File, false, "/a/b", File, true),
            ("/a/*", File, false, "/a/b", Directory, false),
            ("/a/*", File, false, "/a/b", Symlink, false),
            ("/a/*", File, false, "/a/.b", File, false),
            ("/a/.*", File, false, "/a/.b", File, true),
            ("/a/*", File, false, "/a/b/c", File, false),
            ("/a/*", Directory, false, "/a", Directory, false),
            ("/a/*/.c", File, false, "/a/b/.c", File, true),
            ("/a/b?", File, false, "/a/b", File, false),
            ("/a", File, true, "/a/.b/c", File, true),
            ("/a", File, true, "/ab/c", File, false),
            ("/a", File, true, "/a/b", Directory, false),
            ("/a/*", Directory, true, "/a/b", File, false),
            ("/a/*", Directory, true, "/a/b/c", File, true),
        ] {
            let selects = rule(pattern, wanted, recursive).selects(path.as_ref(), found);
            assert_eq!(selects, is_match, "{pattern} {wanted:?} {path} {found:?}");
        }
    }

    #[test]
    fn a_recursive_mode_makes_no_file_executable_or_set_id() {
        let mut rule = rule("/a", Directory, true);
        rule.glob.mode = Some(0o2750);
        for (file_type, mode, first_mode, wanted) in [
            (Directory, 0o700, None, 0o2750),
            (File, 0o644, None, 0o640),
            (File, 0o744, None, 0o750),
            (File, 0o640, Some(0o755), 0o750),
        ] {
            let now = State { file_type, attributes: Wanted { mode, uid: 0, gid: 0 } };
            assert_eq!(rule.apply(now, first_mode).unwrap().attributes.mode, wanted);
        }
    }
}
