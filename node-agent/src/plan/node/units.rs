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
    has_searched: bool,
    /// When kubelet last renewed its Lease, or why that can't be read. This is `None` until it is asked for.
    kubelet_renewed: Option<Result<Timestamp, String>>,
}

impl Units {
    pub fn start_search(&mut self, cx: &mut Context) {
        if self.search.is_none() {
            self.critical.clone_from(&cx.records.critical);
            let (known, is_node) = (Box::new(self.critical.clone()), cx.mode.in_cluster());
            self.search = Some(cx.start(Work::FindCriticalUnits { known, is_node }));
        }
    }

    pub fn is_searching(&self) -> bool {
        self.search.is_some()
    }

    /// Whether the node has never been searched, as after an upgrade, so that nothing is known of it yet.
    pub fn is_unknown(&self) -> bool {
        self.is_searching() && !self.has_searched && self.critical().units.is_empty()
    }

    pub fn critical(&self) -> &CriticalUnits {
        &self.critical
    }

    pub fn found(&mut self, cx: &mut Context, critical: CriticalUnits) {
        if *cx.records.critical != critical {
            cx.records.critical.edit().clone_from(&critical);
        }
        self.has_searched = true;
        (self.critical, self.search) = (critical, None);
    }

    pub fn lease_read(&mut self, renewed: Result<Timestamp, String>) {
        self.kubelet_renewed = Some(renewed);
    }

    pub fn probe(&self, agent_start: Moment) -> Probe {
        let kubelet_renewed = self.kubelet_renewed.clone().unwrap_or(Ok(Timestamp::UNIX_EPOCH));
        Probe::Node { critical: Box::new(self.critical.clone()), agent_start, kubelet_renewed }
    }
}
