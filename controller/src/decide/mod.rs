//! Every decision, as a pure function from a snapshot and the time to the writes that it calls for.
//! [`decide`] looks at every node. A [`Decider`] comes to the same plan from a few of them.

mod admission;
mod blame;
mod clock;
mod cohorts;
mod decider;
mod dependencies;
mod disruption;
mod drain_pace;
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
mod removal;
mod rollout;
mod rounds;
mod slots;
mod soak;
mod status;
mod survey;
mod sweep;
mod target;
mod windows;
mod zone;
mod zones;

pub use self::{
    decider::Decider,
    disruption::DrainLimits,
    plan::{ConfigWrite, HostWrite, Plan, StateWrite},
    sweep::decide,
};
