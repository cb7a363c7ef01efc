//! Changes that undo themselves, `history` and `undo`.

mod bad_changes;
mod defaults;
mod good_changes;
mod secrets;
mod undo;
