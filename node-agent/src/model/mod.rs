//! The values that the rest of the agent passes around. Nothing here touches the host.

pub mod checkpoint;
pub mod critical;
pub mod deadline;
pub mod facts;
pub mod freed_ids;
pub mod history;
pub mod journal;
pub mod ledger;
pub mod memos;
pub mod names;
pub mod notes;
pub mod places;
pub mod problem;
pub mod protocol;
pub mod raw;
pub mod records;
pub mod renderer;
pub mod time;
pub mod tracked;
pub mod trial;
