//! The package kind.

mod attempt;
mod desired;
mod job;
mod kind;
mod refresh;
mod rehearsal;
mod removal;
mod resolve;
mod source;
mod transaction;
pub mod way_back;

pub use self::{
    attempt::{take_failure, under_way},
    desired::Package,
    job::{JobPlan, OUTPUT_BYTES, StagedJob},
    refresh::{not_refreshed, refresh_failed},
    resolve::check_simulation,
};
