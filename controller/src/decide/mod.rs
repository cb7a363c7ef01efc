//! Every decision, as a pure function from a snapshot and the time to the writes that are needed.
//! [`decide`] looks at every node. A [`Decider`] makes the same plan from a sample of the nodes.
//!
//! Each folder is one part, and `stages.rs` runs the parts in order. The other files hold what the parts share.

mod clock;
mod drain;
mod host;
mod incremental;
mod pass;
mod patching;
mod peer;
mod plan;
mod rollout;
mod stages;
mod status;
mod target;
mod windows;
mod zone;

pub use self::{
    drain::DrainLimits,
    incremental::Decider,
    plan::{ConfigWrite, HostWrite, Plan, StateWrite},
    stages::decide,
};
