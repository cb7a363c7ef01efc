//! What the store needs from a disk. Names are relative to the state directory.

use std::{io, path::PathBuf};

use crate::model::Problem;

pub trait Disk {
    fn path(&self, name: &str) -> PathBuf;
    fn read(&self, name: &str) -> io::Result<Vec<u8>>;
    /// Replaces a file atomically, and returns once the new file is on disk.
    fn replace(&self, name: &str, bytes: &[u8]) -> Result<(), Problem>;
    /// Deletes the entries of the folder that are not wanted.
    fn keep_only(&self, folder: &str, is_wanted: &dyn Fn(&str) -> bool);
    /// Creates the store's folders where they are missing.
    fn make_folders(&self) -> Result<(), Problem>;
    /// Fails if the directory is not the one that was opened, or lacks one of `files`.
    fn expect_in_place(&self, files: &[&str]) -> Result<(), Problem>;
}
