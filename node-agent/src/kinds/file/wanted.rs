//! The mode, owner and group that an entry is to have, with none left open.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Wanted {
    pub mode: u32,
    pub uid: u32,
    pub gid: u32,
}
