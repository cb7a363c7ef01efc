//! Every decision, as a pure function from a snapshot and the time to the writes that it calls for.
//! [`decide`] looks at every node. A [`Decider`] comes to the same plan from a few of them.

mod admission;
mod blame;
mod clock;
mod cohorts;
mod decider;
mod dependencies;
mod drain;
mod drain_pace;
mod drain_queue;
mod expiry;
mod freeze;
mod gates;
mod history;
mod host;
mod likeness;
mod marks;
mod notes;
mod orders;
mod pass;
mod place;
mod plan;
mod premises;
mod presence;
mod progress;
mod pruning;
mod reasons;
mod removal;
mod rollout;
mod rounds;
mod slots;
mod soak;
mod status;
mod survey;
mod sweep;
mod tally;
mod target;
mod verdict;
mod windows;
mod zone;
mod zones;

pub use self::{
    decider::Decider,
    drain::DrainLimits,
    plan::{ConfigWrite, HostWrite, Plan, StateWrite},
    sweep::decide,
};
