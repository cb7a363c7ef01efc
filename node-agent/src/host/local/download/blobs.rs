//! Keeps the files of a tree under their digests until they are installed.

use std::{
    fs::{self, File},
    io::{self, Read},
    path::Path,
};

use crate::host::local::atomic;

/// Saves the content in `directory`, named by the SHA-256 that `save` returns.
pub fn store(
    directory: &Path,
    content: &mut dyn Read,
    save: &mut impl FnMut(&mut dyn Read, &mut File) -> io::Result<String>,
) -> io::Result<String> {
    let next = directory.join("next");
    let sha256 = save(content, &mut atomic::create_private(&next)?)?;
    fs::rename(&next, directory.join(&sha256))?;
    Ok(sha256)
}
