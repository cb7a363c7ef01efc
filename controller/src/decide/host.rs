//! One node during a pass: what is known of it, and its orders as they are being edited.

use std::borrow::Cow;

use hostconfig_crds::{
    host_state::{Admission, Assignment, HostStateSpec, pauses},
    revision::UPDATES_FORMAT,
};
use jiff::Timestamp;

use super::zone::Zone;
use crate::fleet::{AgentInfo, DRAIN_ANNOTATION, Fleet, Node, Pending, Report, State};

pub struct Host<'a> {
    pub name: &'a str,
    pub node: &'a Node,
    pub state: Option<&'a State>,
    /// The orders as the pass found them.
    pub before: Option<&'a HostStateSpec>,
    spec: Cow<'a, HostStateSpec>,
    /// The last write of the orders is known to stand.
    settled: bool,
    pub drain_wait: Option<DrainWait<'a>>,
    pub presence: Presence,
    /// Itself, and any like it that the pass leaves out. Whatever counts nodes must add this up.
    pub stands_for: u32,
}

/// Whether the node's agent is there.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Presence {
    /// Also where the Node is down, which says more than its pods do.
    #[default]
    Here,
    /// Since then, which is too short a time to tell anyone.
    Away(Timestamp),
    Gone,
}

/// What keeps a node's drain from starting.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum DrainWait<'a> {
    /// With another node that is out.
    Limit(&'a str),
    ControlPlane(&'a str),
    /// With the nodes that are to finish first.
    Zone(Zone<'a>),
    Budget,
    /// With why, once they have been read.
    Gate(Option<&'a str>),
}

/// An assignment or a removal.
#[derive(Clone, Copy)]
pub struct Entry<'h> {
    pub id: &'h str,
    pub assigned_at: Timestamp,
    pub admission: Admission,
    /// None for a removal.
    pub assignment: Option<&'h Assignment>,
}

impl<'h> Entry<'h> {
    fn find(spec: &'h HostStateSpec, config: &str) -> Option<Self> {
        let assignment = spec.assignment(config);
        let (id, assigned_at, admission) = match assignment {
            Some(found) => (&found.id, &found.assigned_at, found.admission),
            None => {
                let found = spec.removal(config)?;
                (&found.id, &found.assigned_at, found.admission)
            }
        };
        let assigned_at = assigned_at.as_ref().map(|time| time.0).unwrap_or_default();
        Some(Self { id, assigned_at, admission, assignment })
    }
}

impl<'a> Host<'a> {
    pub fn new(fleet: &'a Fleet, name: &'a str, node: &'a Node) -> Self {
        let live = fleet.states.get(name).filter(|state| state.owner == node.meta.uid);
        let state = live.or_else(|| fleet.lost.get(name));
        let unsure = fleet.unsure.get(name);
        let before = unsure.or(state.map(|state| &state.spec));
        let spec = before.map(Cow::Borrowed).unwrap_or_default();
        let settled = live.is_some() && unsure.is_none();
        Self {
            name,
            node,
            state,
            before,
            spec,
            settled,
            drain_wait: None,
            presence: Presence::Here,
            stands_for: 1,
        }
    }

    pub fn spec(&self) -> &HostStateSpec {
        &self.spec
    }

    pub fn edit(&mut self) -> &mut HostStateSpec {
        self.spec.to_mut()
    }

    pub fn is_edited(&self) -> bool {
        matches!(&self.spec, Cow::Owned(spec) if Some(spec) != self.before)
    }

    pub fn into_spec(self) -> HostStateSpec {
        self.spec.into_owned()
    }

    pub fn is_settled(&self) -> bool {
        self.settled
    }

    pub fn is_unreadable(&self) -> bool {
        self.state.is_some_and(|state| state.unreadable)
    }

    pub fn agent(&self) -> Option<&'a AgentInfo> {
        self.state?.agent.as_ref()
    }

    /// The agent's status is about the orders as they are now.
    pub fn has_answered(&self) -> bool {
        let current = self.state.is_some_and(|it| it.observed_generation >= it.generation);
        current && self.settled && !self.is_edited()
    }

    pub fn is_paused(&self, config: &str) -> bool {
        pauses(&self.spec.paused, config)
    }

    pub fn assignment(&self, config: &str) -> Option<&Assignment> {
        self.spec.assignment(config)
    }

    pub fn entry(&self, config: &str) -> Option<Entry<'_>> {
        Entry::find(&self.spec, config)
    }

    /// The agent's last word on a config, which may be about an earlier entry.
    pub fn last_report(&self, config: &str) -> Option<&'a Report> {
        self.state?.reports.iter().find(|report| report.config == config)
    }

    /// The agent's answer to the config's present entry.
    pub fn report(&self, config: &str) -> Option<&'a Report> {
        let id = self.entry(config)?.id;
        self.last_report(config).filter(|report| report.id == id)
    }

    pub fn is_ready(&self, config: &str) -> bool {
        self.assignment(config).is_some() && self.report(config).is_some_and(Report::is_done)
    }

    /// The orders that are stored or may be, until these have been written.
    pub fn earlier_orders(&self) -> impl Iterator<Item = &'a HostStateSpec> {
        let differs = !self.settled || matches!(self.spec, Cow::Owned(_));
        let orders = [self.state.map(|state| &state.spec), self.before];
        orders.into_iter().filter_map(move |spec| spec.filter(|_| differs))
    }

    /// Earlier orders have an unfinished entry for the config that these no longer have.
    pub fn may_still_work_on_replaced(&self, config: &str) -> bool {
        self.earlier_orders().filter_map(|spec| Entry::find(spec, config)).any(|earlier| {
            let report = self.last_report(config).filter(|report| report.id == earlier.id);
            !report.is_some_and(Report::is_done)
                && self.entry(config).is_none_or(|entry| entry.id != earlier.id)
        })
    }

    /// Marks that may have been written count.
    pub fn is_marked(&self, fleet: &Fleet) -> bool {
        let unsure = fleet.unsure_nodes.get(self.name);
        self.node.is_marked_for_drain()
            || unsure.is_some_and(|it| it.annotations.contains_key(DRAIN_ANNOTATION))
    }

    /// It is drained or being so, or may be: a release is not certain until it is written.
    pub fn is_out(&self, fleet: &Fleet) -> bool {
        self.spec.drain.is_some()
            || self.earlier_orders().any(|it| it.drain.is_some())
            || self.is_marked(fleet)
    }

    /// An older agent would refuse the whole node's orders for a scan.
    pub fn can_scan(&self) -> bool {
        self.agent().is_some_and(|agent| agent.format >= UPDATES_FORMAT)
    }

    /// The agent's last word on a config's updates, which may answer an earlier scan.
    pub fn pending(&self, config: &str) -> Option<&'a Pending> {
        self.state?.pending.iter().find(|pending| pending.config == config)
    }

    pub fn is_granted(&self, id: &str) -> bool {
        self.spec.is_granted(id)
    }
}
