//! Scripts. A run is recorded before it starts, so that a crash can't make a script run twice.

mod desired;
mod ending;
mod kind;
mod plan;
mod retries;
mod rotation;

pub use self::{desired::Script, kind::render_env, retries::forget_attempts};
