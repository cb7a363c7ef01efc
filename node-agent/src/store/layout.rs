//! The names of the files and folders that only the store uses, within the state directory.

pub const IDENTITY: &str = "identity.json";
pub const LEDGER: &str = "ledger.json";
pub const JOURNAL: &str = "journal.json";
pub const ASSIGNMENTS: &str = "assignments.json";
pub const TRIALS: &str = "trials.json";
pub const MEMOS: &str = "memos.json";
pub const HANDOVERS: &str = "handovers.json";
pub const SUPERSEDED: &str = "superseded.json";
pub const NOTES: &str = "notes.json";
pub const HISTORY: &str = "history.json";
pub const NODE: &str = "node.json";
pub const SECRETS: &str = "secrets.json";
pub const REVISIONS: &str = "revisions";

/// Every document but the identity.
pub const DOCUMENTS: [&str; 11] = [
    LEDGER,
    JOURNAL,
    ASSIGNMENTS,
    TRIALS,
    MEMOS,
    HANDOVERS,
    SUPERSEDED,
    NOTES,
    HISTORY,
    NODE,
    SECRETS,
];

/// The folder in which format 1 kept most documents, and the records of most kinds.
pub const EXT: &str = "ext";
/// The new documents wait in this folder while a migration is under way.
pub const MIGRATING: &str = "migrating";
/// The copy of the state directory that a migration has made, for going back to an earlier release.
pub const FORMAT_1_COPY: &str = "format-1";
