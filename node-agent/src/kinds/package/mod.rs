//! Packages.

mod attempt;
mod desired;
mod kind;
mod refresh;
mod rehearsal;
mod removal;
mod resolve;
mod round;
mod source;
mod transaction;

pub use self::{
    attempt::{take_ending, under_way},
    desired::Package,
    refresh::not_refreshed,
    resolve::vet,
    round::{OUTPUT_BYTES, Round, StagedRound},
};
