//! The real planner, executor, kinds and store, over a fake host and disk.

mod disk;
mod histories;
mod node;
mod rollback_kills;
mod rollbacks;
mod scenarios;
