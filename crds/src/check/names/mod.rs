//! Checks of single values. A template is checked on the node, after it is rendered.

mod general;
mod image;
mod storage;

pub use self::{general::*, image::*, storage::*};
