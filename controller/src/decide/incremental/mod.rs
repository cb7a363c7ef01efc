//! Makes a pass cheap in a large fleet. Equivalent nodes form a cohort, and a pass sees only a sample of each
//! cohort. The plan is always the same as that of a pass over every node. No other part imports this folder.

mod cohorts;
mod decider;
mod equivalence;
mod shared_inputs;

pub use self::decider::Decider;
