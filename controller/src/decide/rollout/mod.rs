//! Decides which nodes get each config's next revision or its removal, and cleans up what is no longer used.

mod admission;
mod attribution;
mod control_plane;
mod dependencies;
mod entries;
mod evaluate;
mod exceptions;
mod expiry;
mod member;
mod moves;
mod order;
mod presence;
mod progress;
mod pruning;
mod removal;
mod settings;
mod slots;
mod soak;
mod state;
mod suspects;
mod zone_order;

pub use self::{
    admission::advance,
    attribution::{
        has_refuted_proven, has_relapsed_at_proven, may_drain_at_any_time, was_sent_fix,
    },
    control_plane::ControlPlane,
    dependencies::Unmet,
    evaluate::{evaluate, load_host},
    expiry::expired_configs,
    member::{Member, NextStep, Unfinished, Wait},
    progress::Progress,
    pruning::unused_revisions,
    removal::has_to_revert,
    soak::Soak,
    state::Rollout,
    suspects::suspects,
};
