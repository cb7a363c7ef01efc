//! Carries out what the planner asks for. Slow work runs as futures on the engine's single thread,
//! so that it holds up no other work and needs no locks.

mod callers;
mod check;
mod dropped_fields;
mod engine;
pub mod guard;
mod local;
mod log;
mod lookups;
mod originals;
mod permit;
mod retained;
mod revisions;
mod secrets;
pub mod serve;
#[cfg(test)]
mod simulation;
mod watching;
mod work;
mod world;

#[cfg(test)]
pub use self::world::saved_contents;
pub use self::{
    engine::{Engine, Output},
    local::{Inbox, LocalEngine, block_on},
    world::understood,
};
