//! The real planner, executor, kinds and store, over a fake host and disk.

mod cases;
mod daemon_restarts;
mod disk;
mod going_back;
mod harm;
mod histories;
mod node;
mod oracle;
mod preconditions;
mod rollback_kills;
mod rollback_sharing;
mod rollbacks;
mod samples;
mod scenarios;
mod script_retries;
mod taking_back;
