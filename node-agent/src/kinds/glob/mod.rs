//! A `files` entry with `glob: true` or `recursive: true`. It is one resource, however many paths it matches.

mod desired;
mod history;
mod holders;
mod kind;
mod plan;
mod rule;
mod summary;
mod walk;

pub use self::desired::Glob;

/// The limit on the matches of one entry, and on the paths that its history records.
const MAX_MATCHES: usize = 20_000;
