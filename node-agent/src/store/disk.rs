//! All that the store asks of a disk. Names are relative to the state directory.

use std::{io, path::PathBuf};

use crate::model::problem::Problem;

pub trait Disk {
    fn path(&self, name: &str) -> PathBuf;
    fn read(&self, name: &str) -> io::Result<Vec<u8>>;
    /// Whole or not at all, and on disk when it returns.
    fn replace(&self, name: &str, bytes: &[u8]) -> Result<(), Problem>;
    /// Deletes the folder's other files.
    fn keep_only(&self, folder: &str, is_wanted: &dyn Fn(&str) -> bool);
    /// Makes again the folders that someone has tidied away.
    fn make_folders(&self) -> Result<(), Problem>;
    /// Fails if the directory is not the one that was opened, or lacks one of `files`. Nothing may be changed then.
    fn expect_in_place(&self, files: &[&str]) -> Result<(), Problem>;
}
