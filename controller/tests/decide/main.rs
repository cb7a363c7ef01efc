//! The pure decision code, driven as the loop drives it.

mod disruption;
mod fixture;
mod marks;
mod objects;
mod plan_copies;
mod removal;
mod rollout;
mod simulation;
mod status;
