//! The traits that every resource kind implements, and the values that it exchanges with the engine.

mod context;
mod describe;
mod dropped;
mod resource;
mod verdict;

pub use self::{context::*, describe::*, dropped::*, resource::*, verdict::*};
