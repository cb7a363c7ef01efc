//! Changes that undo themselves, `history` and `undo`.

mod bad_changes;
mod good_changes;
mod secrets;
mod undo;
