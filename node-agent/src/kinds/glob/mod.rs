//! A `files` entry with `glob: true` or `recursive: true`. It is one resource, however many paths it matches.

mod desired;
mod found;
mod history;
mod holders;
mod kind;
mod plan;
mod rule;
mod summary;
mod walk;

pub use self::desired::Glob;
