//! Packages.

mod attempt;
mod desired;
mod kind;
mod refresh;
mod resolve;
mod source;
mod transaction;

pub use self::desired::Package;
