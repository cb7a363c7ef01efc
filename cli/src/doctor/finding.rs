//! One finding of `doctor`.

use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum Level {
    Problem,
    /// The check could not be made.
    Unknown,
    Note,
    Ok,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Finding {
    pub level: Level,
    /// The name of the check, which scripts may rely on.
    pub check: &'static str,
    pub message: String,
}

impl Level {
    pub fn of(self, check: &'static str, message: impl Into<String>) -> Finding {
        Finding { level: self, check, message: message.into() }
    }
}
