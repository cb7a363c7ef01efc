//! What is at a path, and a change to it.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use hostconfig_crds::{reason::Reason, revision::Blob};
use serde::{Deserialize, Serialize};

use crate::model::{CriticalUnits, Problem};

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

/// Content from a URL or from an image.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Remote {
    /// The URL, or the image's name and digest.
    pub url: String,
    /// The SHA-256 of the whole download, or the image's digest, in lowercase.
    pub sha256: String,
    /// The member of the archive, or the path in the image.
    pub member: Option<String>,
    /// The runtime that pulls the image, or `None` for a URL.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub runtime: Option<Runtime>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Runtime {
    /// The sockets at which the node's runtime has answered. [`Remote::through`] fills them in.
    #[serde(skip)]
    pub sockets: Vec<String>,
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

    /// Returns the same content, to be pulled by this node's runtime if it is in an image.
    pub fn through(&self, node: &CriticalUnits) -> Self {
        let sockets = node.runtimes.keys().cloned().collect();
        Self { runtime: self.runtime.as_ref().map(|_| Runtime { sockets }), ..self.clone() }
    }

    pub fn under_way(&self) -> Problem {
        Problem::new(Reason::Applying, format!("downloading {}", self.shown()))
    }

    pub fn shown(&self) -> String {
        if self.runtime.is_some() { self.url.clone() } else { shown_url(&self.url) }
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
            ..Default::default()
        };
        assert_eq!(remote.shown(), "https://example.com/a@b");
    }
}
