//! The configs on this node, and how far each of their resources has come. The other parts of the
//! planner work on this data.

mod collection;
mod config;
mod dry_run;
mod health;
mod history;
mod preconditions;
mod resource;
mod resource_set;
mod retry;
mod rounds;

pub use self::{
    collection::{At, Configs, Layout, ResourceKey},
    config::{Candidate, Config, Name, Next, Rendering, Revision, same_content},
    dry_run::{DryRun, VALUE_BYTES},
    history::record_history,
    preconditions::Preconditions,
    resource::{Conflict, InFlight, Origin, ResourceState, Role, Status, is_own_work},
    resource_set::{Awaited, PendingCheck, Phase, ResourceSet, SetId, Turn, Walk},
    retry::{Failure, next_recheck},
};
