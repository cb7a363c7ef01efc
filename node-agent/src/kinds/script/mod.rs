//! Scripts. A run is recorded before it starts, so that none happens twice unasked.

mod desired;
mod ending;
mod kind;
mod plan;
mod rotation;

pub use self::desired::Script;
