//! The values that the rest of the agent passes around. Nothing here touches the host.

mod baseline;
mod checkpoint;
mod checks;
mod critical;
mod deadline;
mod facts;
mod freed_ids;
mod history;
pub mod journal;
mod layouts;
mod ledger;
mod memos;
mod names;
mod notes;
mod path_pattern;
pub mod places;
mod problem;
pub mod protocol;
mod raw;
mod records;
mod render_input;
mod renderer;
mod second_chance;
mod time;
mod tracked;
mod trial;

pub use self::{
    baseline::*, checkpoint::*, checks::*, critical::*, deadline::*, facts::*, freed_ids::*,
    layouts::*, ledger::*, names::*, notes::*, path_pattern::*, problem::*, raw::*, records::*,
    render_input::*, renderer::*, second_chance::*, time::*, tracked::*, trial::*,
};
