//! A host in memory, with a clock that a test moves, and an agent that can be killed at any effect.

mod host;
mod machine;
mod packages;
mod staging;

pub use self::machine::{Action, Event, Fake, Killed, Machine};
