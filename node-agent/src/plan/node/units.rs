//! The units that make this host a node, such as kubelet and the container runtime. Those that have
//! been seen to work must keep working after every change.

use jiff::Timestamp;

use crate::{
    model::{CriticalUnits, Moment},
    plan::{
        context::{Context, WorkHandle},
        effect::{Probe, Work},
    },
};

#[derive(Default)]
pub struct Units {
    critical: CriticalUnits,
    search: Option<WorkHandle>,
    /// When kubelet last renewed its Lease, or why that can't be read. This is `None` until it is asked for.
    kubelet_renewed: Option<Result<Timestamp, String>>,
}

impl Units {
    pub fn start_search(&mut self, cx: &mut Context) {
        if self.search.is_none() {
            self.search = Some(cx.start(Work::FindCriticalUnits(self.critical.clone())));
        }
    }

    pub fn is_searching(&self) -> bool {
        self.search.is_some()
    }

    pub fn found(&mut self, critical: CriticalUnits) {
        (self.critical, self.search) = (critical, None);
    }

    pub fn lease_read(&mut self, renewed: Result<Timestamp, String>) {
        self.kubelet_renewed = Some(renewed);
    }

    pub fn probe(&self, agent_start: Moment) -> Probe {
        let kubelet_renewed = self.kubelet_renewed.clone().unwrap_or(Ok(Timestamp::UNIX_EPOCH));
        Probe::Node { critical: self.critical.clone(), agent_start, kubelet_renewed }
    }
}
