//! Undoes changes. A Revert takes its steps from the ledger, and a rollback takes them from a checkpoint.
//! From there both are the same: one ordered list of steps, which are walked as ordinary resources.
//! `kubectl hostconfig undo` assigns an earlier revision, and so reverts through the ledger.

pub mod checkpoint;
pub mod from_checkpoint;
pub mod from_ledger;
mod progress;
mod steps;

pub use self::progress::{
    finish, finish_revert, give_up_if_hopeless, not_undone, skip_if_unwanted,
    would_harm_or_never_work,
};
