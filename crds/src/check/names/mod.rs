//! The forms of single values. Templated ones are checked again on the node, once rendered.

mod general;
mod storage;

pub use self::{general::*, storage::*};
