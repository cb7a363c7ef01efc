//! What is at a path, and a change to it.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use hostconfig_crds::{reason::Reason, revision::Blob};
use serde::{Deserialize, Serialize};

use crate::model::Problem;

#[derive(Clone, Debug, PartialEq)]
pub enum Entry {
    File,
    Directory {
        empty: bool,
    },
    Symlink(String),
    /// A device, socket or pipe.
    Special,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Found {
    pub entry: Entry,
    pub mode: u32,
    pub uid: u32,
    pub gid: u32,
    pub size: u64,
    pub inode: (u64, u64),
    pub names: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Content {
    Inline(Blob),
    /// A saved original in the state directory, named by its SHA-256.
    Saved(String),
    Remote(Remote),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Remote {
    pub url: String,
    /// The SHA-256 of the whole download, in lowercase.
    pub sha256: String,
    pub member: Option<String>,
}

#[derive(Debug, PartialEq)]
pub enum Work {
    Metadata,
    Write(Content),
    MakeDirectory,
    Link(String),
    /// Removes the entry, and up to this many of its parent directories if they are then empty.
    Remove {
        parents: usize,
    },
}

pub struct FileChange {
    pub path: PathBuf,
    pub work: Work,
    pub mode: u32,
    pub uid: u32,
    pub gid: u32,
    pub validate: Option<String>,
    pub before: Option<Found>,
    /// The SHA-256 of the content that the change was planned from. Other content is then never replaced.
    pub replaces: Option<String>,
    /// The attributes to restore on an entry that we removed earlier.
    pub xattrs: Xattrs,
}

/// Extended attributes, which include ACLs and capabilities. The values are in hexadecimal.
pub type Xattrs = BTreeMap<String, String>;

pub struct NotPlaced {
    pub problem: Problem,
    /// True if the failed change has left the path exactly as it was.
    pub untouched: bool,
}

impl Found {
    pub fn is_empty_directory(&self) -> bool {
        self.entry == Entry::Directory { empty: true }
    }

    /// Ignores the content. The type, mode and owner are compared too, because inode numbers are soon reused.
    pub fn is_same_entry(&self, other: &Self) -> bool {
        let marks =
            |it: &Self| (std::mem::discriminant(&it.entry), it.inode, it.mode, it.uid, it.gid);
        marks(self) == marks(other)
    }
}

impl Remote {
    /// Identifies the content, whichever URL it comes from.
    pub fn key(&self) -> String {
        self.member
            .as_ref()
            .map_or_else(|| self.sha256.clone(), |member| format!("{} {member}", self.sha256))
    }

    pub fn under_way(&self) -> Problem {
        Problem::new(Reason::Applying, format!("downloading {}", self.shown()))
    }

    pub fn shown(&self) -> String {
        shown_url(&self.url)
    }
}

/// Returns the URL without its login, query and fragment, which may hold a credential.
pub fn shown_url(url: &str) -> String {
    let url = url.split(['?', '#']).next().unwrap_or_default();
    let (scheme, rest) = url.split_once("://").unwrap_or_default();
    let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
    format!("{scheme}://{}{path}", authority.rsplit('@').next().unwrap_or_default())
}

impl FileChange {
    pub fn removal(path: &Path, before: Found) -> Self {
        let (mode, uid, gid, validate, replaces, xattrs) = Default::default();
        let (path, work, before) = (path.to_owned(), Work::Remove { parents: 0 }, Some(before));
        Self { path, work, mode, uid, gid, validate, before, replaces, xattrs }
    }

    pub fn replaces_file(&self) -> bool {
        self.before.as_ref().is_some_and(|found| found.entry == Entry::File)
    }
}

pub fn is_kernel_file(path: &Path) -> bool {
    path.starts_with("/proc") || path.starts_with("/sys")
}

pub fn busy(path: &Path) -> Problem {
    let path = path.display();
    let cause = format!(
        "another program is writing {path}, or holds it open to write, and its work would be lost"
    );
    Problem::new(Reason::FileBusy, cause).advise(format!("See `fuser -v {path}` on the node."))
}

#[cfg(test)]
mod tests {
    #[test]
    fn credentials_are_left_out_of_messages() {
        let remote = super::Remote {
            url: "https://user:word@example.com/a@b?token=x".into(),
            sha256: String::new(),
            member: None,
        };
        assert_eq!(remote.shown(), "https://example.com/a@b");
    }
}
