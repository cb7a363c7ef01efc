//! The flags on a Go program's command line.

use std::path::{Path, PathBuf};

#[derive(Clone, Default)]
pub struct Flags {
    pub words: Vec<String>,
    /// The program's working directory, which relative paths start from.
    pub directory: PathBuf,
}

impl Flags {
    /// Returns each value of the flag with one of these names, given as `--name=value` or as `--name value`.
    pub fn all(&self, names: &[&str]) -> Vec<&str> {
        let mut values = Vec::new();
        for (at, word) in self.words.iter().enumerate().filter(|(_, it)| it.starts_with('-')) {
            let next = self.words.get(at + 1).filter(|it| !it.starts_with('-'));
            let (name, value) =
                word.split_once('=').unwrap_or((word, next.map_or("true", |it| it)));
            if names.contains(&name.trim_start_matches('-').replace('_', "-").as_str()) {
                values.push(value);
            }
        }
        values
    }

    /// The last value counts.
    pub fn get(&self, names: &[&str]) -> Option<&str> {
        self.all(names).pop()
    }

    pub fn path(&self, names: &[&str]) -> Option<PathBuf> {
        absolute(&self.directory, self.get(names)?)
    }
}

/// Returns `None` for an empty path, which means that there is no such file.
pub fn absolute(directory: &Path, path: &str) -> Option<PathBuf> {
    (!path.is_empty()).then(|| Path::new("/").join(directory).join(path).components().collect())
}
