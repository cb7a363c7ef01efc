//! Carries out a plan, and puts the answers into the snapshot ahead of the watches.

mod configs;
mod deeds;
mod events;
mod evict;
mod gates;
mod hosts;
mod pace;
mod params;
mod patch;
mod revisions;
mod writer;

use tokio::time::Instant;

pub use self::{
    configs::set_finalizer,
    events::Events,
    params::{MANAGED_BY, our_labels},
    writer::Writer,
};
use crate::{decide::Plan, fleet::Fleet, sources::Sources};

impl Writer {
    /// Returns when another pass is due for what was written or put off.
    pub async fn execute(
        &mut self,
        mut plan: Plan,
        fleet: &mut Fleet,
        sources: &Sources,
    ) -> Option<Instant> {
        self.store_revisions(&plan.store, &mut plan.configs, fleet, sources).await;
        self.write_hosts(plan.hosts, fleet).await;
        self.delete_copies(&plan.expired, fleet).await;
        self.write_configs(plan.configs, fleet).await;
        self.evict(&plan.evict, fleet).await;
        self.prune_revisions(&plan.prune, fleet).await;
        self.read_gates(&plan.gates, fleet).await;
        self.pace.end_pass()
    }
}
