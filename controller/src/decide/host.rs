//! One node during a pass: its Node, its HostState, and the HostState's spec as the pass edits it.

use std::borrow::Cow;

use hostconfig_crds::{
    host_config::Mode,
    host_state::{Admission, Assignment, HostStateSpec, Phase, QueuedHook, pauses},
    node_state::NodeState,
    resources::RemovalPolicy,
    revision::SAFE_DEFAULTS_FORMAT,
};
use jiff::Timestamp;

use super::{peer::Peer, zone::Zone};
use crate::fleet::{AgentInfo, DRAIN_ANNOTATION, Fleet, Node, Pending, Report, State};

pub struct Host<'a> {
    pub name: &'a str,
    pub node: &'a Node,
    pub state: Option<&'a State>,
    /// The HostState's spec at the start of the pass.
    pub before: Option<&'a HostStateSpec>,
    spec: Cow<'a, HostStateSpec>,
    /// Whether the API server has confirmed the last write of the spec.
    settled: bool,
    pub drain_wait: Option<DrainWait<'a>>,
    pub presence: Presence,
    /// How many nodes this host represents: itself, and the equivalent nodes that the pass leaves out. Code
    /// that counts nodes must add up this field.
    pub weight: u32,
}

/// Whether the node's agent is running.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Presence {
    /// The agent is running, or the Node is down, in which case the state of its pod is ignored.
    Here,
    /// The agent has been missing since this time, which is too recent to report.
    Away(Timestamp),
    Gone,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum DrainWait<'a> {
    /// The limit on concurrent drains is reached. Holds the name of a node that is drained.
    Limit(&'a str),
    ControlPlane(Peer<'a>),
    /// This other zone must finish first.
    Zone(Zone<'a>),
    Budget,
    /// An autoscaler is removing the node.
    Leaving,
    /// A gate is closed for this reason. `None` means that the gates have not been read yet.
    Gate(Option<&'a str>),
}

/// An assignment or a removal.
#[derive(Clone, Copy)]
pub struct Entry<'h> {
    pub id: &'h str,
    pub assigned_at: Timestamp,
    pub admission: Admission,
    pub skips_window: bool,
    /// `None` if the entry is a removal.
    pub assignment: Option<&'h Assignment>,
}

impl<'h> Entry<'h> {
    fn find(spec: &'h HostStateSpec, config: &str) -> Option<Self> {
        let assignment = spec.assignment(config);
        let (id, assigned_at, admission, skips_window) = match assignment {
            Some(found) => (&found.id, &found.assigned_at, found.admission, found.skips_window),
            None => {
                let found = spec.removal(config)?;
                (&found.id, &found.assigned_at, found.admission, found.skips_window)
            }
        };
        let assigned_at = assigned_at.as_ref().map(|time| time.0).unwrap_or_default();
        Some(Self { id, assigned_at, admission, skips_window, assignment })
    }
}

impl<'a> Host<'a> {
    pub fn new(fleet: &'a Fleet, name: &'a str, node: &'a Node) -> Self {
        let live = fleet.states.get(name).filter(|state| state.owner == node.meta.uid);
        let state = live.or_else(|| fleet.lost.get(name));
        let unconfirmed = fleet.unconfirmed_states.get(name);
        let before = unconfirmed.or(state.map(|state| &state.spec));
        let spec = before.map(Cow::Borrowed).unwrap_or_default();
        let settled = live.is_some() && unconfirmed.is_none();
        let (drain_wait, presence) = (None, Presence::Here);
        Self { name, node, state, before, spec, settled, drain_wait, presence, weight: 1 }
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

    /// Whether the agent's status describes the current spec.
    pub fn has_answered(&self) -> bool {
        let current = self.state.is_some_and(|it| it.observed_generation >= it.generation);
        current && self.settled && !self.is_edited()
    }

    pub fn is_paused(&self, config: &str) -> bool {
        pauses(&self.spec.paused, config)
    }

    /// Whether the agent reports the config as paused, as it does for a pause that is set on the host.
    pub fn reports_pause(&self, config: &str) -> bool {
        self.last_report(config).is_some_and(|report| report.phase == Phase::Paused)
    }

    pub fn assignment(&self, config: &str) -> Option<&Assignment> {
        self.spec.assignment(config)
    }

    pub fn entry(&self, config: &str) -> Option<Entry<'_>> {
        Entry::find(&self.spec, config)
    }

    /// The view of the node that the plugin shares, with the spec as this pass has edited it.
    pub fn view(&self) -> NodeState<'_, 'a, Report> {
        let reports = self.state.map_or(&[][..], |state| &state.reports);
        NodeState { spec: &self.spec, reports }
    }

    pub fn last_report(&self, config: &str) -> Option<&'a Report> {
        self.view().last_report(config)
    }

    pub fn report(&self, config: &str) -> Option<&'a Report> {
        self.view().report(config)
    }

    /// Whether the config's entry is a removal that stays after the config has been deleted.
    pub fn removal_outlives_config(&self, config: &str) -> bool {
        let entry = self.entry(config);
        entry.is_some_and(|it| it.assignment.is_none() && it.admission == Admission::Unreachable)
    }

    pub fn is_ready(&self, config: &str) -> bool {
        self.assignment(config).is_some() && self.report(config).is_some_and(Report::is_done)
    }

    /// Whether the config lets a drained node return to service. After a switch to Audit, the audit must be clean.
    pub fn is_fit_for_service(&self, config: &str) -> bool {
        let is_audit = self.assignment(config).is_some_and(|it| it.mode == Mode::Audit);
        self.report(config).is_some_and(|report| {
            let is_done = report.is_done() && !(is_audit && report.drifted);
            is_done || report.is_restored || report.awaits_patching()
        })
    }

    /// Whether the config keeps the node drained, because the config was Ready before the drain and is not now.
    pub fn is_held_by(&self, config: &str) -> bool {
        self.spec.is_held_for(config)
            && self.entry(config).is_some()
            && !self.is_fit_for_service(config)
    }

    /// The earlier specs that the agent may still see, until the edited spec has been written.
    pub fn earlier_specs(&self) -> impl Iterator<Item = &'a HostStateSpec> {
        let differs = !self.settled || matches!(self.spec, Cow::Owned(_));
        let specs = if differs { [self.state.map(|it| &it.spec), self.before] } else { [None; 2] };
        specs.into_iter().flatten()
    }

    /// Whether the agent may still be working on an entry of the config that has been replaced or dropped.
    pub fn may_still_work_on_replaced(&self, config: &str) -> bool {
        self.earlier_specs().filter_map(|spec| Entry::find(spec, config)).any(|earlier| {
            let report = self.last_report(config).filter(|report| report.id == earlier.id);
            !report.is_some_and(Report::is_done)
                && self.entry(config).is_none_or(|entry| entry.id != earlier.id)
        })
    }

    /// Whether the Node has our drain annotation, or may have it after an unconfirmed write.
    pub fn is_marked(&self, fleet: &Fleet) -> bool {
        let unconfirmed = fleet.unconfirmed_nodes.get(self.name);
        self.node.is_marked_for_drain()
            || unconfirmed.is_some_and(|it| it.annotations.contains_key(DRAIN_ANNOTATION))
    }

    /// Whether the node has a drain. A drain that has ended counts until its end has been written.
    pub fn is_drained_or_marked(&self, fleet: &Fleet) -> bool {
        self.spec.drain.is_some()
            || self.earlier_specs().any(|it| it.drain.is_some())
            || self.is_marked(fleet)
    }

    /// Whether the node has a drain, or is up and has yet to finish the hooks of its last drain.
    pub fn is_out_of_service(&self, fleet: &Fleet) -> bool {
        self.is_drained_or_marked(fleet) || (self.node.ready && !self.spec.hooks.is_empty())
    }

    /// The hook that holds the config up on this node, which may be another config's hook that runs first.
    pub fn awaited_hook(&self, config: &str) -> Option<&QueuedHook> {
        let is_due = |it: &&QueuedHook| it.is_before_drain() || self.spec.drain.is_none();
        let has_own = self.spec.hooks.iter().any(|it| it.config == config);
        self.spec.hooks.first().filter(|it| has_own && is_due(it))
    }

    /// Whether the agent has yet to be upgraded. Such an agent rejects a HostState that has a field or value
    /// which it does not know, so it is sent no rollback settings, `RevertDropped`, scan or request to validate.
    pub fn agent_is_outdated(&self) -> bool {
        self.agent().is_some_and(|agent| agent.format < SAFE_DEFAULTS_FORMAT)
    }

    /// The policy to write into this node's entries. An outdated agent knows only `Retain` and `Revert`.
    pub fn readable_policy(&self, policy: RemovalPolicy) -> RemovalPolicy {
        if self.agent_is_outdated() && policy != RemovalPolicy::Revert {
            RemovalPolicy::Retain
        } else {
            policy
        }
    }

    pub fn can_scan(&self) -> bool {
        self.agent().is_some() && !self.agent_is_outdated()
    }

    /// The agent's latest list of updates for the config, which may be from an earlier scan.
    pub fn pending(&self, config: &str) -> Option<&'a Pending> {
        self.state?.pending.iter().find(|pending| pending.config == config)
    }

    /// Whether the node has been drained for the config's entry.
    pub fn is_drained_for(&self, config: &str) -> bool {
        self.entry(config).is_some_and(|entry| self.spec.is_granted(entry.id))
    }
}
