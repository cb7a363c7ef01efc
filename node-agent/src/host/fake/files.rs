//! The fake's file system. It has regular files and directories, and no links.

use std::path::{Path, PathBuf};

use super::machine::{Attributes, Event, Machine};
use crate::host::files::{Entry, Found};

/// A swap file is stored as this text and its size, so that a test can print it.
pub const SWAP_FILE: &str = "a swap file of ";

impl Machine {
    pub fn find(&self, path: &Path) -> Option<Found> {
        let (entry, size, usual_mode) = match self.files.get(path) {
            Some(content) => {
                let swap_size = content.strip_prefix(SWAP_FILE).and_then(|it| it.parse().ok());
                (Entry::File, swap_size.unwrap_or(content.len() as u64), 0o644)
            }
            None if self.directories.contains(path) => {
                (Entry::Directory { empty: self.entries(path).next().is_none() }, 0, 0o755)
            }
            None => return None,
        };
        let (mode, uid, gid) = self.attributes.get(path).copied().unwrap_or((usual_mode, 0, 0));
        Some(Found { entry, size, mode, uid, gid, inode: (0, 0), names: 1 })
    }

    pub fn entries(&self, directory: &Path) -> impl Iterator<Item = &PathBuf> {
        let is_below = move |path: &&PathBuf| path.starts_with(directory);
        let files = self.files.range(directory.to_owned()..).map(|it| it.0).take_while(is_below);
        let directories = self.directories.range(directory.to_owned()..).take_while(is_below);
        files.chain(directories).filter(move |path| path.parent() == Some(directory))
    }

    /// The content of a file, which is empty if the file is missing.
    pub fn text(&self, path: &str) -> &str {
        self.files.get(Path::new(path)).map_or("", String::as_str)
    }

    /// The contents of the files in a directory, joined in the order of their names.
    pub fn joined_texts(&self, directory: &str) -> String {
        self.entries(directory.as_ref()).filter_map(|it| self.files.get(it)).cloned().collect()
    }

    /// The words of each line of a file.
    pub fn rows(&self, path: &str) -> Vec<Vec<String>> {
        let words = |line: &str| line.split_whitespace().map(str::to_owned).collect();
        self.text(path).lines().map(words).collect()
    }

    /// Writes a file and its missing parents, or removes the file if `content` is `None`.
    pub fn set_file(&mut self, path: impl Into<PathBuf>, content: Option<String>) {
        let path = path.into();
        if let Some(content) = content {
            self.make_directory(path.parent().unwrap());
            self.files.insert(path.clone(), content);
        } else {
            self.files.remove(&path);
            self.attributes.remove(&path);
        }
        if ["/etc/passwd", "/etc/group"].map(Path::new).contains(&&*path) {
            self.events.push(Event::Accounts);
        }
        self.events.push(Event::Path(path));
    }

    pub fn write(&mut self, path: impl Into<PathBuf>, content: impl Into<String>) {
        self.set_file(path, Some(content.into()));
    }

    /// Puts `new` in place of the first line that matches, or at the end. `None` removes the line.
    pub fn set_line(&mut self, path: &str, matches: impl Fn(&str) -> bool, new: Option<String>) {
        let mut lines = Vec::from_iter(self.text(path).lines().map(str::to_owned));
        let found = lines.iter().position(|line| matches(line));
        lines.splice(found.map_or(lines.len()..lines.len(), |at| at..at + 1), new);
        self.write(path, String::from_iter(lines.into_iter().map(|line| line + "\n")));
    }

    pub fn set_attributes(&mut self, path: impl Into<PathBuf>, attributes: Attributes) {
        let path = path.into();
        self.attributes.insert(path.clone(), attributes);
        self.events.push(Event::Path(path));
    }

    /// Makes the missing parents too.
    pub fn make_directory(&mut self, path: impl AsRef<Path>) {
        for directory in path.as_ref().ancestors() {
            if !self.directories.insert(directory.to_owned()) {
                break;
            }
            self.events.push(Event::Path(directory.to_owned()));
        }
    }

    /// Returns false unless the directory was empty and could be removed.
    pub fn remove_directory(&mut self, path: &Path) -> bool {
        let is_empty = self.find(path).is_some_and(|it| it.is_empty_directory());
        let is_removable = is_empty && !self.immutable.contains(path);
        if is_removable {
            self.directories.remove(path);
            self.set_file(path, None);
        }
        is_removable
    }

    pub fn remove_tree(&mut self, root: &str) {
        self.files.retain(|path, _| !path.starts_with(root));
        self.directories.retain(|path| !path.starts_with(root));
        self.attributes.retain(|path, _| !path.starts_with(root));
    }
}

/// The bytes that a program would read from a file with this stored content.
pub fn bytes(content: &str) -> Vec<u8> {
    if !content.starts_with(SWAP_FILE) {
        return content.into();
    }
    let mut header = vec![0; 4096];
    header[1052..1062].copy_from_slice(b"hostconfig");
    header[4086..].copy_from_slice(b"SWAPSPACE2");
    header
}
