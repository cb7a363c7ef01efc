//! The pure decision code, driven as the loop drives it.

mod agents;
mod blame;
mod control_plane;
mod crowds;
mod disruption;
mod fixture;
mod held;
mod marks;
mod moves;
mod node_lists;
mod objects;
mod one_offs;
mod order;
mod outage;
mod pacing;
mod patching;
mod plan_copies;
mod removal;
mod rollback;
mod rollout;
mod simulation;
mod status;
mod suspects;
mod trials;
mod upgrade;
mod windows;
