//! The state of one match, and its name in messages.

use std::path::Path;

use hostconfig_crds::resources::FileType;
use serde::{Deserialize, Serialize};

use crate::{
    host::files::{Entry, Found},
    kinds::file::Wanted,
};

/// The limit on the matches of one entry, and on the paths that its history records.
pub const MAX_MATCHES: usize = 20_000;
const CHARACTERS_SHOWN: usize = 120;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct State {
    #[serde(rename = "type")]
    pub file_type: FileType,
    #[serde(flatten)]
    pub attributes: Wanted,
}

impl State {
    /// Returns `None` for a device, socket or pipe.
    pub fn of(found: &Found) -> Option<Self> {
        let file_type = match found.entry {
            Entry::File => FileType::File,
            Entry::Directory { .. } => FileType::Directory,
            Entry::Symlink(_) => FileType::Symlink,
            Entry::Special => return None,
        };
        Some(Self { file_type, attributes: Wanted::of(found) })
    }
}

/// Any user of the host may have chosen the name, so it is escaped and cut.
pub fn shown(path: &Path) -> String {
    let text = path.to_string_lossy();
    let start = String::from_iter(text.chars().take(CHARACTERS_SHOWN));
    format!("{}{}", start.escape_debug(), if start.len() < text.len() { "..." } else { "" })
}
