//! Carries out a plan, and puts the answers into the snapshot ahead of the watches.

mod configs;
mod events;
mod evict;
mod hosts;
mod pace;
mod patch;
mod revisions;

use std::collections::BTreeMap;

use hostconfig_crds::seal::{self, Key};
use kube::{
    Client,
    api::{PatchParams, PostParams},
};
use tokio::time::Instant;

use self::pace::Pace;
pub use self::{
    configs::set_finalizer,
    events::{Events, RepairLog},
};
use crate::{decide::Plan, fleet::Fleet, options::EvictionPolicy, sources::Sources};

pub const MANAGED_BY: (&str, &str) = ("app.kubernetes.io/managed-by", MANAGER);
const MANAGER: &str = "hostconfig-controller";
/// Requests in flight at once.
const CONCURRENCY: usize = 32;

pub struct Writer {
    client: Client,
    key: Key,
    /// The id of `key`'s public half.
    recipient: String,
    eviction: EvictionPolicy,
    events: Events,
    pace: Pace,
}

impl Writer {
    pub fn new(client: Client, key: Key, eviction: EvictionPolicy, events: Events) -> Self {
        let recipient = seal::recipient_id(&key.public());
        Self { client, key, recipient, eviction, events, pace: Pace::default() }
    }

    /// Returns when another pass is due for what was written or put off.
    pub async fn execute(
        &mut self,
        plan: Plan,
        fleet: &mut Fleet,
        sources: &Sources,
    ) -> Option<Instant> {
        self.store_revisions(&plan.store, fleet, sources).await;
        self.write_hosts(plan.hosts, fleet).await;
        self.delete_copies(&plan.expired, fleet).await;
        self.write_configs(plan.configs, fleet).await;
        self.evict(&plan.evict, fleet).await;
        self.prune_revisions(&plan.prune, fleet).await;
        self.pace.end_pass()
    }
}

pub fn our_labels() -> BTreeMap<String, String> {
    [(MANAGED_BY.0.to_owned(), MANAGED_BY.1.to_owned())].into()
}

fn post() -> PostParams {
    PostParams { field_manager: Some(MANAGER.to_owned()), ..PostParams::default() }
}

fn patching() -> PatchParams {
    PatchParams { field_manager: Some(MANAGER.to_owned()), ..PatchParams::default() }
}
